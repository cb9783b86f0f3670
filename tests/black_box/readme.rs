//! The README's examples, taken from its text.

use std::fs;

use crate::harness::*;

fn readme() -> String {
    fs::read_to_string(repository_file("README.md")).unwrap()
}

/// The code block that has `part` in it.
fn block(part: &str) -> String {
    let readme = readme();
    let block = readme.split("```").skip(1).step_by(2).find(|block| block.contains(part));
    block.expect(part).split_once('\n').unwrap().1.to_owned()
}

#[tokio::test]
async fn the_first_command_fires_jobs_and_carries_on_after_a_restart() {
    let command = block("cargo run");
    let file = repository_file(command.trim().strip_prefix("cargo run --release -- up ").unwrap());
    let mut server = Server::launch(Folder::new(), &["up", file.to_str().unwrap()], &[]).await;
    for line in [
        "hello started",
        "hello | Hello from the slot",
        "hello succeeded",
        "counter | This is run number 1",
    ] {
        assert_has(&block("Belfry is listening"), line);
        server.process.await_line(line).await;
    }
    server.process.terminate().await;
    server.revive().await;
    server.belfry("job run counter --wait").await.success();
    assert!(text(&server.status("counter").await.data).parse::<u32>().unwrap() > 1);
}

#[tokio::test]
async fn the_job_file_is_accepted() {
    assert_has(&Server::start().await.apply(&block("jobs:")).await, "db-backup");
}

#[test]
fn the_worker_is_the_example_and_fits_in_fifteen_lines() {
    let worker = block("Worker::new");
    assert_has(&fs::read_to_string(repository_file("client/examples/worker.rs")).unwrap(), &worker);
    assert!(worker.lines().count() <= 15);
}

#[tokio::test]
#[ignore = "needs grpcurl"]
async fn every_grpcurl_line_works() {
    let server = Server::start().await;
    let lines = block("grpcurl").replace("127.0.0.1:7470", &server.address);
    let commands: Vec<_> = lines.split("\ngrpcurl ").skip(1).collect();
    let expected = [
        ("describe", "rpc ScheduleJob"),
        ("ScheduleJob", "CREATED"),
        ("PreviewTrigger", "T02:59:00Z"),
        ("RunJob", "NO_WORKER"),
        ("Enqueue", "ids"),
        ("ListRuns", "greeting"),
        ("StreamEvents", "RUN_CREATED"),
    ];
    assert_eq!(commands.len(), expected.len());
    for (command, (call, reply)) in commands.into_iter().zip(expected) {
        assert_has(command, call);
        assert_has(command, &server.address);
        let mut grpcurl =
            Process::start(server.command("sh").arg("-c").arg(format!("exec grpcurl {command}")));
        grpcurl.await_line(reply).await;
        if call != "StreamEvents" {
            grpcurl.finish().await.success();
        }
    }

    let mut worker = Process::start(&mut server.command(example("worker")));
    worker.await_line("hello, world").await;
    worker.await_line("hello, queue").await;
}
