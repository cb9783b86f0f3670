//! The commands that wait for the engine's thread, and the order in which it takes them.

use std::{collections::VecDeque, sync::mpsc, time::Duration};

use belfry_engine::Engine;

/// A batch takes no more commands from one source once they have made this many events or taken
/// this long, so that a flood leaves room for the other source and for timers.
const FULL_EVENTS: usize = 8192;
const FULL_TIME: Duration = Duration::from_millis(5);

/// Runs on the engine's thread.
pub(super) type Command = Box<dyn FnOnce(&mut Engine) -> Answer + Send>;
/// Runs once all that was decided up to its command is durable. Never runs if that fails.
pub(super) type Answer = Box<dyn FnOnce() + Send>;

/// Commands keep their order only among those from the same source.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Workers,
    Callers,
}

pub(super) type Sender = mpsc::Sender<(Source, Command)>;

pub(super) struct Inbox {
    arrivals: mpsc::Receiver<(Source, Command)>,
    /// By source.
    queues: [VecDeque<Command>; 2],
}

impl Inbox {
    pub fn new() -> (Sender, Self) {
        let (sender, arrivals) = mpsc::channel();
        (sender, Self { arrivals, queues: Default::default() })
    }

    /// Returns once there is a command, or `patience` has run out.
    pub fn wait(&mut self, patience: Duration) {
        let first = self.is_empty().then(|| self.arrivals.recv_timeout(patience).ok()).flatten();
        self.sort(first);
    }

    pub fn is_empty(&mut self) -> bool {
        self.sort(None);
        self.queues.iter().all(VecDeque::is_empty)
    }

    fn sort(&mut self, first: Option<(Source, Command)>) {
        for (source, command) in first.into_iter().chain(self.arrivals.try_iter()) {
            self.queues[source as usize].push_back(command);
        }
    }

    /// Runs a batch of the commands that have come, the workers' first.
    pub fn run(&mut self, engine: &mut Engine, clock: impl Fn() -> Duration) -> Vec<Answer> {
        let mut answers = Vec::new();
        for queue in self.queues.iter_mut().filter(|queue| !queue.is_empty()) {
            let (began, full) = (clock(), engine.pending_events() + FULL_EVENTS);
            while let Some(command) = queue.pop_front() {
                answers.push(command(engine));
                if engine.pending_events() >= full || clock() - began >= FULL_TIME {
                    break;
                }
            }
        }
        answers
    }
}

#[cfg(test)]
mod tests {
    use belfry_engine::{Ids, Now, Settings, State};

    use super::*;

    #[test]
    fn each_batch_serves_workers_first_and_callers_too_however_slow_they_are() {
        let settings = Settings { ids: Ids::new(0), memory_budget_bytes: u64::MAX };
        let now = Now { wall: 0, steady: 0 };
        let mut engine = Engine::new(State::default(), settings, jiff::tz::db(), now);
        let ((sender, mut inbox), (note, noted)) = (Inbox::new(), mpsc::channel());
        let (callers, workers) = (Source::Callers, Source::Workers);
        for (number, source) in [callers, callers, workers, workers].into_iter().enumerate() {
            let note = note.clone();
            let command: Command = Box::new(move |_| Box::new(move || note.send(number).unwrap()));
            sender.send((source, command)).unwrap();
        }
        let time = std::cell::Cell::new(Duration::ZERO);
        let racing_clock = || time.replace(time.get() + FULL_TIME);
        for batch in [[2, 0], [3, 1]] {
            inbox.wait(Duration::MAX);
            inbox.run(&mut engine, racing_clock).into_iter().for_each(|answer| answer());
            assert!(noted.try_iter().eq(batch));
        }
    }
}
