//! Workers that can all take the same runs.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
};

use foldhash::HashSet;

use super::{PoolId, Standing};
use crate::{Name, record::Route};

/// What a worker declared that it takes.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Skills {
    pub handlers: BTreeSet<Name>,
    /// Empty means all.
    pub queues: BTreeSet<Name>,
}

impl Skills {
    pub(super) fn serves(&self, queue: &Name) -> bool {
        self.queues.is_empty() || self.queues.contains(queue)
    }
}

#[derive(Debug)]
pub(super) struct Pool {
    pub skills: Arc<Skills>,
    pub size: usize,
    pub free: BTreeSet<Standing>,
    /// The lanes that were due when last seen. Another pool may have emptied one since.
    rotation: VecDeque<Route>,
    in_rotation: HashSet<Route>,
    in_busy_list: bool,
}

impl Pool {
    pub fn new(skills: Arc<Skills>) -> Self {
        let (free, rotation, in_rotation) = Default::default();
        Self { skills, size: 0, free, rotation, in_rotation, in_busy_list: false }
    }

    /// Adds a due lane for one of this pool's handlers, if it serves the queue.
    pub fn offer(&mut self, route: &Route) {
        if self.skills.serves(&route.queue) && self.in_rotation.insert(route.clone()) {
            self.rotation.push_back(route.clone());
        }
    }

    /// A full pool takes no turns, so without this, lanes that come and go would pile up in it.
    pub fn forget_gone_lanes(&mut self, lanes: usize, exists: impl Fn(&Route) -> bool) {
        if self.rotation.len() > 2 * lanes {
            self.rotation.retain(&exists);
            self.in_rotation.retain(&exists);
        }
    }

    pub fn join_if_busy(&mut self, id: PoolId, busy: &mut VecDeque<PoolId>) {
        if !self.in_busy_list && !self.free.is_empty() && !self.rotation.is_empty() {
            self.in_busy_list = true;
            busy.push_back(id);
        }
    }

    /// For a pool just taken off the busy list: the lane whose turn it is, if a worker is free.
    /// Follow with [`Pool::end_turn`] or [`Pool::leave_rotation`].
    pub fn take_turn(&mut self) -> Option<Route> {
        self.in_busy_list = false;
        self.free.first()?;
        self.rotation.pop_front()
    }

    pub fn end_turn(&mut self, route: Route) {
        self.rotation.push_back(route);
    }

    pub fn leave_rotation(&mut self, route: &Route) {
        self.in_rotation.remove(route);
    }
}
