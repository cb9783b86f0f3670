//! More calls, bytes and connections than the server can take.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use belfry_client::{Error, limits};
use futures_util::{StreamExt, future::join_all, stream};
use prost::{Message, bytes::Bytes};
use tokio::{net::TcpStream, task::JoinSet};
use tonic::Status;

use crate::harness::*;

const SMALL_BUDGET: [&str; 3] = ["serve", "--memory-budget", "256MiB"];

fn batch(count: usize) -> Bytes {
    let runs = vec![NewRun::new("absent").queue("flood").into(); count];
    proto::EnqueueRequest { runs, ..Default::default() }.encode_to_vec().into()
}

async fn flooded_runs(server: &Server) -> u64 {
    let queues: Vec<_> = server.client.list_queues().try_collect().await.unwrap();
    let flood = queues.into_iter().find(|listed| listed.queue.as_ref().unwrap().name == "flood");
    flood.unwrap().status.unwrap().unfinished
}

fn is_shed(status: &Status) -> bool {
    matches!(Error::from(status.clone()), Error::Overloaded(_))
}

#[tokio::test]
async fn a_flood_of_submits_is_shed_while_triggers_leases_and_results_go_on() {
    const BATCH: usize = 500;
    let server = Server::start().await;
    let worker = server.raw_worker(1).await;
    server.schedule(Job::new("job", "h").trigger(Trigger::every(millis(100)))).await;
    let (raw, request) = (server.raw().await, batch(BATCH));
    let (is_over, accepted, shed) = (AtomicBool::new(false), AtomicU64::new(0), AtomicU64::new(0));
    let caller = async || {
        while !is_over.load(Relaxed) {
            match raw.call("Scheduler/Enqueue", request.clone()).await {
                Ok(_) => accepted.fetch_add(1, Relaxed),
                Err(status) if is_shed(&status) => shed.fetch_add(1, Relaxed),
                Err(status) => panic!("{status}"),
            };
        }
    };
    let meanwhile = async {
        until("a shed call", async || shed.load(Relaxed) > 0).await;
        for _ in 0..3 {
            worker.complete_next().await;
        }
        // The second ping proves that the answer to the first was taken.
        worker.inbox().pings.clear();
        let _ = (worker.ping().await, worker.ping().await);
        server.client.pause(Target::job("job")).await.unwrap();
        is_over.store(true, Relaxed);
    };
    tokio::join!(join_all((0..1500).map(|_| caller())), meanwhile);
    assert_eq!(flooded_runs(&server).await, accepted.into_inner() * BATCH as u64);
    assert!(worker.inbox().end.is_none());
}

#[tokio::test]
async fn many_callers_with_large_batches_are_only_slowed() {
    let server = Server::launch(Folder::new(), &SMALL_BUDGET, &[]).await;
    let (raw, request) = (server.raw().await, batch(5000));
    for reply in join_all((0..64).map(|_| raw.call("Scheduler/Enqueue", request.clone()))).await {
        reply.unwrap();
    }
    assert_eq!(flooded_runs(&server).await, 64 * 5000);
}

#[tokio::test]
async fn requests_that_would_decode_to_gigabytes_are_refused_in_little_memory() {
    let mut server = Server::launch(Folder::new(), &SMALL_BUDGET, &[]).await;
    let raw = server.raw().await;
    // Empty entries of the list that has this field number.
    let entries =
        |field: u8| Bytes::from([field << 3 | 2, 0].repeat(limits::MAX_REQUEST_BYTES / 2));
    let bombs = [("Scheduler/Enqueue", entries(1)), ("Workers/Work", entries(4))];
    for (method, bomb) in &bombs {
        let status = raw.call(method, bomb.clone()).await.unwrap_err();
        assert_eq!(status.code(), Code::InvalidArgument, "{status}");
        assert_has(status.message(), "send it in parts");
    }
    let calls = bombs.iter().cycle().take(16).map(|(method, bomb)| raw.call(method, bomb.clone()));
    for status in join_all(calls).await.into_iter().map(Result::unwrap_err) {
        assert!(is_shed(&status) || status.code() == Code::InvalidArgument, "{status}");
    }
    assert!(server.process.memory("VmHWM") < 350 * MIB);
    server.enqueue().await;
}

#[tokio::test]
async fn replies_that_nobody_reads_take_bounded_memory() {
    let mut server = Server::launch(Folder::new(), &SMALL_BUDGET, &[]).await;
    server.schedule(Job::new("job", "h").binary(vec![1; MIB])).await;
    let (raw, request) = (server.raw().await, proto::GetJobRequest { name: "job".into() });
    let unread = join_all((0..800).map(|_| raw.open("Scheduler/GetJob", request.encode_to_vec())));
    let unread = in_time("the replies' headers", unread).await;
    server.enqueue().await;
    assert!(server.process.memory("VmHWM") < 500 * MIB);
    drop(unread);
    server.client.get_job("job").await.unwrap();
}

