//! Going on after a panic on one of a namespace's threads.
//!
//! Nothing of the batch that was being decided is committed or released, so to the outside it is
//! like a failed commit. The next load leaves alone the job or run that the engine blamed.

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    time::Duration,
};

use belfry_engine::{SetAside, Suspect};

/// The server gives up after this many panics in a row that nothing can be set aside for.
const MAX_UNEXPLAINED: u32 = 3;
/// A panic that comes this long after its load is not one in a row.
const HEALTHY_TIME: Duration = Duration::from_secs(10);

pub(super) type Panic = Box<dyn Any + Send>;

/// The payload of a panic that a call or a worker's message caused, and has been refused for.
struct Refused;

pub(super) fn catch<T>(work: impl FnOnce() -> T) -> Result<T, Panic> {
    catch_unwind(AssertUnwindSafe(work))
}

pub(super) fn resume<T>(caught: Result<T, Panic>) -> T {
    caught.unwrap_or_else(|panic| resume_unwind(panic))
}

/// Goes on with a command's panic. Unless a job or run is to blame, it first calls `refuse`, so that
/// the command is not sent again.
pub(super) fn pass_on(panic: Panic, refuse: impl FnOnce()) -> ! {
    if panic.is::<Suspect>() {
        resume_unwind(panic);
    }
    refuse();
    resume_unwind(Box::new(Refused))
}

/// What a namespace's panics have shown.
#[derive(Default)]
pub(super) struct Panics {
    pub set_aside: SetAside,
    unexplained: u32,
}

impl Panics {
    /// Says whether another load may fare better.
    pub fn learn(&mut self, panic: Panic, served_for: Option<Duration>) -> bool {
        let is_explained = match panic.downcast::<Suspect>() {
            Ok(suspect) => {
                tracing::error!(
                    "setting {suspect} aside after an internal error; please report it"
                );
                self.set_aside.add(*suspect)
            }
            Err(panic) => {
                tracing::error!("loading again after an internal error; please report it");
                panic.is::<Refused>()
            }
        };
        let so_far = if served_for < Some(HEALTHY_TIME) { self.unexplained } else { 0 };
        self.unexplained = if is_explained { 0 } else { so_far + 1 };
        self.unexplained < MAX_UNEXPLAINED
    }
}
