//! The store, and its failures.

use std::{rc::Rc, sync::Arc};

use belfry_journal::JournalError;
use belfry_store::{Failure, MemoryStore, StoreError};
use tokio::time::sleep;

use crate::{
    swarm::Fault,
    world::{World, trace},
};

const FAILURES: [(Fault, Failure); 3] = [
    (Fault::FailedCommit, Failure::BeforeLanding),
    (Fault::DoubtfulCommit, Failure::AfterLanding),
    (Fault::LateCommit, Failure::Late),
];
const NEVER: u64 = u64::MAX / 2;

#[derive(Default)]
pub struct Disk {
    pub store: Arc<MemoryStore>,
}

impl Disk {
    /// Does some work on the store, any one of whose first `commits` may fail.
    pub fn write<T>(
        &self,
        world: &Rc<World>,
        (what, commits): (&str, u64),
        one_in: u64,
        work: impl FnOnce() -> Result<T, JournalError>,
    ) -> Result<T, JournalError> {
        let planned = Some(world.pick(&FAILURES)).filter(|&(fault, _)| world.risks(fault, one_in));
        if let Some((_, failure)) = planned {
            self.store.fail_commit(world.number(1..commits + 1), failure);
        }
        let result = work();
        self.store.fail_commit(NEVER, Failure::BeforeLanding);
        match (&result, planned) {
            (Ok(_), _) => {}
            (Err(error), _) if error.is_deposed() && world.server.has_rivals() => {}
            // The other process's failure has closed the store.
            (Err(JournalError::Store(StoreError::Closed)), _)
                if world.has_fault(Fault::Takeover) => {}
            (Err(error), Some((fault, _))) if error.is_transient() => {
                world.suffer(fault, what);
                world.spawn(land_late_commit(world.clone()));
            }
            (Err(error), _) => panic!("the {what} failed by itself: {error}"),
        }
        result
    }
}

async fn land_late_commit(world: Rc<World>) {
    sleep(world.millis(1..1500)).await;
    if let Some(has_landed) = world.server.disk.store.land_late_commit() {
        trace!(world, "the late commit arrives, and lands is {has_landed}");
    }
}
