//! What a filter needs of a stored event that finishes a run. Reading that much copies nothing, and
//! takes a small part of the time of decoding the event. The tags are those of the whole records.

use bytes::Bytes;
use prost::{DecodeError, Message};

use crate::{Micros, RunId, RunQuery, api};

/// Part of a [`FinishedRun`](crate::record::FinishedRun).
#[derive(Message)]
pub struct Glance {
    /// The run's id.
    #[prost(uint64, tag = 1)]
    pub id: RunId,
    #[prost(message, required, tag = 2)]
    origin: Origin,
    #[prost(enumeration = "api::run::State", tag = 3)]
    state: i32,
    #[prost(sfixed64, tag = 4)]
    scheduled: Micros,
}

impl Glance {
    /// The run that an encoded [`Event`](crate::Event) finishes, if it finishes one.
    pub fn at(event: Bytes) -> Result<Option<Self>, DecodeError> {
        Ok(Event::decode(event)?.finished.map(|finished| finished.run))
    }

    /// Whether the run matches.
    pub fn matches(&self, query: &RunQuery) -> bool {
        let Origin { job, route: Route { handler, queue } } = &self.origin;
        query.matches_names([&job.text, &queue.text, &handler.text], self.scheduled)
            && query.state.is_none_or(|wanted| wanted == self.state())
    }
}

#[derive(Message)]
struct Event {
    #[prost(message, optional, tag = 4)]
    finished: Option<RunFinished>,
}

#[derive(Message)]
struct RunFinished {
    #[prost(message, required, tag = 1)]
    run: Glance,
}

#[derive(Message)]
struct Origin {
    #[prost(message, required, tag = 2)]
    job: Name,
    #[prost(message, required, tag = 4)]
    route: Route,
}

#[derive(Message)]
struct Route {
    #[prost(message, required, tag = 1)]
    handler: Name,
    #[prost(message, required, tag = 2)]
    queue: Name,
}

#[derive(Message)]
struct Name {
    #[prost(bytes = "bytes", tag = 1)]
    text: Bytes,
}
