//! A small namespace that has some of everything, from which seeds are made.

use std::{sync::Arc, time::Duration};

use belfry_engine::{
    AttemptId, CalendarDefinition, Definition, Engine, JobRequest, Now, PauseRequest,
    QueueDefinition, RunTarget, Settings, Submission, WorkerInput,
};
use belfry_journal::{Journal, Retention};
use belfry_proto::v1::{self as api, attempt_result::Outcome, trigger::Schedule};
use belfry_store::MemoryStore;

pub const NAMESPACE: &str = "default";
pub const STORE_TAG: u32 = 0x5e1f_09ab;
const NOW: Now = Now { wall: 1_800_000_000_000_000, steady: 0 };
const SECOND: belfry_proto::Duration = belfry_proto::Duration { seconds: 1, nanos: 0 };

pub struct Sample {
    pub store: Arc<MemoryStore>,
    pub journal: Journal,
    pub engine: Engine,
}

impl Sample {
    pub fn new() -> Self {
        let store = Arc::new(MemoryStore::default());
        let retention = Retention { age: Duration::from_secs(3600), bytes: u64::MAX };
        let (journal, state) =
            Journal::load(store.clone(), NAMESPACE, retention, STORE_TAG).unwrap();
        let settings = Settings { ids: journal.ids().clone(), memory_budget_bytes: u64::MAX };
        let mut engine = Engine::new(state, settings, jiff::tz::db(), NOW);
        declare(&mut engine);
        work(&mut engine);
        let output = engine.take_output();
        journal.append(&output.events, output.chunks, Duration::ZERO).unwrap();
        Self { store, journal, engine }
    }
}

fn declare(engine: &mut Engine) {
    let calendar = api::Calendar { name: "c".into(), monthly: vec![1], ..Default::default() };
    engine.set_calendar(CalendarDefinition::new(calendar, jiff::tz::db()).unwrap(), None).unwrap();
    let rate = Some(api::RateLimit { starts: 9, per: Some(SECOND) });
    let queue = api::Queue { name: "default".into(), concurrency: Some(9), rate };
    engine.set_queue(QueueDefinition::new(queue).unwrap(), None).unwrap();

    let schedule = Some(Schedule::Interval(api::Interval { every: Some(SECOND) }));
    let job = api::Job {
        name: "g/j".into(),
        handler: "h".into(),
        payload: Some(api::Payload::text("p")),
        shards: Some(2),
        retry: Some(api::Retry { max_attempts: 2, ..Default::default() }),
        triggers: vec![api::Trigger { schedule, ..Default::default() }],
        ..Default::default()
    };
    for job in [api::Job { shards: None, ..job.clone() }, job] {
        engine.schedule_job(Definition::new(job, jiff::tz::db()).unwrap(), None, None).unwrap();
    }
    let request = api::RunJobRequest { name: "g/j".into(), ..Default::default() };
    engine.run_job(JobRequest::new(request).unwrap(), None).unwrap();

    let run = |key: &str, payload_bytes| api::NewRun {
        handler: "h".into(),
        unique_key: key.into(),
        payload: Some(api::Payload::text("p".repeat(payload_bytes))),
        ..Default::default()
    };
    let runs = vec![run("a", 300), run("b", 1), run("b", 1)];
    let request = api::EnqueueRequest { runs, request_id: "r".into() };
    engine.enqueue(Submission::new(request, None).unwrap()).unwrap();
}

fn work(engine: &mut Engine) {
    let hello = Some(api::Hello { handlers: vec!["h".into()], slots: 9, ..Default::default() });
    let pong = Some(api::Pong { id: "1".into() });
    tell(engine, api::WorkRequest { hello, pong, ..Default::default() });
    engine.tick();
    for run in 1..=2 {
        let attempt = engine.ids().attempt(AttemptId { run, serial: 1, worker: 1 });
        let lines = vec![api::NewLogLine { text: "l".into(), source: 0 }];
        let updates = vec![api::AttemptUpdate { attempt: attempt.clone(), lines, progress: None }];
        let outcome = Outcome::Failed.into();
        let results = vec![api::AttemptResult { attempt, outcome, ..Default::default() }];
        tell(engine, api::WorkRequest { updates, results, ..Default::default() });
    }
    engine.cancel_run(&RunTarget::Id(3), None).unwrap();
    for step in [-2_000_000, 9_000_000] {
        engine.advance(Now { wall: NOW.wall + step, steady: 0 });
        engine.tick();
    }
    let pause = api::PauseTriggerRequest { group: "g".into(), ..Default::default() };
    engine.set_paused(PauseRequest::pause(pause).unwrap()).unwrap();
}

/// Sends a message on the one worker's stream.
pub fn tell(engine: &mut Engine, message: api::WorkRequest) {
    let is_first = message.hello.is_some();
    engine.worker_message(1, WorkerInput::new(message, is_first).unwrap());
}
