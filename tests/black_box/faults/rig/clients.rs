//! The rig's callers, which record all that they ask and are told.

use std::sync::{Arc, Mutex};

use belfry_checker::{Answer, Call, Exchange, History, Seen, Time};
use belfry_client::{Error, proto::stream_events_request::Start};
use tokio_util::sync::CancellationToken;

use super::{PARKED, digest, now};
use crate::{faults::noise, harness::*};

const PARKED_RUNS: usize = 1500;
/// Small enough to be kept in the log and the checkpoints, and not beside them.
const SMALL_BYTES: usize = 200;
/// Submitters wait while the reader of events has yet to see this many of their runs end. That
/// keeps it ahead of trimming.
const WINDOW: usize = 100;

#[derive(Default)]
pub struct Witness {
    pub history: History,
    /// Submitted runs, by the answers.
    pub acknowledged: usize,
    /// The latest `RESOURCE_EXHAUSTED`.
    pub refusal: Option<String>,
    // The rest are by the events.
    /// Submitted runs.
    pub finished: usize,
    /// Runs of all kinds.
    pub unfinished: usize,
    pub job_runs: usize,
    pub deleted_jobs: usize,
}

fn record(witness: &Mutex<Witness>, sent: Time, exchange: Exchange) {
    witness.lock().unwrap().history.calls.push(Call { sent, exchange });
}

pub async fn read_events(client: Client, witness: Arc<Mutex<Witness>>) {
    let start = Some(Start::FromStart(true));
    let mut events = client.events(proto::StreamEventsRequest { start, ..Default::default() });
    loop {
        let event = match events.try_next().await {
            Err(Error::Unavailable(_)) => continue,
            event => event.unwrap().expect("an endless stream"),
        };
        let mut witness = witness.lock().unwrap();
        match event.r#type() {
            Type::RunCreated => witness.unfinished += 1,
            Type::RunSucceeded | Type::RunFailed | Type::RunCancelled | Type::RunSkipped => {
                // Too many endings are for the checker to explain.
                witness.unfinished = witness.unfinished.saturating_sub(1);
                witness.finished += usize::from(event.job.is_empty());
                witness.job_runs += usize::from(!event.job.is_empty());
            }
            Type::JobDeleted => witness.deleted_jobs += 1,
            _ => {}
        }
        witness.history.events.push(Seen { at: now(), event });
    }
}

pub async fn declare(client: &Client, witness: &Mutex<Witness>, job: Job) {
    let (sent, response) = (now(), client.schedule(job).await.unwrap());
    let request = proto::ScheduleJobRequest { job: response.job.clone(), ..Default::default() };
    record(witness, sent, Exchange::ScheduleJob(request, Answer::Ok(response)));
}

pub async fn delete(client: &Client, witness: &Mutex<Witness>, name: &str) {
    let (sent, ()) = (now(), client.delete_job(name).await.unwrap());
    let request = proto::DeleteJobRequest { name: name.into(), ..Default::default() };
    record(witness, sent, Exchange::DeleteJob(request, Answer::Ok(Default::default())));
}

pub async fn park_runs(client: &Client, witness: &Mutex<Witness>) {
    let mut random = fastrand::Rng::with_seed(0);
    let run = |_| NewRun::new("task").queue(PARKED).payload(noise(&mut random, SMALL_BYTES));
    let ids = enqueue(client, witness, PARKED.into(), (0..PARKED_RUNS).map(run).collect()).await;
    assert_eq!(ids.len(), PARKED_RUNS);
}

/// Submits batches, in which some runs share a key and one has a large payload, and cancels a few.
pub async fn submit(
    client: Client,
    witness: Arc<Mutex<Witness>>,
    submitter: u64,
    stop: CancellationToken,
) {
    let mut random = fastrand::Rng::with_seed(submitter + 1);
    let is_ahead = || {
        let witness = witness.lock().unwrap();
        witness.acknowledged > witness.finished + WINDOW
    };
    for batch in (1_u64..).take_while(|_| !stop.is_cancelled()) {
        let large = if batch % 40 == 0 { 300_000 } else { random.usize(300..32_000) };
        let run = |place| {
            let payload = noise(&mut random, if place == 0 { large } else { SMALL_BYTES });
            let run = NewRun::new("task").payload(payload);
            if place == 1 { run.concurrency("tasks", 3) } else { run }
        };
        let runs = (0..10).map(run).collect();
        let ids = enqueue(&client, &witness, format!("{submitter}-{batch}"), runs).await;
        witness.lock().unwrap().acknowledged += ids.len();
        if let Some(id) = ids.last().filter(|_| batch % 8 == 0) {
            cancel(&client, &witness, id).await;
        }
        while is_ahead() && !stop.is_cancelled() {
            tokio::time::sleep(millis(2)).await;
        }
    }
}

/// Asks until it knows what became of the request. A refused one makes no runs.
async fn enqueue(
    client: &Client,
    witness: &Mutex<Witness>,
    request_id: String,
    runs: Vec<NewRun>,
) -> Vec<String> {
    let (sent, mut is_in_doubt) = (now(), false);
    let answer = loop {
        match client.enqueue_all_with_id(&request_id, runs.clone()).await {
            Ok(ids) => break Answer::Ok(proto::EnqueueResponse { ids, ..Default::default() }),
            Err(Error::Unavailable(_)) => is_in_doubt = true,
            Err(Error::Full(refusal)) => {
                witness.lock().unwrap().refusal = Some(refusal);
                tokio::time::sleep(millis(20)).await;
                if !is_in_doubt {
                    break Answer::Refused;
                }
            }
            Err(error) => panic!("{error}"),
        }
    };
    let ids = answer.ok().map(|response| response.ids.clone()).unwrap_or_default();
    let mut runs: Vec<proto::NewRun> = runs.into_iter().map(Into::into).collect();
    runs.iter_mut().for_each(|run| digest(&mut run.payload));
    record(witness, sent, Exchange::Enqueue(proto::EnqueueRequest { runs, request_id }, answer));
    ids
}

async fn cancel(client: &Client, witness: &Mutex<Witness>, id: &str) {
    let sent = now();
    let answer = match client.cancel_run(id).await {
        Ok(run) => Answer::Ok(proto::CancelRunResponse { run: Some(run) }),
        Err(Error::Unavailable(_)) => Answer::Unknown,
        Err(_) => Answer::Refused,
    };
    let request = proto::CancelRunRequest { id: id.into(), ..Default::default() };
    record(witness, sent, Exchange::CancelRun(request, answer));
}
