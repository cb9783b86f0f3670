//! Decides when the disk is too full for new work.

use std::io;
use std::time::{Duration, Instant};

use super::disk::Disk;
use super::folder::Folder;
use super::layout::SEGMENT_BYTES;
use crate::Shortage;

/// No disk takes in a whole margin in this time.
const READING_LASTS: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Level {
    #[default]
    Enough,
    Short,
    Critical,
}

#[derive(Default)]
pub(super) struct Gauge {
    level: Level,
    read_at: Option<Instant>,
}

impl Gauge {
    /// Looks at the disk, unless it has just done so, and keeps up the reserve.
    pub(super) fn read(&mut self, folder: &Folder, live_bytes: u64) -> io::Result<()> {
        if self.read_at.is_some_and(|time| time.elapsed() < READING_LASTS) {
            return Ok(());
        }
        self.read_at = Some(Instant::now());
        let data = folder.data();
        let mut disk = Disk::measure(&data)?;
        if disk.top_up_reserve(&data) {
            disk = Disk::measure(&data)?;
        }

        let was_short = self.level != Level::Enough;
        self.level = level(disk, live_bytes, was_short);
        match self.shortage(folder) {
            Some(shortage) if !was_short => tracing::warn!("{}", shortage.reason),
            None if was_short => tracing::warn!("the disk has room again, so new work is taken"),
            _ => {}
        }
        Ok(())
    }

    pub(super) fn shortage(&self, folder: &Folder) -> Option<Shortage> {
        (self.level != Level::Enough).then(|| Shortage {
            reason: format!(
                "the disk that holds the data folder {} is nearly full, so new work is refused \
                 until there is room; free some space, or lower --retention-bytes",
                folder.path().display()
            ),
            is_critical: self.level == Level::Critical,
        })
    }
}

fn level(disk: Disk, live_bytes: u64, was_short: bool) -> Level {
    // The file seldom shrinks, so space that trimming has freed inside it must count. sled reuses
    // any segment that is less than half live, and has a few in hand.
    let reusable = disk.file.saturating_sub(3 * live_bytes + 4 * SEGMENT_BYTES as u64);
    // More is needed to end a shortage than to avoid one, so that the verdict does not flicker.
    let needed = disk.margin + if was_short { disk.margin / 4 } else { 0 };
    if disk.free.saturating_add(disk.reserved) < needed / 2 {
        Level::Critical
    } else if disk.free.saturating_add(reusable) < needed {
        Level::Short
    } else {
        Level::Enough
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_level_follows_free_reserved_and_reusable_space() {
        // In MiB, for a file of 1,000 and a margin of 32.
        for (free, reserved, live, was_short, expected) in [
            (32, 32, 900, false, Level::Enough),
            (31, 32, 900, false, Level::Short),
            (39, 32, 900, true, Level::Short),
            (40, 32, 900, true, Level::Enough),
            (0, 32, 900, false, Level::Short),
            (0, 32, 100, true, Level::Enough),
            (0, 15, 100, false, Level::Critical),
            (15, 0, 900, false, Level::Critical),
        ] {
            let (free, reserved) = (free << 20, reserved << 20);
            let disk = Disk { file: 1000 << 20, reserved, free, margin: 32 << 20 };
            assert_eq!(level(disk, live << 20, was_short), expected, "{disk:?}, {live} MiB live");
        }
    }
}
