//! `StreamEvents`. A reader holds only a position, and reads the store when its connection can take
//! more, so a slow one costs neither memory nor anyone else's time.

use std::{ops::Range, sync::Arc, time::Duration};

use belfry_engine::{Event, Ids, Invalid, Micros, parse_timestamp};
use belfry_journal::{Journal, JournalError, Position};
use belfry_proto::{
    limits,
    v1::{self as api, event::Type, stream_events_request::Start},
};
use prost::Message;
use tokio::time::{Instant, sleep_until, timeout_at};
use tonic::Status;

use super::{ResponseStream, invalid};
use crate::driver::{Tenure, unavailable, wall_time};

/// How often a reader that is getting no events is sent its cursor.
const HEARTBEAT: Duration = Duration::from_secs(1);
/// A reader that has caught up reads no more often. Otherwise each commit would cost a read for each reader.
const READ_INTERVAL: Duration = Duration::from_millis(20);

struct Filter {
    job: String,
    types: Vec<Type>,
    times: Range<Micros>,
}

pub(super) async fn stream(
    tenure: Arc<Tenure>,
    request: api::StreamEventsRequest,
) -> Result<ResponseStream<api::StreamEventsResponse>, Status> {
    let filter = Arc::new(Filter::new(&request).map_err(invalid)?);
    tenure.confirm().await?;
    let has_times = request.since.is_some() || request.until.is_some();
    let (mut position, mut from_oldest) = match &request.start {
        Some(Start::Cursor(cursor)) if !cursor.is_empty() => {
            (resume(tenure.journal(), cursor)?, false)
        }
        Some(Start::FromStart(true)) => (tenure.journal().start(), true),
        _ if has_times => (tenure.journal().start(), true),
        _ => (tenure.journal().head(), false),
    };

    Ok(Box::pin(async_stream::try_stream! {
        let message = |position, events| {
            api::StreamEventsResponse { cursor: tenure.ids().cursor(position), events }
        };
        let mut head = tenure.head();
        yield message(position, Vec::new());
        let mut heartbeat = Instant::now() + HEARTBEAT;
        // The clock may have been set back, so only this says that no earlier event is to come.
        let (mut end, mut next_read) = (None, Instant::now());
        loop {
            head.mark_unchanged();
            if end.is_none() && filter.has_passed(&tenure).await? {
                end = Some(tenure.journal().head());
            }
            let mut events = Vec::new();
            if position < tenure.journal().head() {
                if next_read > Instant::now() {
                    sleep_until(next_read).await;
                }
                let (filter, known) = (filter.clone(), tenure.journal().head());
                let from = (!std::mem::take(&mut from_oldest)).then_some(position);
                (events, position) = tenure.read_unconfirmed(move |journal| filter.read(journal, from)).await?;
                if position >= known {
                    next_read = Instant::now() + READ_INTERVAL;
                }
            } else if end.is_none() && let Ok(changed) = timeout_at(heartbeat, head.changed()).await {
                changed.map_err(|_| unavailable())?;
            }
            let is_last = end.is_some_and(|end| position >= end);
            if !events.is_empty() || is_last || Instant::now() >= heartbeat {
                yield message(position, events);
                heartbeat = Instant::now() + HEARTBEAT;
            }
            if is_last {
                break;
            }
        }
    }))
}

fn resume(journal: &Journal, cursor: &str) -> Result<Position, Status> {
    match journal.ids().parse_cursor(cursor) {
        Some(position) if position < journal.start() => {
            Err(Status::out_of_range("the cursor is older than the retained history"))
        }
        Some(position) if position <= journal.head() => Ok(position),
        _ if Ids::is_cursor(cursor) => Err(Status::out_of_range(
            "the cursor is from another store's log, or beyond this one's end",
        )),
        _ => Err(invalid(Invalid::new("cursor", "expected a cursor from an earlier stream"))),
    }
}

impl Filter {
    fn new(request: &api::StreamEventsRequest) -> Result<Self, Invalid> {
        let mut types = Vec::new();
        for &number in &request.types {
            match Type::try_from(number) {
                Ok(Type::Unspecified) | Err(_) => {
                    return Err(Invalid::new("types", format!("{number} is not a type of event")));
                }
                Ok(known) if !types.contains(&known) => types.push(known),
                Ok(_) => {}
            }
        }
        let since = parse_timestamp("since", request.since)?;
        let until = parse_timestamp("until", request.until)?;
        if since.zip(until).is_some_and(|(since, until)| until < since) {
            return Err(Invalid::new("until", "must not be before since"));
        }
        Ok(Self {
            job: request.job.clone(),
            types,
            times: since.unwrap_or(Micros::MIN)..until.unwrap_or(Micros::MAX),
        })
    }

    /// Whether every event before `until` is in the log by now.
    async fn has_passed(&self, tenure: &Tenure) -> Result<bool, Status> {
        let until = self.times.end;
        Ok(wall_time() >= until && tenure.call(move |engine| engine.now().wall >= until).await?)
    }

    /// Reads on from `from`, or else from the oldest event kept, wherever that is by now.
    fn read(
        &self,
        journal: &Journal,
        from: Option<Position>,
    ) -> Result<(Vec<api::Event>, Position), JournalError> {
        let (mut position, events) = loop {
            let start = from.unwrap_or_else(|| journal.start());
            let start = journal.skip_to_times(start, &self.times);
            match journal.read(start) {
                Err(JournalError::Trimmed) if from.is_none() => {}
                events => break (start, events?),
            }
        };
        let (mut shown, mut bytes) = (Vec::new(), 0);
        for event in events {
            position += 1;
            if self.matches(&event) {
                shown.extend(event.to_api(journal.ids(), position));
                bytes += shown.last().map_or(0, Message::encoded_len);
                if bytes >= limits::RESPONSE_FULL_BYTES {
                    break;
                }
            }
        }
        Ok((shown, position))
    }

    fn matches(&self, event: &Event) -> bool {
        let Some((kind, job)) = event.subject() else { return false };
        (self.job.is_empty() || self.job == job)
            && (self.types.is_empty() || self.types.contains(&kind))
            && self.times.contains(&event.time)
    }
}
