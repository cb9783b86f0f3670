//! Decides when the disk is too full for new work, and when history must make room.

use std::collections::HashMap;
use std::io;
use std::time::{Duration, Instant};

use super::disk::Disk;
use super::folder::Folder;
use super::layout::SEGMENT_BYTES;
use crate::Shortage;

/// No disk takes in a whole margin in this time.
const READING_LASTS: Duration = Duration::from_millis(10);
/// An offer of room that is not renewed lapses, since its namespace may be gone.
const OFFER_LASTS: Duration = Duration::from_secs(30);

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
    /// The last reading, if less than two margins were free.
    tight_disk: Option<Disk>,
    live_bytes: u64,
    /// What each namespace could do without, and when it said so.
    offers: HashMap<String, (u64, Instant)>,
    has_taken_offer: bool,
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

        self.tight_disk = Some(disk).filter(|disk| disk.free < 2 * disk.margin);
        self.live_bytes = live_bytes;
        let was_short = self.level != Level::Enough;
        self.level = level(disk, live_bytes, was_short);
        match self.shortage(folder) {
            Some(shortage) if !was_short => tracing::warn!("{}", shortage.reason),
            None if was_short => tracing::warn!("the disk has room again, so new work is taken"),
            _ => {}
        }
        Ok(())
    }

    pub(super) fn tight_disk(&self) -> Option<Disk> {
        self.tight_disk
    }

    /// See [`Store::offer_room`](crate::Store::offer_room).
    pub(super) fn offer(&mut self, namespace: &str, bytes: u64) -> bool {
        let Some(disk) = self.tight_disk else { return false };
        self.offers.retain(|_, (_, time)| time.elapsed() < OFFER_LASTS);
        self.offers.insert(namespace.to_owned(), (bytes, Instant::now()));
        let offered: u64 = self.offers.values().map(|(bytes, _)| bytes).sum();
        let rest = self.live_bytes.saturating_sub(offered);

        let ends_shortage = self.level != Level::Enough && level(disk, rest, true) == Level::Enough;
        // Stopping at the very end of a shortage would bring the next one within moments.
        let ample = disk.margin + disk.margin / 2;
        let averts_next = self.has_taken_offer
            && room(disk, self.live_bytes) < ample
            && room(disk, rest) >= ample;
        let is_taken = bytes > 0 && (ends_shortage || averts_next);
        if is_taken && !std::mem::replace(&mut self.has_taken_offer, true) {
            tracing::warn!(
                "the disk is too full for all the history that --retention-bytes allows, \
                 so the oldest is trimmed early"
            );
        }
        is_taken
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

/// How much more sled could write, beside the reserve.
fn room(disk: Disk, live_bytes: u64) -> u64 {
    // The file seldom shrinks, so space that trimming has freed inside it must count. sled reuses
    // any segment that is less than half live, and has a few in hand.
    let reusable = disk.file.saturating_sub(3 * live_bytes + 4 * SEGMENT_BYTES as u64);
    disk.free.saturating_add(reusable)
}

fn level(disk: Disk, live_bytes: u64, was_short: bool) -> Level {
    // More is needed to end a shortage than to avoid one, so that the verdict does not flicker.
    let needed = disk.margin + if was_short { disk.margin / 4 } else { 0 };
    let unwritten = disk.free.saturating_add(disk.reserved);
    // The room inside the file is an estimate, and of no use for opening it.
    if room(disk, live_bytes) >= needed && unwritten >= needed / 8 {
        Level::Enough
    } else if unwritten >= needed / 2 {
        Level::Short
    } else {
        Level::Critical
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
            (0, 15, 100, true, Level::Enough),
            (0, 3, 100, false, Level::Critical),
            (15, 0, 900, false, Level::Critical),
        ] {
            let (free, reserved) = (free << 20, reserved << 20);
            let disk = Disk { file: 1000 << 20, reserved, free, margin: 32 << 20 };
            assert_eq!(level(disk, live << 20, was_short), expected, "{disk:?}, {live} MiB live");
        }
    }

    #[test]
    fn offers_are_taken_only_if_together_they_make_enough_room() {
        // 40 MiB of room ends the shortage, at 60 MiB live. 48 MiB is ample, at about 57.
        let disk = Disk { file: 200 << 20, reserved: 32 << 20, free: 24 << 20, margin: 32 << 20 };
        let mut gauge = Gauge { tight_disk: Some(disk), ..Gauge::default() };
        for (live, namespace, offered, expected) in [
            (59, "a", 30, false),
            (100, "a", 30, false),
            (100, "b", 9, false),
            (100, "b", 10, true),
            (100, "a", 30, true),
            (100, "c", 0, false),
            (59, "a", 30, true),
            (57, "a", 30, false),
        ] {
            gauge.live_bytes = live << 20;
            gauge.level = level(disk, gauge.live_bytes, true);
            assert_eq!(gauge.offer(namespace, offered << 20), expected, "{live} {offered}");
        }
    }
}
