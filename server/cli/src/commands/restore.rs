//! `belfry restore`

use std::{path::PathBuf, time::Duration};

use belfry_node::backup::{self, RestoreOptions};
use belfry_runner::spelling;

use super::verify::describe;
use crate::{place::Place, text};

#[derive(clap::Args)]
pub struct Args {
    /// A file from `belfry backup`
    file: PathBuf,
    #[command(flatten)]
    place: Place,
    /// How long exclusive runs wait for the old server's workers to stop [default: the longest
    /// lease in the backup]
    #[arg(long, value_name = "DURATION", value_parser = spelling::duration)]
    exclusive_wait: Option<Duration>,
    /// Start no run in a namespace until it is resumed, so that you can look first
    #[arg(long)]
    paused: bool,
}

pub fn run(Args { file, place, exclusive_wait, paused }: Args) -> anyhow::Result<()> {
    place.check_is_one()?;
    let (options, folder) = (RestoreOptions { exclusive_wait, paused }, place.folder());
    let (restored, target) = match place.database()? {
        Some(url) => (backup::restore_to_database(&file, &url, options)?, url.to_string()),
        None => (backup::restore(&file, &folder, options)?, folder.display().to_string()),
    };
    let time = restored.backup_time;
    let mut lines = vec![format!("Restored the backup of {time:.0} into {target}")];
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
