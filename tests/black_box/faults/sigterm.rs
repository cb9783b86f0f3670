//! `SIGTERM` under load. `full_disk` has it during a start that would never end.

use std::{collections::BTreeSet, time::Instant};

use tokio::net::TcpStream;

use super::rig::Rig;
use crate::harness::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_server_exits_whatever_its_peers_do_and_breaks_no_promise() {
    let mut rig = Rig::start().await;
    for round in 0..4 {
        let server = &rig.server;
        let _silent = TcpStream::connect(&server.address).await.unwrap();
        let _unread =
            server.stub().await.stream_events(proto::StreamEventsRequest::default()).await;
        rig.await_progress().await;
        if round % 2 == 0 {
            rig.await_checkpoint().await;
        }
        rig.proxy.drop_traffic();
        rig.workers[0].proxy.drop_traffic();

        let start = Instant::now();
        rig.server.process.terminate().await;
        println!("exited in {:?}", start.elapsed());
        assert!(!rig.server.process.stderr().contains("ERROR"));
        rig.proxy.reset();
        rig.workers[0].proxy.reset();
        rig.server.revive().await;
    }
    rig.judge().await;
}

const TASK: &str = "jobs:
  - name: task
    command: sleep 0.05; echo $BELFRY_RUN >> finished
    overlap: allow";
const RUNS: usize = 80;

/// Nothing was cut short, lost or run twice.
async fn assert_each_ran_once(server: &Server, ids: Vec<String>) {
    for id in &ids {
        assert_eq!(server.await_state(id, State::Succeeded).await.attempts.len(), 1);
    }
    let finished = server.folder.lines("finished");
    assert_eq!(finished.len(), ids.len());
    assert_eq!(BTreeSet::from_iter(finished), BTreeSet::from_iter(ids));
}

#[tokio::test]
async fn a_busy_worker_finishes_what_it_has_and_exits() {
    let server = Server::start().await;
    server.apply(TASK).await;
    let ids = server.client.enqueue_all(vec![NewRun::new("task"); RUNS]).await.unwrap();
    for _ in 0..2 {
        let mut worker = server.spawn("worker jobs.yaml --slots 4");
        worker.await_lines("succeeded", 4).await;
        worker.terminate().await;
    }
    let _last = server.spawn("worker jobs.yaml --slots 4");
    assert_each_ran_once(&server, ids).await;
}

#[tokio::test]
async fn a_busy_up_finishes_what_it_has_and_exits() {
    let folder = Folder::new();
    folder.write("jobs.yaml", TASK);
    let mut server = Server::launch(folder, &["up", "jobs.yaml", "--slots", "4"], &[]).await;
    let ids = server.client.enqueue_all(vec![NewRun::new("task"); RUNS]).await.unwrap();
    for _ in 0..2 {
        let _silent = TcpStream::connect(&server.address).await.unwrap();
        server.process.await_lines("succeeded", 4).await;
        server.process.terminate().await;
        server.revive().await;
    }
    assert_each_ran_once(&server, ids).await;
}
