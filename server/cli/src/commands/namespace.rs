//! `belfry namespace`

use belfry_client::Target;

use crate::{connection::Connection, text, values::CatchUp};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Fire no trigger and start no run. What is running goes on
    Pause {
        /// Why, for whoever finds it paused
        #[arg(long)]
        note: Option<String>,
    },
    /// Undo the pause. What was paused by its own name stays paused
    Resume(CatchUp),
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let client = args.connection.open().await?;
    let report = match args.action {
        Action::Pause { note } => {
            client.pause(Target::namespace().note(note.unwrap_or_default())).await?;
            "Paused the namespace"
        }
        Action::Resume(catch_up) => {
            client.resume(catch_up.apply(Target::namespace())).await?;
            "Resumed the namespace"
        }
    };
    Ok(text::print(report)?)
}
