//! An ordered set of entries, which mostly come at the back and go at the front.

use std::collections::{BTreeMap, VecDeque};

use super::Entry;

const CHUNK_ENTRIES: usize = 128;

type Chunk = VecDeque<Entry>;

/// Sorted chunks. Entries that come in order fill them whole, where they would leave a B-tree half empty.
#[derive(Debug, Default)]
pub(super) struct Line {
    /// Empty only if there is no other.
    front: Chunk,
    /// Each under a key that is after the entries before it, and after none of its own.
    rest: BTreeMap<Entry, Chunk>,
}

impl Line {
    pub fn first(&self) -> Option<&Entry> {
        self.front.front()
    }

    pub fn pop_first(&mut self) -> Option<Entry> {
        let first = self.front.pop_front();
        self.refill_front();
        first
    }

    pub fn insert(&mut self, entry: Entry) {
        let is_in_last = self.rest.last_key_value().is_none_or(|(key, _)| *key <= entry);
        let (_, chunk) = self.chunk_for(entry);
        if chunk.len() < CHUNK_ENTRIES && chunk.back().is_none_or(|last| *last < entry) {
            return chunk.push_back(entry);
        }
        let Err(place) = chunk.binary_search(&entry) else { return };
        if chunk.len() < CHUNK_ENTRIES {
            chunk.insert(place, entry);
            return;
        }
        if is_in_last && place == CHUNK_ENTRIES {
            self.rest.insert(entry, Chunk::from([entry]));
            return;
        }
        let upper = chunk.split_off(CHUNK_ENTRIES / 2);
        self.rest.insert(upper[0], upper);
        self.insert(entry);
    }

    pub fn remove(&mut self, entry: &Entry) -> bool {
        let (key, chunk) = self.chunk_for(*entry);
        let Ok(place) = chunk.binary_search(entry) else { return false };
        chunk.remove(place);
        if chunk.len() <= chunk.capacity() / 4 {
            chunk.shrink_to_fit();
        }
        match key {
            Some(key) if chunk.is_empty() => drop(self.rest.remove(&key)),
            _ => self.refill_front(),
        }
        true
    }

    fn chunk_for(&mut self, entry: Entry) -> (Option<Entry>, &mut Chunk) {
        let later = self.rest.range_mut(..=entry).next_back();
        later.map_or((None, &mut self.front), |(key, chunk)| (Some(*key), chunk))
    }

    fn refill_front(&mut self) {
        if self.front.is_empty()
            && let Some((_, next)) = self.rest.pop_first()
        {
            self.front = next;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::ids::Part;

    #[test]
    fn behaves_like_an_ordered_set() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut line, mut model) = (Line::default(), BTreeSet::new());
        for step in 0..60_000 {
            // In turn: any order, rising and falling, while it grows and then while it shrinks.
            let time =
                [random.i64(..2000) % 2000, step % 2000, -step % 2000][step as usize / 2000 % 3];
            let entry = (time, Part { run: 0, shard: 0 });
            match random.u8(0..10) + if step / 6000 % 2 == 0 { 0 } else { 6 } {
                0..8 => {
                    line.insert(entry);
                    model.insert(entry);
                }
                8 | 10..14 => assert_eq!(line.remove(&entry), model.remove(&entry)),
                _ => assert_eq!(line.pop_first(), model.pop_first()),
            }
            assert_eq!(line.first(), model.first());
        }
        assert!(std::iter::from_fn(|| line.pop_first()).eq(model));
    }

    #[test]
    fn entries_in_order_fill_their_chunks() {
        let mut line = Line::default();
        (0..10 * CHUNK_ENTRIES)
            .for_each(|run| line.insert((0, Part { run: run as u64, shard: 0 })));
        assert_eq!(line.rest.values().map(Chunk::capacity).sum::<usize>(), 9 * CHUNK_ENTRIES);
    }

    #[test]
    fn entries_that_fall_towards_a_full_chunk_share_theirs() {
        let mut line = Line::default();
        for time in (0..CHUNK_ENTRIES as i64).chain((1000..2000).rev()) {
            line.insert((time, Part { run: 0, shard: 0 }));
        }
        assert!(line.rest.len() <= 2 * 1000 / CHUNK_ENTRIES + 3, "{}", line.rest.len());
    }
}
