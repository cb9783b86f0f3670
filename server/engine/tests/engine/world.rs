//! An engine with a fake clock, a log in memory, and a transcript of what it does.

use std::collections::BTreeMap;

use belfry_engine::{
    BlobId, Engine, Event, Ids, JobQuery, Micros, Now, Record, RunId, SessionId, SetAside,
    Settings, State, record::FinishedRun,
};
use belfry_proto::v1::{self as api, event::Type};
use jiff::tz::TimeZoneDatabase;
use prost::Message;

use crate::{notation, workers::Worker};

/// Events that would only repeat the command before them, or the firing after them.
const QUIET: [Type; 5] =
    [Type::JobScheduled, Type::JobPaused, Type::JobResumed, Type::WorkerJoined, Type::RunStarted];

pub struct World {
    pub engine: Engine,
    pub now: Now,
    pub zones: TimeZoneDatabase,
    pub memory_budget_bytes: u64,
    pub set_aside: SetAside,
    pub workers: BTreeMap<String, Worker>,
    pub last_session: SessionId,
    pub hidden: Vec<Type>,
    /// All that a reader of the event stream would have seen.
    pub events: Vec<api::Event>,
    pub finished: BTreeMap<RunId, FinishedRun>,
    pub chunks: BTreeMap<(BlobId, u32), Vec<u8>>,
    /// Built from the stored form of the events alone.
    replayed: State,
    transcript: Vec<String>,
}

impl World {
    pub fn new() -> Self {
        let (now, zones) = (Now { wall: notation::T, steady: 0 }, TimeZoneDatabase::bundled());
        let settings = Settings { ids: Ids::new(0), memory_budget_bytes: u64::MAX };
        Self {
            engine: Engine::new(State::default(), settings, &zones, now),
            now,
            zones,
            memory_budget_bytes: u64::MAX,
            set_aside: SetAside::default(),
            workers: BTreeMap::new(),
            last_session: 0,
            hidden: QUIET.to_vec(),
            events: Vec::new(),
            finished: BTreeMap::new(),
            chunks: BTreeMap::new(),
            replayed: State::default(),
            transcript: Vec::new(),
        }
    }

    /// Carries out one line of a script, and returns what came of it.
    pub fn play(&mut self, line: &str) -> Vec<String> {
        self.command(line);
        self.settle();
        let (live, replayed) = (self.engine.snapshot(), self.replayed.snapshot());
        assert!(live.records().eq(replayed.records()), "the log replays to another state: {line}");
        let mut failing = self.jobs("{}");
        failing.retain(|(_, status)| status.consecutive_failures > 0 || !status.error.is_empty());
        assert_eq!(self.jobs("{failing: true}"), failing, "{line}");
        std::mem::take(&mut self.transcript)
    }

    pub fn jobs(&self, filter: &str) -> Vec<(String, api::JobStatus)> {
        let query = JobQuery::new(&notation::read(filter)).unwrap();
        let jobs = self.engine.list_jobs(&query, "", 100).items.into_iter();
        jobs.map(|listed| (listed.job.unwrap().name, listed.status.unwrap())).collect()
    }

    pub fn job_names(&self, filter: &str) -> Vec<String> {
        self.jobs(filter).into_iter().map(|(name, _)| name).collect()
    }

    pub fn say(&mut self, line: impl Into<String>) {
        self.transcript.push(line.into());
    }

    pub fn say_with_time(&mut self, line: &str) {
        self.say(format!("{} {line}", notation::time(self.now.wall)).trim_end());
    }

    /// Ticks, and lets workers answer, until nothing more happens at this instant.
    pub fn settle(&mut self) {
        loop {
            self.finish_due_work();
            self.engine.tick();
            let output = self.engine.take_output();
            let is_idle = output.events.is_empty() && output.messages.is_empty();
            if is_idle && !self.engine.next_tick().is_zero() {
                return;
            }
            self.chunks.extend(
                output.chunks.into_iter().map(|chunk| ((chunk.blob, chunk.number), chunk.bytes)),
            );
            for event in output.events {
                self.log(&Event::decode(&*event.encode_to_vec()).unwrap());
            }
            for (session, message) in output.messages {
                self.deliver(session, message);
            }
        }
    }

