//! `belfry run logs`

use belfry_client::{
    Client,
    proto::{LogLine, log_source::Kind},
};
use futures_util::TryStreamExt;

use crate::text;

#[derive(clap::Args)]
pub struct Args {
    id: String,
    /// Go on printing until the run ends
    #[arg(short, long)]
    follow: bool,
    /// Print only the text, without the time, attempt, shard and source
    #[arg(long)]
    plain: bool,
}

pub async fn run(args: Args, client: &Client) -> anyhow::Result<()> {
    let mut lines = client.run_log(&args.id, args.follow);
    while let Some(line) = lines.try_next().await? {
        text::print_line(&if args.plain { line.text } else { in_full(&line) })?;
    }
    Ok(())
}

fn in_full(line: &LogLine) -> String {
    let source = match line.source() {
        Kind::Unspecified => "log".into(),
        source => text::word(source.as_str_name()),
    };
    let (time, attempt, shard) = (text::time_cell(line.time), line.attempt_number, line.shard);
    let shard = if shard == 0 { String::new() } else { format!("[{shard}]") };
    format!("{time} #{attempt}{shard} {source} | {}", line.text)
}
