//! `belfry why`

use crate::{commands::run, connection::Connection, text};

#[derive(clap::Args)]
pub struct Args {
    job: String,
    #[command(flatten)]
    connection: Connection,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let explained = args.connection.open().await?.explain_job(&args.job).await?;
    let summary: Vec<_> =
        explained.summary.iter().map(|line| belfry_runner::harmless(line)).collect();
    let runs = text::table_if_any(run::HEADER, explained.runs.into_iter().map(run::row));
    let skips = explained.skips.into_iter().map(|skips| {
        let slots = skips.slots.unwrap_or_default();
        let reason = text::word(slots.reason().as_str_name());
        [skips.trigger, text::slots(&slots), text::time_cell(slots.last_time), reason]
    });
    let skips = text::table_if_any(["TRIGGER", "SKIPPED", "LAST", "REASON"], skips);
    Ok(text::print(&text::sections([summary.join("\n"), runs, skips]))?)
}
