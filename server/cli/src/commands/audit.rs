//! `belfry audit`

use crate::{connection::Connection, text};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let changes = args.connection.open().await?.list_changes().await?;
    let rows = changes.into_iter().map(|change| {
        let kind = text::word(change.r#type().as_str_name());
        [text::time_cell(change.time), kind, change.name, text::cell(change.caller)]
    });
    Ok(text::print(&text::table(["TIME", "CHANGE", "NAME", "BY"], rows))?)
}
