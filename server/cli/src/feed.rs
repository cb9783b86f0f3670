//! The lines of `belfry up` that come from the server's events, and not from its own commands.

use std::time::SystemTime;

use belfry_client::{
    Client, Error,
    proto::{Event, StreamEventsRequest, event::Type},
};
use belfry_runner::Screen;
use futures_util::StreamExt;

use crate::text;

const TYPES: [Type; 7] = [
    Type::RunStarted,
    Type::RunSucceeded,
    Type::RunFailed,
    Type::RunCancelled,
    Type::RunSkipped,
    Type::AttemptLost,
    Type::SlotsSkipped,
];

/// Shows what has happened since `start`, which includes the slots that a starting server skips.
pub async fn show(client: Client, start: SystemTime, own_worker: String, screen: Screen) {
    let follow = |since: SystemTime| {
        let (types, since) = (TYPES.map(i32::from).into(), Some(since.into()));
        client.events(StreamEventsRequest { types, since, ..Default::default() })
    };
    let mut narrator = Narrator::new(&own_worker);
    let mut events = follow(start);
    while let Some(event) = events.next().await {
        match event {
            Ok(event) => {
                if let Some(line) = narrator.line(&event) {
                    screen.news(&event.job, &line).await;
                }
            }
            Err(Error::OutOfRange(_)) => {
                screen.line("(events came faster than they could be shown)".into()).await;
                events = follow(SystemTime::now());
            }
            Err(error) => tracing::warn!(%error, "cannot follow the server's events"),
        }
    }
}

struct Narrator {
    own_worker: String,
    /// A loss that ends its run is followed at once by that ending, which no worker has shown.
    just_lost: String,
}

impl Narrator {
    fn new(own_worker: &str) -> Self {
        Self { own_worker: own_worker.into(), just_lost: String::new() }
    }

    /// What to say after the job's name, if anything. Runs of no job are left out: they may come
    /// in their thousands, and no job file declares them.
    fn line(&mut self, event: &Event) -> Option<String> {
        let Event { run, worker_name: worker, .. } = event;
        let after_loss = std::mem::take(&mut self.just_lost) == *run;
        let shown_by_worker = *worker == self.own_worker;
        let why = match text::brief(&event.reason, 200) {
            reason if reason.is_empty() => reason,
            reason => format!(": {reason}"),
        };
        let what = match event.r#type() {
            _ if event.job.is_empty() => return None,
            Type::SlotsSkipped => return skipped(event),
            Type::AttemptLost => {
                self.just_lost.clone_from(run);
                format!("lost attempt {}{why}", event.attempt_number)
            }
            Type::RunStarted if !shown_by_worker => format!("started on {worker}"),
            _ if shown_by_worker && !after_loss => return None,
            Type::RunSucceeded => "succeeded".into(),
            Type::RunFailed => format!("failed{why}"),
            Type::RunCancelled => format!("was cancelled{why}"),
            Type::RunSkipped => format!("was skipped{why}"),
            _ => return None,
        };
        Some(format!("{what} (run {run})"))
    }
}

fn skipped(event: &Event) -> Option<String> {
    let slots = event.skipped?;
    let more = if slots.count_is_capped { "more than " } else { "" };
    let (count, first) = (text::count(slots.count, "slot"), text::time_cell(slots.first_time));
    Some(format!("skipped {more}{count} from {first}: {}", event.reason))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_worker_has_shown_is_not_repeated() {
        let mut narrator = Narrator::new("own");
        let mut line = |kind: Type, worker: &str| {
            let (job, run, worker_name) = ("job".into(), "7".into(), worker.into());
            let event = Event { job, run, worker_name, attempt_number: 1, ..Event::default() };
            narrator.line(&Event { r#type: kind.into(), ..event })
        };
        assert_eq!(line(Type::RunStarted, "own"), None);
        assert_eq!(line(Type::RunFailed, "own"), None);
        assert_eq!(line(Type::RunStarted, "other").unwrap(), "started on other (run 7)");
        assert_eq!(line(Type::AttemptLost, "own").unwrap(), "lost attempt 1 (run 7)");
        assert_eq!(line(Type::RunFailed, "own").unwrap(), "failed (run 7)");
    }
}
