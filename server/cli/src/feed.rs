//! The lines of `belfry up` that come from the server's events, and not from its own commands.

use std::{collections::HashSet, time::SystemTime};

use belfry_client::{
    Client, DEFAULT_SERVER, Error,
    proto::{Event, StreamEventsRequest, event::Type},
};
use belfry_runner::Screen;
use futures_util::StreamExt;

use crate::text;

const TYPES: [Type; 20] = [
    Type::RunStarted,
    Type::RunSucceeded,
    Type::RunFailed,
    Type::RunCancelled,
    Type::RunSkipped,
    Type::RunRetried,
    Type::ShardEnded,
    Type::AttemptFailed,
    Type::AttemptSnoozed,
    Type::AttemptLost,
    Type::AttemptHeld,
    Type::AttemptResumed,
    Type::AttemptReleased,
    Type::SlotsSkipped,
    Type::ChildSkipped,
    Type::JobPaused,
    Type::JobResumed,
    Type::NamespacePaused,
    Type::NamespaceResumed,
    Type::ClockStepped,
];

/// Shows what has happened since `start`, which includes the slots that a starting server skips.
pub async fn show(client: Client, start: SystemTime, mut narrator: Narrator, screen: Screen) {
    let follow = |since: SystemTime| {
        let (types, since) = (TYPES.map(i32::from).into(), Some(since.into()));
        client.events(StreamEventsRequest { types, since, ..Default::default() })
    };
    let mut events = follow(start);
    while let Some(event) = events.next().await {
        match event {
            Ok(event) => {
                if let Some((subject, line)) = narrator.news(&event) {
                    screen.news(subject, &line).await;
                }
            }
            Err(Error::OutOfRange(_)) => {
                screen.line("(events came faster than they could be shown)".into()).await;
                narrator.in_parts.clear();
                events = follow(SystemTime::now());
            }
            Err(error) => tracing::warn!(%error, "cannot follow the server's events"),
        }
    }
}

pub struct Narrator {
    own_worker: String,
    /// What a suggested command needs in order to reach this server.
    server_option: String,
    /// A loss or a release that ends its run is followed at once by that ending.
    just_lost: String,
    /// Unfinished runs with a shard that has ended. A worker shows only its own shard's end.
    in_parts: HashSet<String>,
}

impl Narrator {
    pub fn new(own_worker: &str, server: &str) -> Self {
        let server_option = (server != DEFAULT_SERVER).then(|| format!(" --server {server}"));
        Self {
            own_worker: own_worker.into(),
            server_option: text::given(server_option),
            just_lost: String::new(),
            in_parts: HashSet::new(),
        }
    }

