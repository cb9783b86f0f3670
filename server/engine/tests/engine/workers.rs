//! Workers that do as the script says.

use std::collections::BTreeMap;

use belfry_engine::{Micros, Outbound, SessionId, WorkerInput};
use belfry_proto::v1::{self as api, attempt_result::Outcome};

use crate::{notation, world::World};

#[derive(Default)]
pub struct Worker {
    pub hello: api::Hello,
    pub session: Option<SessionId>,
    /// It reads nothing and answers nothing.
    pub frozen: bool,
    /// If set, each attempt succeeds by itself after this long.
    pub works: Option<Micros>,
    /// The attempts that it has not reported, each with when it will succeed by itself.
    pub held: BTreeMap<String, Option<Micros>>,
    /// Its latest attempt at each run.
    pub attempts: BTreeMap<String, String>,
}

impl Worker {
    /// Its latest attempt at a run, or the attempt that is written out.
    pub fn attempt(&self, text: &str) -> String {
        let text = format!("{}{text}", notation::ID_PREFIX);
        self.attempts.get(&text).cloned().unwrap_or(text)
    }
}

impl World {
    pub fn worker(&mut self, name: &str) -> &mut Worker {
        self.workers.get_mut(name).unwrap_or_else(|| panic!("no command or worker {name:?}"))
    }

    pub fn connect(&mut self, name: &str, holding: Vec<String>) {
        self.last_session += 1;
        let session = Some(self.last_session);
        let worker = self.worker(name);
        (worker.session, worker.frozen) = (session, false);
        let hello = Some(api::Hello { holding, ..worker.hello.clone() });
        self.send(name, api::WorkRequest { hello, ..Default::default() });
    }

    pub fn send(&mut self, name: &str, message: api::WorkRequest) {
        let Some(session) = self.worker(name).session else { return self.say("not connected") };
        let is_first = message.hello.is_some();
        match WorkerInput::new(message, is_first) {
            Ok(input) => self.engine.worker_message(session, input),
            Err(fault) => self.say(format!("refused: {fault}")),
        }
    }

    pub fn report(&mut self, name: &str, result: api::AttemptResult) {
        if self.worker(name).session.is_some() {
            self.worker(name).held.remove(&result.attempt);
        }
        self.send(name, api::WorkRequest { results: vec![result], ..Default::default() });
    }

    fn finishes(&self) -> impl Iterator<Item = (Micros, &String, &String)> {
        let awake =
            self.workers.iter().filter(|(_, worker)| !worker.frozen && worker.session.is_some());
        awake.flat_map(|(name, worker)| {
            worker
                .held
                .iter()
                .filter_map(move |(attempt, finish)| Some(((*finish)?, name, attempt)))
        })
    }

    pub fn next_finish(&self) -> Option<Micros> {
        self.finishes().map(|(finish, ..)| finish).min()
    }

    pub fn finish_due_work(&mut self) {
        let due = self.finishes().filter(|(finish, ..)| *finish <= self.now.steady);
        let due: Vec<_> = due.map(|(_, name, attempt)| (name.clone(), attempt.clone())).collect();
        for (name, attempt) in due {
            let outcome = Outcome::Succeeded.into();
            self.report(&name, api::AttemptResult { attempt, outcome, ..Default::default() });
        }
    }

    pub fn deliver(&mut self, session: SessionId, message: Outbound) {
        let Outbound { welcome, ping, acks, firings, cancels, draining, closing } = message;
        let found = self.workers.iter().find(|(_, worker)| worker.session == Some(session));
        let Some(name) = found.filter(|(_, worker)| !worker.frozen).map(|(name, _)| name.clone())
        else {
            return;
        };
        if let Some(welcome) = welcome {
            let old_id = std::mem::replace(
                &mut self.worker(&name).hello.worker_id,
                welcome.worker_id.clone(),
            );
            if !old_id.is_empty() {
                self.tell(&name, "welcome", notation::show(&welcome, &[]));
            }
        }
        if let Some(api::Ping { id }) = ping {
            self.send(
                &name,
                api::WorkRequest { pong: Some(api::Pong { id }), ..Default::default() },
            );
        }
        for ack in
            acks.iter().map(|ack| &ack.part).filter(|ack| !ack.accepted || !ack.note.is_empty())
        {
            let verdict = if ack.accepted { "accepted" } else { "not accepted" };
            self.tell(&name, verdict, notation::show(ack, &["accepted"]));
        }
        for firing in firings {
            self.fire(&name, &firing.to_api(self.engine.ids(), None));
        }
        for cancel in cancels {
            self.tell(&name, "cancel", notation::show(&cancel.part, &[]));
        }
        if draining {
            self.tell(&name, "draining", String::new());
        }
        if let Some(closing) = closing {
            self.worker(&name).session = None;
            self.tell(&name, "end of stream", format!("{closing:?}"));
        }
    }

    fn fire(&mut self, name: &str, firing: &api::Firing) {
        let hidden =
            ["run", "handler", "queue", "trigger", "fence", "attemptNumber", "scheduledTime"];
        self.tell(name, "firing", notation::show(firing, &hidden));
        let now = self.now.steady;
        let worker = self.worker(name);
        worker.attempts.insert(firing.run.clone(), firing.attempt.clone());
        if !worker.held.contains_key(&firing.attempt) {
            worker.held.insert(firing.attempt.clone(), worker.works.map(|length| now + length));
            assert!(worker.held.len() <= worker.hello.slots as usize, "{name} is over its slots");
        }
    }

    fn tell(&mut self, name: &str, what: &str, fields: String) {
        self.say_with_time(&format!("{name} gets {what} {fields}"));
    }
}
