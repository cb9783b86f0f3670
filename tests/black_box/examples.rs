//! The examples in `client/examples` and `docs/examples`, run as their comments say.

use std::{env, fs, os::unix::fs::PermissionsExt, time::SystemTime};

use crate::harness::*;

fn start(server: &Server, name: &str, arguments: &[&str]) -> Process {
    Process::start(server.command(example(name)).args(arguments))
}

/// The first word of each line.
fn verbs(output: &str) -> Vec<&str> {
    output.lines().filter_map(|line| line.split(' ').next()).collect()
}

#[tokio::test]
async fn the_backup_is_due_on_friday_and_keeps_only_whole_dumps() {
    let folder = Folder::new();
    folder.write("pg_dump", "#!/bin/sh\necho \"dump of $1\"\ntest ! -e database-is-down\n");
    fs::set_permissions(folder.path("pg_dump"), fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", folder.path("").display(), env::var("PATH").unwrap());
    let file = repository_file("docs/examples/backup.yaml");
    let before = SystemTime::now();
    let server = Server::launch(folder, &["up", file.to_str().unwrap()], &[("PATH", &path)]).await;

    let next = time(server.status("db-backup").await.triggers[0].next_time);
    let a_friday = time(Some("2021-01-01T02:59:00Z".parse().unwrap()));
    let week = 7 * 24 * HOUR;
    assert_eq!(next.duration_since(a_friday).unwrap().as_nanos() % week.as_nanos(), 0);
    assert!(before < next && next <= SystemTime::now() + week);

    server.belfry("job run db-backup --wait").await.success();
    server.folder.write("database-is-down", "");
    server.belfry("job run db-backup --wait").await.failure(1);
    let dumps = fs::read_dir(server.folder.path("backups")).unwrap();
    let dumps: Vec<_> =
        dumps.map(|dump| fs::read_to_string(dump.unwrap().path()).unwrap()).collect();
    assert_eq!(dumps, ["dump of shop\n"]);
}

#[tokio::test]
async fn a_five_second_job_due_every_two_runs_back_to_back() {
    let server = Server::start().await;
    let mut example = start(&server, "overlap", &[]);
    example.await_lines("start", 3).await;
    assert_eq!(verbs(&example.stdout())[..5], ["start", "end", "start", "end", "start"]);
    assert_eq!(server.workers().await.len(), 2);
    let runs = server.runs("overlap").await;
    assert!(time(runs[1].create_time) < time(runs[0].end_time), "the next run was waiting");
}

#[tokio::test]
async fn the_same_job_overlaps_with_allow() {
    let server = Server::start().await;
    let mut example = start(&server, "overlap", &["allow"]);
    example.await_line("end").await;
    assert_eq!(verbs(&example.stdout())[..2], ["start", "start"]);
}

#[tokio::test]
async fn the_token_refresher_follows_the_expiry_and_waits_a_minute_after_a_failure() {
    let server = Server::start().await;
    let mut refresher = start(&server, "token_refresher", &["1", "3"]);
    refresher.await_line("failed").await;
    let failure = server.await_event(Type::RunFailed).await;
    let runs = server.runs("token").await;
    assert_eq!(runs.len(), 3);
    for pair in runs.windows(2) {
        assert_eq!(between(pair[0].end_time, pair[1].scheduled_time), millis(900));
    }
    assert_eq!(between(failure.time, server.status("token").await.triggers[0].next_time), secs(60));
    assert_eq!(start(&server, "token_refresher", &["read"]).finish().await.success(), "token-2\n");
}

#[tokio::test]
async fn immediate_delayed_and_recurring_work_runs_on_its_queue_and_is_cancelled() {
    let server = Server::start().await;
    let output = start(&server, "queues", &[]).finish().await.success();
    for (kind, queue) in [("immediate", "mail"), ("delayed", "mail"), ("recurring", "reports")] {
        assert_has(&output, &format!("start {kind} on {queue}"));
        assert_has(&output, &format!("cancelled {kind}"));
    }
    let runs = server.runs("").await;
    let states: Vec<_> = runs.iter().map(proto::Run::state).collect();
    assert_eq!(
        states[..4],
        [State::Succeeded, State::Succeeded, State::Cancelled, State::Cancelled]
    );
    assert!(time(runs[1].attempts[0].start_time) >= time(runs[1].scheduled_time));
    assert_eq!(runs[3].attempts, []);
    assert_eq!(server.events_of(Type::JobDeleted).await.len(), 1);
}

#[tokio::test]
async fn the_worker_takes_a_typed_payload_and_leaves_on_sigterm() {
    let server = Server::start().await;
    let mut worker = start(&server, "worker", &[]);
    let runs = ["42", "\"world\""].map(|payload| NewRun::new("greet").text(payload));
    let ids = server.client.enqueue_all(runs).await.unwrap();
    assert_has(&server.await_state(&ids[0], State::Failed).await.error, "payload");
    server.await_state(&ids[1], State::Succeeded).await;
    assert_has(&worker.terminate().await, "hello, world");
    server.await_workers(0).await;
}

async fn start_python_worker(server: &Server, options: &[&str]) -> Process {
    let protos = repository_file("proto");
    let mut protoc = server.command("python3");
    protoc.args(["-m", "grpc_tools.protoc", "--python_out=.", "--grpc_python_out=.", "-I"]);
    let files = fs::read_dir(protos.join("belfry/v1")).unwrap().map(|file| file.unwrap().path());
    Process::run(protoc.arg(&protos).args(files)).await.success();
    let mut python = server.command("python3");
    python.arg(repository_file("client/examples/python/worker.py")).args(options);
    Process::start(python.env("PYTHONPATH", server.folder.path("")))
}

#[tokio::test]
#[ignore = "needs Python with grpcio and grpcio-tools"]
async fn the_python_worker_runs_its_job_through_a_crash_and_drains() {
    let mut server = Server::start().await;
    let mut worker = start_python_worker(&server, &["--work", "1"]).await;
    worker.await_line("start").await;
    server.crash_and_revive().await;
    for run in server.await_successes("python-greeting", 2).await {
        assert_eq!((text(&run.output), run.attempts.len()), ("hello, world", 1));
    }
    let output = worker.terminate().await;
    assert!(verbs(&output).chunks(2).all(|pair| pair == ["start", "end"]), "{output}");
    server.await_workers(0).await;
}

#[tokio::test]
#[ignore = "needs Python with grpcio and grpcio-tools"]
async fn the_python_worker_stops_on_a_cancel_and_at_its_lease_deadline() {
    let mut server = Server::start().await;
    let lease = SHORT_LEASE.as_secs().to_string();
    let mut worker = start_python_worker(&server, &["--work", "600", "--lease", &lease]).await;
    let id = worker.await_line("start").await.replace("start ", "");
    server.client.cancel_run(&id).await.unwrap();
    server.await_state(&id, State::Cancelled).await;
    worker.await_lines("start", 2).await;
    server.process.kill();
    worker.await_lines("end", 2).await;
}
