//! `belfry backup`, `restore` and `verify`.

use std::{fs, os::unix::fs::PermissionsExt, sync::Mutex};

use belfry_client::{
    Error,
    proto::{StreamEventsRequest, stream_events_request::Start},
};

use crate::harness::*;

async fn belfry(folder: &Folder, arguments: &str) -> Finished {
    Process::run(folder.command(BELFRY).args(arguments.split(' '))).await
}

/// A new folder with the server's `saved` in it.
fn elsewhere(server: &Server) -> Folder {
    let folder = Folder::new();
    fs::copy(server.folder.path("saved"), folder.path("saved")).unwrap();
    folder
}

async fn restored(server: &Server, options: &str) -> Server {
    let folder = elsewhere(server);
    belfry(&folder, format!("restore saved {} {options}", folder.store()).trim()).await.success();
    Server::launch(folder, &["serve"], &[]).await
}

#[tokio::test]
async fn a_restore_has_the_jobs_runs_payloads_logs_and_namespaces_and_nothing_later() {
    let server = Server::start().await;
    server.schedule(Job::new("job", "h")).await;
    let worker = server.raw_worker(1).await;
    let done = server.run_job("job").await;
    let firing = worker.firing().await;
    worker.log(&firing, ["a line"]);
    worker.finish(success(&firing)).await;
    let large = Payload::text("x".repeat(MIB));
    let waiting = server.submit(NewRun::new("other").payload(large.clone())).await;
    server.belfry("namespace create team").await.success();
    server.belfry("run enqueue work --namespace team").await.success();

    assert_has(&server.belfry("backup saved").await.success(), "Saved the server");
    assert_eq!(fs::metadata(server.folder.path("saved")).unwrap().permissions().mode() & 0o77, 0);
    let report = server.belfry("verify saved").await.success();
    assert_has(&report, "default: 1 job, 1 unfinished run\n  team: 0 jobs, 1 unfinished run");
    let later = server.enqueue().await;
    let cursor = server.history().await.pop().unwrap().cursor;

    let new = restored(&server, "").await;
    assert_eq!(new.run(&done).await.state(), State::Succeeded);
    assert_eq!(new.log(&done).await, ["a line"]);
    assert_eq!(new.run(&waiting).await.payload, Some(large));
    assert_has(&new.belfry("run list --namespace team").await.success(), "work");
    assert_has(&new.await_event(Type::Restored).await.reason, "from a backup of");

    assert_ne!(new.enqueue().await, later);
    assert!(matches!(new.client.get_run(&later).await, Err(Error::NotFound(_))));
    let request = StreamEventsRequest { start: Some(Start::Cursor(cursor)), ..Default::default() };
    let resumed = new.client.events(request).try_next().await;
    assert!(matches!(resumed, Err(Error::OutOfRange(_))), "{resumed:?}");
}

#[tokio::test]
async fn fences_rise_past_the_old_servers_and_exclusive_runs_wait_for_its_workers() {
    let mut server = Server::start().await;
    server.schedule(Job::new("job", "h")).await;
    let id = server.run_job("job").await;
    server.belfry("backup saved").await.success();
    server.crash_and_revive().await;
    let mut highest = server.raw_worker(1).await.complete_next().await.fence;

    for _ in 0..2 {
        let new = restored(&server, "--exclusive-wait 0s").await;
        let firing = new.raw_worker(1).await.complete_next().await;
        assert!(firing.run == id && firing.fence > highest, "{firing:?} after {highest}");
        highest = firing.fence;
    }

    let new = restored(&server, "--exclusive-wait 1h").await;
    let (worker, plain) = (new.raw_worker(9).await, new.enqueue().await);
    assert_eq!(worker.complete_next().await.run, plain);
    assert_eq!(new.wait_reason(&id).await, Wait::Restored);
    assert_has(&new.belfry("why job").await.success(), "before the restore");
}

#[tokio::test]
async fn a_paused_restore_runs_nothing_until_it_is_resumed_and_skips_nothing() {
    let server = Server::start().await;
    let triggers = "[{every: 200ms, misfire: fire_all}]";
    server
        .apply(&format!(
            "jobs: [{{name: job, handler: h, overlap: queue_all, triggers: {triggers}}}]"
        ))
        .await;
    let id = eventually("a run", async || server.runs("job").await.into_iter().next()).await.id;
    server.belfry("backup saved").await.success();
    let new = restored(&server, "--paused --exclusive-wait 0s").await;
    let worker = new.raw_worker(1).await;
    assert_eq!(new.wait_reason(&id).await, Wait::NamespacePaused);
    new.belfry("namespace resume").await.success();
    assert_eq!(worker.complete_next().await.run, id);
    assert_eq!(new.skips("job").await, []);
    assert_eq!(new.events_of(Type::RunSkipped).await, []);
}

#[tokio::test]
async fn the_manuals_commands_work() {
    let (server, manual) = (Server::start().await, repository_file("docs/backups.md"));
    let manual = fs::read_to_string(manual).unwrap();
    let lines = manual.lines().filter_map(|line| line.strip_prefix("belfry ")?.split(" #").next());
    for line in lines {
        server.belfry(line.trim()).await.success();
    }
    server.belfry("verify restored").await.success();
}

