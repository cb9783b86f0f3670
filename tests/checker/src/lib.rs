//! Judges Belfry's promises by what its clients and workers saw, and by nothing else.
//!
//! A test fills in a [`History`] and calls [`check`]. The event log is the server's own account.
//! The checker holds that account to the rules, and holds everything else that was seen against it.
//!
//! ```
//! use belfry_checker::{Answer, Call, Exchange, History, Promise, Time, check};
//! use belfry_proto::v1::{EnqueueRequest, EnqueueResponse, NewRun};
//!
//! let request = EnqueueRequest { runs: vec![NewRun::default()], ..Default::default() };
//! let response = EnqueueResponse { ids: vec!["1".into()], ..Default::default() };
//! let exchange = Exchange::Enqueue(request, Answer::Ok(response));
//! let history = History { calls: vec![Call { sent: Time::ZERO, exchange }], ..Default::default() };
//!
//! // The run was acknowledged, and the log has no trace of it.
//! assert_eq!(check(&history)[0].promise, Promise::NothingLost);
//! ```

mod declarations;
mod history;
mod ledger;
mod rules;
#[cfg(test)]
mod tests;
mod verdict;

use belfry_proto::v1 as api;
pub use history::{Ack, Answer, Call, Exchange, Execution, Freeze, History, Report, Seen, Time};
pub use verdict::{Promise, Violation};

/// Every way in which `history` breaks a promise. Later violations may follow from the first.
#[must_use]
pub fn check(history: &History) -> Vec<Violation> {
    let mut verdict = verdict::Verdict::default();
    let ledger = ledger::Ledger::new(history, &mut verdict);
    for rule in rules::ALL {
        rule(history, &ledger, &mut verdict);
    }
    verdict.0
}
