//! `belfry replan`

use crate::{connection::Connection, text};

#[derive(clap::Args)]
pub struct Args {
    /// Only say how many triggers there are
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let count = args.connection.open().await?.replan_triggers(args.dry_run).await?;
    let triggers = text::count(count, "trigger");
    let report = match args.dry_run {
        _ if count == 0 => "No trigger is parked in the future".into(),
        true => format!("Would bring {triggers} back to the present"),
        false => format!("Brought {triggers} back to the present"),
    };
    Ok(text::print(&report)?)
}