#[tokio::test]
async fn a_backup_that_is_stopped_leaves_no_file_and_one_to_a_link_goes_where_it_points() {
    let mut server = Server::start().await;
    fs::create_dir(server.folder.path("out")).unwrap();
    let out = server.folder.path("out");
    let files = || fs::read_dir(&out).unwrap().count();
    server.process.signal(Signal::STOP);
    let mut backup = Process::start(server.folder.command(BELFRY).args([
        "backup",
        "out/saved",
        "--server",
        &server.address,
    ]));
    until("an unfinished file", async || files() == 1).await;
    backup.signal(Signal::TERM);
    assert_has(&backup.finish().await.failure(1), "no backup was made");
    assert_eq!(files(), 0);

    server.process.signal(Signal::CONT);
    server.folder.write("out/saved", "");
    std::os::unix::fs::symlink("out/saved", server.folder.path("link")).unwrap();
    server.belfry("backup link").await.success();
    server.belfry("verify out/saved").await.success();
}

#[tokio::test]
#[ignore = "needs root"]
async fn as_root_verify_leaves_another_users_folder_alone() {
    let mut server = Server::start().await;
    server.process.terminate().await;
    Process::run(server.command("chown").args(["-R", "65534", "data"])).await.success();
    assert_has(&server.belfry("verify data").await.failure(1), "belongs to another user");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_backup_under_load_and_trimming_has_every_run_that_had_been_acknowledged() {
    let arguments = ["serve", "--retention-bytes", "200KiB"];
    let server = Server::launch(Folder::new(), &arguments, &[]).await;
    let _worker = start_worker(server.rust_worker().slots(100).handle("h", async |_, (): ()| ()));
    let acknowledged = Mutex::new(Vec::new());
    let load = async {
        loop {
            let passing = (0..200).map(|_| NewRun::new("h"));
            server.client.enqueue_all(passing).await.unwrap();
            let id = server.submit(NewRun::new("none").payload(Payload::text("x".repeat(999))));
            let id = id.await;
            acknowledged.lock().unwrap().push(id);
            tokio::time::sleep(millis(20)).await;
        }
    };
    let backups = async {
        for round in 1..=3 {
            until("some load", async || acknowledged.lock().unwrap().len() > 25 * round).await;
            let before = acknowledged.lock().unwrap().clone();
            server.belfry("backup saved").await.success();
            let new = restored(&server, "").await;
            for id in before {
                assert_eq!(text(&new.run(&id).await.payload).len(), 999);
            }
        }
    };
    tokio::select! {
        () = load => {}
        () = backups => {}
    }
}

#[tokio::test]
async fn a_damaged_backup_is_refused_before_anything_is_written() {
    let server = Server::start().await;
    server.enqueue().await;
    server.belfry("backup saved").await.success();
    let (folder, whole) = (Folder::new(), fs::read(server.folder.path("saved")).unwrap());
    let mut flipped = whole.clone();
    flipped[whole.len() - 30] ^= 4;
    for (bytes, message) in [
        (&whole[..whole.len() - 1], "cut short"),
        (&flipped, "damaged"),
        (b"", "not a Belfry backup"),
        (b"belfry backup format 99\n", "newer Belfry"),
    ] {
        fs::write(folder.path("saved"), bytes).unwrap();
        assert_has(&belfry(&folder, "verify saved").await.failure(1), message);
        assert_has(&belfry(&folder, "restore saved --data-dir data").await.failure(1), message);
        assert!(!folder.path("data").exists());
    }
}

#[tokio::test]
async fn nothing_that_is_there_is_replaced_but_an_earlier_backup() {
    let mut server = Server::start().await;
    server.folder.write("notes", "mine\n");
    assert_has(&server.belfry("backup notes").await.failure(2), "is not a backup");
    assert_eq!(server.folder.lines("notes"), ["mine"]);
    server.belfry("backup saved").await.success();
    server.enqueue().await;
    server.belfry("backup saved").await.success();
    assert_has(&server.belfry("restore saved --data-dir data").await.failure(1), "is not empty");
    assert_has(&server.belfry("verify data").await.failure(1), "in use");
    assert_has(&server.belfry("verify .").await.failure(1), "not a Belfry data folder");

    server.process.terminate().await;
    server.belfry("backup saved").await.failure(4);
    for path in ["saved", "data"] {
        assert_has(&server.belfry(&format!("verify {path}")).await.success(), "1 unfinished run");
    }
}

#[tokio::test]
async fn no_server_starts_on_a_restore_that_was_cut_short() {
    let server = Server::start().await;
    for _ in 0..12 {
        let bytes: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(MIB).collect();
        server.submit(NewRun::new("h").payload(Payload::binary(bytes))).await;
    }
    server.belfry("backup saved").await.success();
    let folder = elsewhere(&server);
    // The limit on a file's size, in blocks of 512 bytes or more, ends it part of the way in.
    let script = format!("ulimit -f 6000; exec {BELFRY} restore saved --data-dir data");
    assert_ne!(Process::run(folder.command("sh").args(["-c", &script])).await.code, Some(0));
    for command in ["serve --data-dir data --listen 127.0.0.1:0", "verify data"] {
        assert_has(&belfry(&folder, command).await.failure(1), "did not finish");
    }
}
