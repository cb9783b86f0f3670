//! What the checker finds.

use std::fmt;

/// Something that users rely on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Promise {
    /// Nothing that was answered, sent or announced is lost or later contradicted.
    NothingLost,
    /// A slot becomes at most one run.
    SlotRunsOnce,
    /// A slot that does not run leaves a reason.
    SkipsAreRecorded,
    /// Exclusive jobs never overlap, and keys, queues and pauses hold back what they should.
    Exclusion,
    /// Each attempt has a higher fence than all before it.
    FencesRise,
    /// Only the result of an attempt's present holder counts.
    StaleResultsRefused,
    /// Every waiting run says why it waits.
    WaitsAreExplained,
    /// Declaring the same job again changes nothing.
    RedeclaringIsHarmless,
    /// A call takes effect once, however often it is repeated with its request id.
    RequestsActOnce,
    /// Once the faults stop, everything finishes.
    EverythingFinishes,
}

/// One breach of a promise.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    /// What was broken.
    pub promise: Promise,
    /// How, with the ids to look for.
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.promise, self.detail)
    }
}

#[derive(Default)]
pub(crate) struct Verdict(pub Vec<Violation>);

/// Records a violation of the promise unless the condition holds.
macro_rules! require {
    ($verdict:expr, $promise:ident, $condition:expr, $($detail:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            $crate::verdict::broken!($verdict, $promise, $($detail)+);
        }
    }};
}

/// Records a violation of the promise.
macro_rules! broken {
    ($verdict:expr, $promise:ident, $($detail:tt)+) => {
        $verdict.0.push($crate::Violation {
            promise: $crate::Promise::$promise,
            detail: format!($($detail)+),
        })
    };
}

pub(crate) use broken;
pub(crate) use require;
