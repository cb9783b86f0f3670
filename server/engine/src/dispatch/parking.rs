//! Parts that came up for dispatch and found their concurrency key full. They are set aside, so
//! that they cost the runs behind them nothing more, and are called back one at a time.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::Entry;
use crate::{Name, ids::Part, record::Route};

/// A class, with the first nodes of its two trees.
const CLASS_BYTES: usize = 1800;

/// A key's waiters that can start under just the same conditions.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Class {
    key: Name,
    limit: u32,
    /// With no priority.
    route: Route,
}

impl Class {
    pub fn new(key: &Name, limit: u32, route: &Route) -> Self {
        Self { key: key.clone(), limit, route: Route { priority: 0, ..route.clone() } }
    }

    pub fn key(&self) -> &Name {
        &self.key
    }
}

/// Orders waiters, the most urgent first.
type Place = (Reverse<i32>, Entry);

#[derive(Debug, Default)]
pub(crate) struct Parking {
    classes: BTreeMap<Class, BTreeSet<Place>>,
    /// By key and limit, the first of each class. A class is missing while one that was called from
    /// it is still on its way: if that cannot start, neither can the rest.
    firsts: BTreeMap<(Name, u32), BTreeSet<(Place, Class)>>,
}

impl Parking {
    /// An estimate of the memory that it takes, beyond an entry for each part.
    pub fn bytes(&self) -> usize {
        self.classes.len() * CLASS_BYTES
    }

    pub fn park(&mut self, class: Class, priority: i32, entry: Entry) {
        self.change(class, |waiters| waiters.insert((Reverse(priority), entry)));
    }

    /// Says that a part of this class has started or gone, whether it was parked or called.
    pub fn leave(&mut self, class: Class, priority: i32, entry: Entry) {
        self.change(class, |waiters| waiters.remove(&(Reverse(priority), entry)));
    }

    fn change(&mut self, class: Class, change: impl FnOnce(&mut BTreeSet<Place>) -> bool) {
        let mut waiters = self.classes.remove(&class).unwrap_or_default();
        if let Some(&first) = waiters.first() {
            self.unlist(first, &class);
        }
        change(&mut waiters);
        if let Some(&first) = waiters.first() {
            self.firsts
                .entry((class.key.clone(), class.limit))
                .or_default()
                .insert((first, class.clone()));
            self.classes.insert(class, waiters);
        }
    }

    /// Takes the most urgent part for which the key has room when `load` attempts have it.
    pub fn call(&mut self, key: &Name, load: u32) -> Option<Part> {
        let with_room =
            self.firsts.range((key.clone(), load.saturating_add(1))..=(key.clone(), u32::MAX));
        let (first @ (_, (_, part)), class) =
            with_room.filter_map(|(_, firsts)| firsts.first()).min()?.clone();
        self.unlist(first, &class);
        if self
            .classes
            .get_mut(&class)
            .is_some_and(|waiters| waiters.remove(&first) && waiters.is_empty())
        {
            self.classes.remove(&class);
        }
        Some(part)
    }

    fn unlist(&mut self, first: Place, class: &Class) {
        let list = (class.key.clone(), class.limit);
        let is_emptied =
            |firsts: &mut BTreeSet<_>| firsts.remove(&(first, class.clone())) && firsts.is_empty();
        if self.firsts.get_mut(&list).is_some_and(is_emptied) {
            self.firsts.remove(&list);
        }
    }
}
