//! An ordered map for ids that count up, whose clone shares its contents.

use std::{
    collections::{BTreeSet, VecDeque},
    ops::Index,
    sync::Arc,
};

use foldhash::HashMap;

const PAGE_IDS: u64 = u64::BITS as u64;

/// Records by id, in pages of neighbours. A clone copies only the list of pages, and a shared
/// page is copied when it is next written, so a checkpoint gets an exact picture of millions of
/// records without stopping the engine. Growing rehashes only the list of pages.
#[derive(Clone, Debug)]
pub(crate) struct Table<T> {
    pages: HashMap<u64, Arc<Page<T>>>,
    /// The keys of `pages`, for listing.
    order: BTreeSet<u64>,
}

#[derive(Clone, Debug)]
struct Page<T> {
    /// A bit for each id of the page.
    present: u64,
    /// One for each bit that is set, in order. They mostly come at the back and go at the front.
    records: VecDeque<T>,
}

impl<T> Page<T> {
    /// Where the id's record is (`Ok`) or would go (`Err`).
    fn position(&self, id: u64) -> Result<usize, usize> {
        let index = (self.present & (bit(id) - 1)).count_ones() as usize;
        if self.present & bit(id) != 0 { Ok(index) } else { Err(index) }
    }
}

fn bit(id: u64) -> u64 {
    1 << (id % PAGE_IDS)
}

/// The places of the bits that are set, from the lowest.
struct SetBits(u64);

impl Iterator for SetBits {
    type Item = u32;

    fn next(&mut self) -> Option<u32> {
        self.0.lowest_one().inspect(|place| self.0 ^= 1 << place)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.0.count_ones() as usize, Some(self.0.count_ones() as usize))
    }
}

impl DoubleEndedIterator for SetBits {
    fn next_back(&mut self) -> Option<u32> {
        self.0.highest_one().inspect(|place| self.0 ^= 1 << place)
    }
}

impl ExactSizeIterator for SetBits {}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { pages: HashMap::default(), order: BTreeSet::new() }
    }
}

impl<T: Clone> Table<T> {
    pub fn get(&self, id: u64) -> Option<&T> {
        let page = self.pages.get(&(id / PAGE_IDS))?;
        Some(&page.records[page.position(id).ok()?])
    }

    pub fn get_mut(&mut self, id: u64) -> Option<&mut T> {
        let page = self.pages.get_mut(&(id / PAGE_IDS))?;
        let index = page.position(id).ok()?;
        Some(&mut Arc::make_mut(page).records[index])
    }

    pub fn insert(&mut self, id: u64, record: T) {
        let empty = || {
            self.order.insert(id / PAGE_IDS);
            Arc::new(Page { present: 0, records: VecDeque::new() })
        };
        let page = Arc::make_mut(self.pages.entry(id / PAGE_IDS).or_insert_with(empty));
        match page.position(id) {
            Ok(index) => page.records[index] = record,
            Err(index) => {
                page.records.insert(index, record);
                page.present |= bit(id);
            }
        }
    }

    pub fn remove(&mut self, id: u64) -> Option<T> {
        let page = self.pages.get_mut(&(id / PAGE_IDS))?;
        let index = page.position(id).ok()?;
        let page = Arc::make_mut(page);
        page.present &= !bit(id);
        let record = page.records.remove(index);
        if page.records.is_empty() {
            self.pages.remove(&(id / PAGE_IDS));
            self.order.remove(&(id / PAGE_IDS));
        } else if page.records.len() <= page.records.capacity() / 8 {
            // One long wait among finished neighbours must not keep a whole page's memory.
            page.records.shrink_to_fit();
        }
        record
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (u64, &T)> {
        self.before(u64::MAX)
    }

    /// The records with ids below `end`, in order.
    pub fn before(&self, end: u64) -> impl DoubleEndedIterator<Item = (u64, &T)> {
        self.order.range(..=end / PAGE_IDS).flat_map(move |number| {
            let (page, first) = (&self.pages[number], number * PAGE_IDS);
            let below = if *number == end / PAGE_IDS { bit(end) - 1 } else { u64::MAX };
            let places = SetBits(page.present & below);
            let records = page.records.range(..places.len());
            places.zip(records).map(move |(place, record)| (first + u64::from(place), record))
        })
    }
}

/// For ids that are known to be present, such as those in the engine's own indexes.
impl<T: Clone> Index<u64> for Table<T> {
    type Output = T;

    fn index(&self, id: u64) -> &T {
        self.get(id).expect("an index names a record that exists")
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn behaves_like_an_ordered_map_and_its_clones_stand_still() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut table, mut model) = (Table::default(), BTreeMap::new());
        let mut clones = Vec::new();
        for step in 0..20_000 {
            let id = random.u64(0..400);
            match random.u8(0..4) {
                0 => {
                    table.insert(id, step);
                    model.insert(id, step);
                }
                1 => assert_eq!(table.remove(id), model.remove(&id)),
                2 => assert_eq!(
                    table.get_mut(id).map(|value| *value += 1),
                    model.get_mut(&id).map(|value| *value += 1)
                ),
                _ => {
                    let expected = model.range(..id).next_back().map(|(id, value)| (*id, value));
                    assert_eq!(table.before(id).next_back(), expected);
                }
            }
            if step % 1000 == 0 {
                clones.push((table.clone(), model.clone()));
            }
        }
        for (table, model) in clones {
            assert!(table.iter().eq(model.iter().map(|(id, value)| (*id, value))));
        }
    }
}
