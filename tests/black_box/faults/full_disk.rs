//! A disk that fills up. Without root, a limit on the size of the server's files stands in for it.

use belfry_client::{Error, Outcome};
use belfry_test_disks::Disk;
use futures_util::future::join_all;
use rustix::process::{Resource, Rlimit, getrlimit, prlimit};

use super::{
    noise,
    rig::{Rig, put_data_on},
};
use crate::harness::*;

const SMALL_DISK_BYTES: u64 = 40 << 20;
const LARGE_BYTES: usize = 256 * 1024;
const NEARLY_FULL: &str = "data is nearly full";
const TRIMMED_EARLY: &str = "trimmed early";
const FULL: &str = "data is full";

fn limit_files(server: &mut Server, bytes: Option<u64>) {
    let limit = Rlimit { current: bytes, ..getrlimit(Resource::Fsize) };
    prlimit(Some(server.process.id()), Resource::Fsize, limit).unwrap();
}

/// Starts the server again with no room for its store, and waits for it to say so.
async fn revive_without_room(server: &mut Server) {
    let (revival, mut shell) = (server.revival(), server.folder.command("sh"));
    shell.args(["-c", r#"ulimit -S -f 64 && exec "$@""#, "sh", BELFRY]).args(revival.get_args());
    server.process = Process::start(&mut shell);
    await_log(server, FULL).await;
}

async fn await_log(server: &Server, part: &str) {
    until(part, async || server.process.stderr().contains(part)).await;
}

/// Each complaint is made once, however long its cause lasts.
async fn assert_log_stays_quiet(server: &Server) {
    tokio::time::sleep(secs(2)).await;
    let log = server.process.stderr();
    let complaints = log.lines().filter(|line| line.contains("WARN") || line.contains("ERROR"));
    assert!(complaints.count() <= 6, "{log}");
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(answer: Result<T, Error>, part: &str) {
    match answer {
        Err(Error::Full(why)) => [part, "the disk"].iter().for_each(|part| assert_has(&why, part)),
        other => panic!("expected a refusal, got {other:?}"),
    }
}

/// Waits for `RESOURCE_EXHAUSTED` from a call that adds no work. The write that fails is in doubt,
/// and so is `UNAVAILABLE`.
async fn await_full(client: &Client) {
    let refusal = async || {
        let answer = client.pause(Target::queue(format!("idle-{}", fastrand::u32(..)))).await;
        matches!(answer, Err(Error::Full(_))).then_some(answer)
    };
    assert_refused(eventually("a refusal", refusal).await, FULL);
}

async fn await_room(server: &Server) {
    until("room", async || server.client.enqueue(NewRun::new("other")).await.is_ok()).await;
}

/// The server fills its disk with waiting payloads. Once they have run, trimming makes room.
async fn fill_with_work_and_then_do_it(server: Server) {
    let client = &server.client;
    for job in ["kept", "doomed"] {
        server.schedule(Job::new(job, "other")).await;
    }
    let (mut random, mut ids) = (fastrand::Rng::with_seed(1), Vec::new());
    let refusal = loop {
        assert!(ids.len() * LARGE_BYTES < SMALL_DISK_BYTES as usize, "nothing was refused");
        match client.enqueue(NewRun::new("h").payload(noise(&mut random, LARGE_BYTES))).await {
            Ok(id) => ids.push(id),
            refusal => break refusal,
        }
    };
    assert_refused(refusal, NEARLY_FULL);
    assert!(ids.len() * LARGE_BYTES > SMALL_DISK_BYTES as usize / 8, "only {} fitted", ids.len());
    assert_refused(client.run_job("kept").await, NEARLY_FULL);
    assert_refused(client.schedule(Job::new("new", "other")).await, NEARLY_FULL);

    server.schedule(Job::new("kept", "other")).await;
    client.delete_job("doomed").await.unwrap();
    client.cancel_run(&ids[0]).await.unwrap();
    assert_eq!(server.runs("").await.len(), ids.len());
    let worker = server.raw_worker(1).await;
    let mut random = fastrand::Rng::with_seed(1);
    noise(&mut random, LARGE_BYTES);
    for id in &ids[1..] {
        let firing = worker.complete_next().await;
        assert!(firing.run == *id && firing.payload == Some(noise(&mut random, LARGE_BYTES)));
    }
    await_room(&server).await;
    assert!(!server.process.stderr().contains("ERROR"), "a write failed");
}

async fn with_short_history(folder: Folder) -> Server {
    Server::launch(folder, &["serve", "--retention-bytes", "1MiB"], &[]).await
}

#[tokio::test]
async fn near_the_limit_only_new_work_is_refused_until_trimming_makes_room() {
    let mut server = with_short_history(Folder::new()).await;
    limit_files(&mut server, Some(SMALL_DISK_BYTES));
    fill_with_work_and_then_do_it(server).await;
}

#[tokio::test]
#[ignore = "needs root, loop devices and mkfs.ext4"]
async fn on_a_nearly_full_disk_only_new_work_is_refused_until_trimming_makes_room_as_root() {
    for disk in [Disk::ext4(SMALL_DISK_BYTES), Disk::tmpfs(SMALL_DISK_BYTES)] {
        let folder = Folder::new();
        put_data_on(&disk, &folder);
        fill_with_work_and_then_do_it(with_short_history(folder).await).await;
    }
}

/// A server with the default retention, which is far more than its disk.
async fn on_a_disk_of(bytes: u64) -> Server {
    let mut server = Server::launch(Folder::new(), &["serve"], &[]).await;
    limit_files(&mut server, Some(bytes));
    server
}

#[tokio::test]
async fn cancelling_a_backlog_that_fills_the_disk_makes_room_at_the_cost_of_history() {
    let server = on_a_disk_of(2 * SMALL_DISK_BYTES).await;
    let mut random = fastrand::Rng::with_seed(1);
    let mut run = || NewRun::new("h").payload(noise(&mut random, LARGE_BYTES));
    let waiting = server.client.enqueue(NewRun::new("other")).await.unwrap();
    for _ in 0..2 {
        while server.client.enqueue(run()).await.is_ok() {}
        let backlog = proto::RunFilter { handler: "h".into(), ..Default::default() };
        server.client.cancel_runs(backlog, false).await.unwrap();
        await_room(&server).await;
    }
    assert_eq!(server.run(&waiting).await.state(), State::Waiting);
    assert_has(&server.process.stderr(), TRIMMED_EARLY);
    assert!(!server.process.stderr().contains("ERROR"), "a write failed");
}

#[tokio::test]
async fn results_that_outgrow_the_disk_push_out_only_the_oldest_history() {
    let server = on_a_disk_of(2 * SMALL_DISK_BYTES).await;
    let count = 2 * SMALL_DISK_BYTES as usize / LARGE_BYTES;
    let ids = server.client.enqueue_all(vec![NewRun::new("h"); count]).await.unwrap();
    let output = || noise(&mut fastrand::Rng::with_seed(2), LARGE_BYTES);
    let handler = move |_, (): ()| async move { Outcome::success().output(output()) };
    let _worker = start_worker(server.rust_worker().slots(1).lease(HOUR).handle("h", handler));

    server.await_state(&ids[count - 1], State::Succeeded).await;
    await_room(&server).await;
    assert!(server.run(&ids[count - 10]).await.output == Some(output()));
    server.client.get_run(&ids[0]).await.unwrap_err();
    assert!(!server.process.stderr().contains("ERROR"), "a write failed");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn writes_that_fail_under_load_break_no_promise() {
    let mut rig = Rig::start().await;
    for restarts in [false, true] {
        // Far less than the file has already, as if another program had taken the reserve too.
        limit_files(&mut rig.server, Some(64 * 1024));
        await_log(&rig.server, FULL).await;
        await_full(&rig.server.client).await;
        if restarts {
            rig.server.process.terminate().await;
            revive_without_room(&mut rig.server).await;
        }
        assert_log_stays_quiet(&rig.server).await;
        limit_files(&mut rig.server, None);
        rig.await_progress().await;
    }
    rig.judge().await;
}

#[tokio::test]
async fn busy_and_idle_namespaces_all_come_through_without_flooding_the_log() {
    let mut server = Server::start().await;
    let (mut random, mut namespaces) = (fastrand::Rng::with_seed(1), Vec::new());
    for name in (0..8).map(|number| format!("n{number}")) {
        server.client.create_namespace(&name).await.unwrap();
        let client = server.client.clone().with_namespace(name);
        let run = NewRun::new("h").payload(noise(&mut random, LARGE_BYTES));
        namespaces.push((client.enqueue(run).await.unwrap(), client));
    }
    limit_files(&mut server, Some(64 * 1024));
    join_all(namespaces[..7].iter().map(|(_, client)| await_full(client))).await;
    assert_log_stays_quiet(&server).await;

    limit_files(&mut server, None);
    for (first, client) in &namespaces {
        let second = eventually("room", async || client.enqueue(NewRun::new("h")).await.ok()).await;
        let runs = client.list_runs(Default::default()).map_ok(|run| run.id);
        assert_eq!(runs.try_collect::<Vec<_>>().await.unwrap(), [second, first.clone()]);
    }
}

#[tokio::test]
async fn a_start_that_is_waiting_for_room_ends_on_sigterm() {
    for mut server in [Server::start().await, Server::up("jobs: [{name: a, handler: h}]").await] {
        let id = server.enqueue().await;
        server.process.kill();
        revive_without_room(&mut server).await;
        assert_eq!(server.process.terminate().await, "");
        server.revive().await;
        assert_eq!(server.run(&id).await.state(), State::Waiting);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs root, loop devices and mkfs.ext4"]
async fn another_program_taking_the_last_byte_under_load_breaks_no_promise_as_root() {
    let mut rig = Rig::start_on(|| Some(Disk::ext4(96 << 20))).await;
    for round in 0..6 {
        rig.disk.as_ref().unwrap().fill();
        rig.await_refusal("full").await;
        if round % 2 == 1 {
            rig.server.crash_and_revive().await;
            rig.disk.as_ref().unwrap().fill();
        }
        rig.server.client.get_job("exclusive").await.unwrap();
        rig.disk.as_ref().unwrap().unfill();
        rig.await_progress().await;
    }
    rig.judge().await;
}

#[tokio::test]
#[ignore = "needs root, loop devices and mkfs.ext4"]
async fn the_reserve_keeps_a_full_disk_serving_and_past_it_the_server_waits_as_root() {
    for disk in [Disk::ext4(64 << 20), Disk::tmpfs(64 << 20)] {
        let folder = Folder::new();
        put_data_on(&disk, &folder);
        let mut server = Server::launch(folder, &["serve"], &[]).await;
        let ids = server.client.enqueue_all(vec![NewRun::new("h"); 50]).await.unwrap();

        for id in &ids[..2] {
            disk.fill();
            await_log(&server, NEARLY_FULL).await;
            server.client.cancel_run(id).await.unwrap();
            assert_refused(server.client.enqueue(NewRun::new("h")).await, NEARLY_FULL);
            assert!(!server.process.stderr().contains("ERROR"), "a write failed");
            server.crash_and_revive().await;
        }

        // The results are larger than the reserve.
        let output = || noise(&mut fastrand::Rng::with_seed(2), LARGE_BYTES);
        let handler = move |_, (): ()| async move { Outcome::success().output(output()) };
        let _worker = start_worker(server.rust_worker().lease(HOUR).handle("h", handler));
        await_log(&server, FULL).await;
        disk.fill();
        assert_log_stays_quiet(&server).await;
        assert_refused(server.client.enqueue(NewRun::new("h")).await, "full");
        server.process.kill();
        disk.fill();
        server.process = Process::start(&mut server.revival());
        await_log(&server, "full").await;
        assert_log_stays_quiet(&server).await;

        disk.unfill();
        await_room(&server).await;
        for id in &ids[2..] {
            let run = server.await_state(id, State::Succeeded).await;
            assert!(run.attempts.len() == 1 && run.output == Some(output()));
        }
    }
}

#[tokio::test]
async fn a_write_that_fails_for_one_is_got_over_by_every_namespace_and_the_catalog() {
    let mut server = Server::locked().await;
    let (busy, idle) = (server.namespace("busy").await, server.namespace("idle").await);
    let kept = idle.enqueue(NewRun::new("h")).await.unwrap();
    server.token("doomed", proto::token::Role::Read, &[]).await;

    limit_files(&mut server, Some(1));
    let once = |client: &Client| client.clone().with_retry_for(secs(0));
    once(&busy).pause(Target::namespace()).await.unwrap_err();
    once(&server.client).rotate_token("doomed").await.unwrap_err();
    limit_files(&mut server, None);

    for client in [&busy, &idle, &server.client] {
        until("room", async || client.enqueue(NewRun::new("h")).await.is_ok()).await;
    }
    server.client.revoke_token("doomed").await.unwrap();
    server.namespace("new").await.enqueue(NewRun::new("h")).await.unwrap();
    server.crash_and_revive().await;
    assert_eq!(idle.get_run(kept).await.unwrap().state(), State::Waiting);
    assert_eq!(server.client.list_tokens().try_collect::<Vec<_>>().await.unwrap(), []);
}