#[tokio::test]
async fn past_the_room_for_waits_and_streams_other_calls_go_on() {
    let server = Server::launch(Folder::new(), &SMALL_BUDGET, &[]).await;
    let (raw, id) = (server.raw().await, server.enqueue().await);
    let request =
        proto::StreamRunLogRequest { id: id.clone(), follow: true, cursor: String::new() };
    let open = || raw.open("Scheduler/StreamRunLog", request.encode_to_vec());
    let streams = join_all((0..1500).map(|_| open())).await;
    assert!(streams.iter().flatten().count() >= 1000);
    assert!(is_shed(&open().await.unwrap_err()));

    // The client looks now and then instead.
    let (run, _) = tokio::join!(server.client.wait_run(&id, None), server.client.cancel_run(&id));
    assert_eq!(run.unwrap().state(), State::Cancelled);
    drop(streams);
    until("room for a stream", async || open().await.is_ok()).await;
}

#[tokio::test]
async fn connections_never_take_the_last_open_files() {
    let folder = Folder::new();
    let script = format!("ulimit -Sn 64; ulimit -Hn 300; exec {BELFRY} serve --listen 127.0.0.1:0");
    let mut process = Process::start(folder.command("sh").args(["-c", &script]));
    let line = process.await_line("Belfry is listening on http://").await;
    let address = line.rsplit('/').next().unwrap();
    let client = Client::connect(address).await.unwrap();
    let mut crowd = Vec::new();
    for _ in 0..300 {
        crowd.push(TcpStream::connect(address).await.unwrap());
    }
    until("a warning", async || process.stderr().contains("172 connections are open")).await;
    let id = client.enqueue(NewRun::new("h")).await.unwrap();
    drop(crowd);
    Client::new(address).unwrap().get_run(id).await.unwrap();
}

#[tokio::test]
async fn workers_that_declare_the_same_count_once_and_others_run_out_of_room() {
    let arguments = ["serve", "--memory-budget", "64MiB"];
    let server = Server::launch(Folder::new(), &arguments, &[]).await;
    let hello = |kind: usize| proto::Hello {
        handlers: (0..30_000).map(|handler| format!("{kind}/{handler}")).collect(),
        ..hello(1)
    };
    let mut workers = Vec::new();
    for kind in [0, 0, 0, 0, 0, 1, 2, 3] {
        workers.push(RawWorker::join(&server.address, hello(kind)).await);
    }
    let refused = RawWorker::open(&server.address).await;
    refused.send(proto::WorkRequest { hello: Some(hello(4)), ..Default::default() });
    assert_has(refused.end().await.message(), "a quarter of the memory budget");
    workers.pop().unwrap().close();
    server.await_workers(7).await;
    RawWorker::join(&server.address, hello(4)).await;
}

/// Prints what it saw. It offers ten times what the server took from a few patient callers.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes the whole machine"]
async fn soak_at_ten_times_the_load_the_surplus_is_shed_and_a_short_lease_holds() {
    const BATCH: usize = 1000;
    let server = Server::start().await;
    let (raw, request) = (Arc::new(server.raw().await), batch(BATCH));
    let call = || {
        let (raw, request, began) = (raw.clone(), request.clone(), Instant::now());
        async move { (raw.call("Scheduler/Enqueue", request).await, began.elapsed()) }
    };
    let began = Instant::now();
    stream::iter(0..200).map(|_| call()).buffer_unordered(4).count().await;
    let pause = began.elapsed() / 200 / 10;

    let _worker = start_worker(
        server.rust_worker().lease(SHORT_LEASE).handle("h", async |_: Context, ()| ()),
    );
    server.await_workers(1).await;
    server.schedule(Job::new("job", "h").trigger(Trigger::every(millis(500)))).await;
    let (mut pace, mut calls, began) =
        (tokio::time::interval(pause), JoinSet::new(), Instant::now());
    while began.elapsed() < secs(10) && calls.len() < 100_000 {
        pace.tick().await;
        calls.spawn(call());
    }
    let (taken, shed): (Vec<_>, Vec<_>) =
        calls.join_all().await.into_iter().partition(|(reply, _)| reply.is_ok());
    assert!(!shed.is_empty() && shed.iter().all(|(reply, _)| reply.as_ref().is_err_and(is_shed)));
    assert_eq!(flooded_runs(&server).await, ((200 + taken.len()) * BATCH) as u64);
    let runs = server.await_successes("job", 10).await;
    assert!(runs.iter().all(|run| run.attempts.len() == 1));

    let spread = |mut times: Vec<Duration>| {
        times.sort();
        format!(
            "{}, median {:?}, most {:?}",
            times.len(),
            times[times.len() / 2],
            times.last().unwrap()
        )
    };
    println!("a call every {pause:?}");
    println!("taken: {}", spread(taken.iter().map(|(_, time)| *time).collect()));
    println!("shed: {}", spread(shed.iter().map(|(_, time)| *time).collect()));
    let done = runs.iter().map(|run| between(run.scheduled_time, run.end_time));
    println!("from slot to result: {}", spread(done.collect()));
}