    fn log(&mut self, event: &Event) {
        self.replayed.apply(event).unwrap();
        if let Some(run) = event.finished_run() {
            assert!(self.finished.insert(run.id, run.clone()).is_none());
        }
        event.retried_run().inspect(|id| assert!(self.finished.remove(id).is_some()));
        let Some(event) = event.to_api(self.engine.ids(), 0) else { return };
        if event.r#type() == Type::RunStarted {
            let earlier = self.events.iter().rfind(|earlier| earlier.r#type() == Type::RunStarted);
            assert!(event.fence > earlier.map_or(0, |earlier| earlier.fence), "fences must rise");
        }
        if !self.hidden.contains(&event.r#type()) {
            let mut hidden =
                vec!["cursor", "time", "type", "handler", "queue", "fence", "workerId"];
            if !event.run.is_empty() {
                hidden.extend(["workerName", "attemptNumber", "trigger"]);
            }
            if !matches!(event.r#type(), Type::RunCreated | Type::RunMoved) {
                hidden.push("scheduledTime");
            }
            let fields = match event.skipped {
                Some(slots) => format!("job: {}, {}", event.job, notation::show(&slots, &[])),
                None => notation::show(&event, &hidden),
            };
            self.say_with_time(&format!("{} {fields}", event.r#type().as_str_name()));
        }
        self.events.push(event);
    }

    /// Lets time pass as a healthy driver would.
    pub fn wait(&mut self, length: Micros) {
        let end = self.now.steady + length;
        while self.now.steady < end {
            let next_tick = self.now.steady + self.engine.next_tick().as_micros() as Micros;
            let next = self.next_finish().map_or(next_tick, |finish| finish.min(next_tick));
            self.jump(next.min(end) - self.now.steady);
            self.settle();
        }
    }

    /// Lets time pass with no ticks.
    pub fn jump(&mut self, length: Micros) {
        self.now = Now { wall: self.now.wall + length, steady: self.now.steady + length };
        self.engine.advance(self.now);
    }

    /// Takes the present state as a backup, and restores it after `outage`.
    pub fn restore_backup(&mut self, outage: Micros) {
        let backup_time = self.now.wall;
        self.restart(outage);
        let wait = self.engine.note_restore(backup_time, None);
        self.say(format!("exclusive runs wait {wait:?}"));
    }

    /// Restarts on a checkpoint in which one text has become another of the same length.
    pub fn rewrite(&mut self, from: &str, to: &str) {
        let snapshot = std::mem::take(&mut self.replayed).snapshot();
        for mut bytes in snapshot.records().map(|record| record.encode_to_vec()) {
            if let Some(at) = bytes.windows(from.len()).position(|text| text == from.as_bytes()) {
                bytes[at..at + from.len()].copy_from_slice(to.as_bytes());
            }
            self.replayed.restore(Record::decode(&*bytes).unwrap()).unwrap();
        }
        self.restart(0);
    }

    /// Kills the server, and starts another from a checkpoint after `outage`.
    pub fn restart(&mut self, outage: Micros) {
        self.jump(outage);
        let mut state = State::default();
        for record in self.replayed.snapshot().records() {
            state.restore(Record::decode(&*record.encode_to_vec()).unwrap()).unwrap();
        }
        assert_eq!(state.bytes(), self.replayed.bytes(), "the reckoning of memory has drifted");
        let settings = Settings { ids: Ids::new(0), memory_budget_bytes: self.memory_budget_bytes };
        let set_aside = self.set_aside.clone();
        let paused = self.job_names("{paused: true}");
        self.engine = Engine::with_set_aside(state, settings, &self.zones, self.now, set_aside);
        assert_eq!(self.job_names("{paused: true}"), paused, "the index of pauses has drifted");
        self.workers.values_mut().for_each(|worker| worker.session = None);
    }
}
