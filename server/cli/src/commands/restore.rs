//! `belfry restore`

use std::{path::PathBuf, time::Duration};

use belfry_node::{
    Config,
    backup::{self, RestoreOptions},
};
use belfry_runner::spelling;

use super::verify::describe;
use crate::text;

#[derive(clap::Args)]
pub struct Args {
    /// A file from `belfry backup`
    file: PathBuf,
    /// The folder to make. It must be empty or missing
    #[arg(long, value_name = "DIR", default_value_os_t = Config::default().data_dir)]
    data_dir: PathBuf,
    /// How long exclusive runs wait for the old server's workers to stop [default: the longest
    /// lease in the backup]
    #[arg(long, value_name = "DURATION", value_parser = spelling::duration)]
    exclusive_wait: Option<Duration>,
    /// Start no run in a namespace until it is resumed, so that you can look first
    #[arg(long)]
    paused: bool,
}

pub fn run(Args { file, data_dir, exclusive_wait, paused }: Args) -> anyhow::Result<()> {
    let restored = backup::restore(&file, &data_dir, RestoreOptions { exclusive_wait, paused })?;
    let (time, folder) = (restored.backup_time, data_dir.display());
    let mut lines = vec![format!("Restored the backup of {time:.0} into {folder}")];
    lines.extend(restored.namespaces.iter().map(describe));
    lines.push("What was unfinished then, or has come due since, may already have run.".into());
    if !restored.exclusive_wait.is_zero() {
        let wait = humantime::format_duration(restored.exclusive_wait);
        lines.push(format!("Exclusive runs will wait {wait} from the server's start."));
    }
    if paused {
        lines.push("No run starts in a namespace until `belfry namespace resume`.".into());
    }
    Ok(lines.iter().try_for_each(|line| text::print(line))?)
}
