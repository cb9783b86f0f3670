//! Orders of events that seeds have shown to matter, each set up on purpose.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use belfry_engine::Now;
use belfry_node::{
    Config,
    stepped::{Host, Process},
};
use belfry_store::MemoryStore;
use tokio::time::{sleep, timeout};

use crate::{
    api::{self, run::State},
    clients::Rpc,
    server::EARLIEST_START,
    world::ms,
};

/// Holds up the next read or commit.
#[derive(Default)]
struct Delays {
    read: Mutex<Duration>,
    commit: Mutex<Duration>,
}

impl Host for Delays {
    fn command_sent(&self) {}

    fn read_delay(&self) -> Duration {
        std::mem::take(&mut self.read.lock().unwrap())
    }
}

/// Runs `test` on a server with no faults, and with the id of a run that has been cancelled.
async fn with_cancelled_run(test: impl AsyncFnOnce(&Process, &Delays, String)) {
    let (server, delays) = (Process::default(), Arc::new(Delays::default()));
    let (store, now) = (Arc::new(MemoryStore::default()), Now { wall: EARLIEST_START, steady: 0 });
    let mut loaded = server.load(store, &Config::default(), now, delays.clone()).unwrap();
    let serve = async {
        loop {
            loaded.decide(now, false);
            let commit = loaded.begin_commit();
            let delay = std::mem::take(&mut *delays.commit.lock().unwrap());
            sleep(delay + ms(1)).await;
            loaded.finish_commit(commit, Duration::ZERO).unwrap();
        }
    };
    let test = async {
        let runs = vec![api::NewRun { handler: "work".into(), ..Default::default() }];
        let enqueue = api::EnqueueRequest { runs, ..Default::default() };
        let id = enqueue.send(&server).await.unwrap().ids.remove(0);
        api::CancelRunRequest { id: id.clone(), ..Default::default() }.send(&server).await.unwrap();
        test(&server, &delays, id).await;
    };
    tokio::select! {
        () = test => {}
        () = serve => {}
    }
}

fn retry(id: &str) -> api::RetryRunRequest {
    api::RetryRunRequest { id: id.to_owned(), ..Default::default() }
}

/// Makes a call, and retries the run after the call has asked the engine and before it reads history.
async fn overtaken<R: Rpc>(server: &Process, delays: &Delays, id: &str, call: R) -> R::Response {
    *delays.read.lock().unwrap() = ms(1000);
    let overtake = async {
        sleep(ms(100)).await;
        retry(id).send(server).await.unwrap();
    };
    tokio::join!(call.send(server), overtake).0.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_retried_while_it_is_being_read_is_found() {
    with_cancelled_run(async |server, delays, id| {
        let get = api::GetRunRequest { id: id.clone(), ..Default::default() };
        let run = overtaken(server, delays, &id, get).await.run.unwrap();
        assert_eq!(run.state(), State::Waiting);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_retried_during_a_list_is_in_it() {
    with_cancelled_run(async |server, delays, id| {
        let runs = overtaken(server, delays, &id, api::ListRunsRequest::default()).await.runs;
        assert!(runs.iter().map(|run| &run.id).eq([&id]), "{runs:?}");
    })
    .await;
}

/// The record in history is out of date by then, and starting from it could run a run that has
/// since succeeded.
#[tokio::test(start_paused = true)]
async fn a_retry_does_not_read_history_while_an_abandoned_retry_is_on_its_way() {
    with_cancelled_run(async |server, delays, id| {
        // The first retry reads for 10 ms, and then meets a slow commit.
        *delays.read.lock().unwrap() = ms(10);
        let slow_down = async {
            sleep(ms(8)).await;
            *delays.commit.lock().unwrap() = ms(1000);
        };
        let (first, ()) = tokio::join!(timeout(ms(100), retry(&id).send(server)), slow_down);
        assert!(first.is_err());

        *delays.read.lock().unwrap() = ms(1);
        let has_not_read = async {
            sleep(ms(500)).await;
            assert_eq!(*delays.read.lock().unwrap(), ms(1));
        };
        let (second, ()) = tokio::join!(retry(&id).send(server), has_not_read);
        assert_eq!(second.unwrap_err().code(), tonic::Code::FailedPrecondition);
    })
    .await;
}