    /// Whom the event is about and what to say of them, if anything.
    fn news<'a>(&mut self, event: &'a Event) -> Option<(&'a str, String)> {
        let (job, server, why) = (event.job.as_str(), &self.server_option, why(event));
        Some(match event.r#type() {
            Type::ClockStepped => ("The clock", self.clock_step(event.clock_step?)),
            Type::NamespacePaused => ("The namespace", format!("is paused{why}")),
            Type::NamespaceResumed => ("The namespace", "was resumed".into()),
            Type::JobPaused => {
                let name = text::shell_word(job);
                let paused = because("paused", &why);
                (job, format!("is {paused}. To resume it: belfry job resume {name}{server}"))
            }
            Type::JobResumed => (job, "was resumed".into()),
            Type::SlotsSkipped => (job, format!("skipped {}{why}", text::slots(&event.skipped?))),
            Type::ChildSkipped => (job, format!("got no run after run {}{why}", event.parent_run)),
            Type::AttemptHeld => {
                let advice = text::release_advice(&event.run, server);
                let line =
                    format!("is held: {} was lost and may still be running it", event.worker_name);
                (if job.is_empty() { &event.handler } else { job }, format!("{line}. {advice}"))
            }
            // Runs of no job may come in their thousands, and no job file declares them.
            _ if job.is_empty() => return None,
            _ => (job, format!("{} (run {})", self.about_run(event)?, event.run)),
        })
    }

    fn about_run(&mut self, event: &Event) -> Option<String> {
        let Event { run, worker_name: worker, attempt_number: attempt, .. } = event;
        let after_loss = std::mem::take(&mut self.just_lost) == *run;
        let own = *worker == self.own_worker;
        let (why, next) = (why(event), text::time(event.next_time));
        let ending = match (event.r#type(), next) {
            (Type::RunSucceeded, _) => "succeeded".into(),
            (Type::RunFailed, _) => format!("failed{why}"),
            (Type::RunCancelled, _) => format!("was {}", because("cancelled", &why)),
            (Type::RunSkipped, _) => format!("was skipped{why}"),
            (Type::RunStarted, _) => return (!own).then(|| format!("started on {worker}")),
            (Type::RunRetried, _) => return Some("is being retried".into()),
            (Type::AttemptFailed, Some(next)) => {
                let why = if own { "" } else { &why };
                return Some(format!("will try again at {next}, after attempt {attempt}{why}"));
            }
            (kind @ (Type::AttemptFailed | Type::ShardEnded), _) => {
                self.in_parts.insert(run.clone());
                let failed = kind == Type::AttemptFailed && !own;
                return failed.then(|| format!("failed in shard {}{why}", event.shard));
            }
            (Type::AttemptSnoozed, Some(next)) if !own => {
                return Some(format!("snoozed until {next}"));
            }
            (Type::AttemptResumed, _) => {
                return Some(format!("is no longer held: {worker} is back"));
            }
            (kind @ (Type::AttemptLost | Type::AttemptReleased), _) => {
                self.just_lost.clone_from(run);
                return Some(match kind {
                    Type::AttemptLost => format!("lost attempt {attempt}{why}"),
                    _ => "was released".into(),
                });
            }
            _ => return None,
        };
        (self.in_parts.remove(run) || after_loss || !own).then_some(ending)
    }

    fn clock_step(&self, step: belfry_proto::Duration) -> String {
        let advice = match step.seconds < 0 || step.nanos < 0 {
            true => "Triggers wait for it to catch up. If it is right now, run",
            false => "If that is wrong, set it back and then run",
        };
        format!("jumped {}. {advice}: belfry replan{}", text::clock_step(step), self.server_option)
    }
}

fn why(event: &Event) -> String {
    match text::brief(&event.reason, 200) {
        reason if reason.is_empty() => reason,
        reason => format!(": {reason}"),
    }
}

/// `verb` and why, unless the reason starts with that verb itself.
fn because(verb: &str, why: &str) -> String {
    let whole = why.strip_prefix(": ").filter(|reason| reason.starts_with(verb));
    whole.map_or_else(|| format!("{verb}{why}"), Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn event(kind: Type, worker: &str) -> Event {
        let (job, run, worker_name) = ("a job".into(), "7".into(), worker.into());
        Event { r#type: kind.into(), job, run, worker_name, attempt_number: 1, ..Event::default() }
    }

    #[test]
    fn what_the_worker_has_shown_is_not_repeated() {
        let mut narrator = Narrator::new("own", DEFAULT_SERVER);
        let mut line = |kind, worker| narrator.news(&event(kind, worker)).map(|news| news.1);
        assert_eq!(line(Type::RunStarted, "own"), None);
        assert_eq!(line(Type::RunFailed, "own"), None);
        assert_eq!(line(Type::RunStarted, "other").unwrap(), "started on other (run 7)");
        assert_eq!(line(Type::AttemptLost, "own").unwrap(), "lost attempt 1 (run 7)");
        assert_eq!(line(Type::RunFailed, "own").unwrap(), "failed (run 7)");
        assert_eq!(line(Type::ShardEnded, "own"), None);
        assert_eq!(line(Type::RunSucceeded, "own").unwrap(), "succeeded (run 7)");
    }

    #[test]
    fn what_needs_an_operator_comes_with_the_command() {
        let clock_step = Some(belfry_proto::Duration { seconds: -3600, nanos: 0 });
        for (kind, command) in [
            (Type::AttemptHeld, "belfry run release 7 --server URL"),
            (Type::JobPaused, "belfry job resume 'a job' --server URL"),
            (Type::ClockStepped, "belfry replan --server URL"),
        ] {
            let event = Event { clock_step, ..event(kind, "own") };
            let (_, line) = Narrator::new("own", "URL").news(&event).unwrap();
            assert!(line.contains(command), "{line}");
        }
    }
}
