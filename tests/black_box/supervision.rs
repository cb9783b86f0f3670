//! What becomes of commands and their files, and what a job file or a command can ask for.

use std::{
    fs::{self, File},
    path::PathBuf,
    time::SystemTime,
};

use belfry_client::proto::{Hello, attempt::Outcome};

use crate::harness::*;

fn job_file(command: &str, keys: &str) -> String {
    format!("jobs:\n  - name: job\n    command: |\n      {command}\n    {keys}\n")
}

/// The jobs `0`, `1` and so on.
fn many_jobs(count: usize, command: &str, keys: &str) -> String {
    let job = |number| format!("  - {{name: '{number}', command: '{command}', {keys}}}\n");
    format!("jobs:\n{}", (0..count).map(job).collect::<String>())
}

/// The attempts' private folders. A test's folder is its programs' `TMPDIR`.
fn private_folders(server: &Server) -> Vec<PathBuf> {
    let entries = fs::read_dir(server.folder.path("")).unwrap().map(Result::unwrap);
    let private =
        entries.filter(|entry| entry.file_name().to_string_lossy().starts_with("belfry-"));
    private.map(|entry| entry.path()).collect()
}

async fn await_no_private_folder(server: &Server) {
    until("the private folders to go", async || private_folders(server).is_empty()).await;
}

#[tokio::test]
async fn all_of_a_frozen_workers_many_commands_are_gone_before_their_runs_move() {
    const COUNT: usize = 300;
    let server = Server::start().await;
    let command = r#"trap "" TERM; exec 9>lock-$BELFRY_JOB; flock 9; echo >>started; sleep 99"#;
    server.apply(&many_jobs(COUNT, command, "")).await;
    let mut frozen = server.spawn("worker jobs.yaml --lease 6s");
    let handlers: Vec<_> = (0..COUNT).map(|number| number.to_string()).collect();
    for job in &handlers {
        server.run_job(job).await;
    }
    server.folder.await_lines("started", COUNT).await;
    let heir = Hello { handlers: handlers.clone(), ..hello(1) };
    let heir = RawWorker::join(&server.address, heir).await;
    frozen.signal(Signal::STOP);

    heir.firing().await;
    let lock = |job| File::open(server.folder.path(&format!("lock-{job}"))).unwrap().try_lock();
    assert_eq!(handlers.iter().filter(|&job| lock(job).is_err()).count(), 0);
}

#[tokio::test]
async fn a_process_in_another_group_gets_sigterm_and_then_sigkill() {
    // Under `set -m`, a background job has a process group of its own.
    let file = ticker::job_file("set -m; { trap 'echo >> termed' TERM", "");
    let file = file.replace("done &\n", "done; } &\n");
    let server = Server::up(&format!("shell: bash{file}")).await;
    let id = server.run_job("ticker").await;
    let attempt = ticker::await_attempt(&server.folder, 1).await;
    server.client.cancel_run(&id).await.unwrap();
    server.await_state(&id, State::Cancelled).await;
    assert!(attempt.is_gone());
    assert_eq!(server.folder.lines("termed").len(), 1);
}

#[tokio::test]
async fn a_daemon_outlives_its_run_and_does_not_hold_it_up() {
    let daemon =
        "echo >> up; for _ in $(seq 900); do test -e ask && break; sleep 0.1; done; echo >> answer";
    let command =
        format!("setsid -f sh -c '{daemon}' >log 2>&1; until test -e up; do sleep 0.1; done");
    let server = Server::up(&job_file(&command, "")).await;
    server.await_state(&server.run_job("job").await, State::Succeeded).await;
    assert_eq!(private_folders(&server), [] as [PathBuf; 0]);
    server.folder.write("ask", "");
    server.folder.await_lines("answer", 1).await;
}

#[tokio::test]
async fn a_worker_that_is_frozen_and_then_killed_leaves_no_file() {
    let server = Server::start().await;
    server.apply(&ticker::job_file("", "payload: secret")).await;
    let mut worker = server.short_lease_worker(&server.address);
    server.run_job("ticker").await;
    ticker::await_attempt(&server.folder, 1).await;
    let inputs = ["payload", "data"].map(|name| private_folders(&server)[0].join(name));
    assert_eq!(fs::read(&inputs[0]).unwrap(), b"secret");

    worker.signal(Signal::STOP);
    until("the inputs to go", async || !inputs.iter().any(|input| input.exists())).await;
    worker.kill();
    await_no_private_folder(&server).await;
}

#[tokio::test]
async fn up_leaves_no_file_when_it_is_killed_while_starting_commands() {
    let jobs = many_jobs(40, "echo >>started; sleep 99", "triggers: [{every: 1h}]");
    let mut server = Server::up(&jobs).await;
    until("a private folder", async || !private_folders(&server).is_empty()).await;
    server.process.kill();
    await_no_private_folder(&server).await;
}

#[tokio::test]
async fn up_removes_the_files_that_a_killed_supervisor_left() {
    let mut server = Server::up(&ticker::job_file("", "on_lost: fail")).await;
    let id = server.run_job("ticker").await;
    let orphan = ticker::await_attempt(&server.folder, 1).await;
    server.process.signal(Signal::STOP);
    orphan.kill_supervisor();
    server.process.kill();
    assert_eq!(private_folders(&server).len(), 1);
    server.revive().await;
    server.await_state(&id, State::Failed).await;
    assert_eq!(private_folders(&server), [] as [PathBuf; 0]);
}

#[tokio::test]
async fn a_timeout_holds_while_the_server_is_down() {
    let mut server = Server::start().await;
    let command = "echo >> started; sleep 99; echo >> finished";
    server.apply(&job_file(command, "timeout: 3s")).await;
    let (mut worker, id) = (server.spawn("worker jobs.yaml"), server.run_job("job").await);
    server.folder.await_lines("started", 1).await;
    server.process.kill();
    worker.await_line("stopped after").await;
    server.revive().await;
    assert_eq!(outcomes(&server.await_state(&id, State::Failed).await), [Outcome::TimedOut]);
    assert!(server.folder.lines("finished").is_empty());
}

#[tokio::test]
async fn a_frozen_workers_command_has_its_runs_timeout_and_not_the_files() {
    let server = Server::start().await;
    server.apply(&ticker::job_file("", "")).await;
    let mut worker = server.spawn("worker jobs.yaml");
    let id = server.client.enqueue(NewRun::new("ticker").timeout(secs(3))).await.unwrap();
    let attempt = ticker::await_attempt(&server.folder, 1).await;
    worker.signal(Signal::STOP);
    attempt.await_gone().await;
    worker.signal(Signal::CONT);
    assert_eq!(outcomes(&server.await_state(&id, State::Failed).await), [Outcome::TimedOut]);
}

#[tokio::test]
async fn a_command_can_turn_its_run_down() {
    let command = r#"echo '{"skip": "nothing new"}' > "$BELFRY_RESULT"; exit 1"#;
    let server = Server::up(&job_file(command, "retry: 3")).await;
    let run = server.await_state(&server.run_job("job").await, State::Skipped).await;
    assert_eq!(outcomes(&run), [Outcome::Skipped]);
    assert_has(&run.error, "nothing new");
}

#[tokio::test]
async fn a_command_that_fails_or_is_stopped_stores_data_only_with_keep_data() {
    let command =
        r#"echo "$BELFRY_PAYLOAD" > "$BELFRY_RESULT"; echo >> started; test -e stay && sleep 99"#;
    let server = Server::up(&job_file(command, "")).await;
    let run = async |result: &str| {
        let request = belfry_client::RunJob::new("job").payload(Payload::text(result));
        server.client.run_job(request).await.unwrap().id
    };
    for result in [r#"{"data": "kept", "keep_data": true}"#, r#"{"data": "dropped"}"#] {
        server.await_state(&run(result).await, State::Failed).await;
        assert_eq!(text(&server.status("job").await.data), "kept");
    }

    server.folder.write("stay", "");
    let id = run(r#"{"data": "checkpoint", "keep_data": true}"#).await;
    server.folder.await_lines("started", 3).await;
    server.client.cancel_run(&id).await.unwrap();
    server.await_state(&id, State::Cancelled).await;
    assert_eq!(text(&server.status("job").await.data), "checkpoint");
}

#[tokio::test]
async fn a_trigger_with_no_slot_ahead_is_refused_with_its_line_before_anything_changes() {
    let server = Server::start().await;
    server.belfry("calendar set stored --weekly sun").await.success();
    for (cron, calendars, message) in [
        ("0 9 * * SAT", "own", "jobs.yaml:8: calendars: exclude every slot"),
        ("0 9 * * SUN", "stored", "jobs.yaml:8: calendars: exclude every slot"),
        ("0 0 0 1 1 ? 2020", "own", "jobs.yaml:7: cron: can never fire"),
    ] {
        let file = format!(
            "calendars: [{{name: own, weekly: sat}}]\njobs:\n  - {{name: fine, handler: h}}\n  \
             - name: job\n    handler: h\n    triggers:\n      - cron: {cron}\n        \
             calendars: {calendars}\n"
        );
        server.folder.write("jobs.yaml", &file);
        assert_has(&server.belfry("apply jobs.yaml").await.failure(2), message);
        server.belfry("calendar show own").await.failure(3);
        server.belfry("job show fine").await.failure(3);
    }
}

#[tokio::test]
async fn a_stored_trigger_that_has_run_out_of_slots_can_be_applied_again() {
    let server = Server::start().await;
    let job = job_file("true", "triggers: [{cron: 0 9 * * SAT, calendars: closed}]");
    for day in ["sun", "sat", "sat"] {
        server.apply(&format!("calendars: [{{name: closed, weekly: {day}}}]\n{job}")).await;
    }
    assert_eq!(server.status("job").await.triggers[0].next_time, None);
}

#[tokio::test]
async fn a_filter_on_an_unknown_job_is_an_error_but_a_deleted_jobs_runs_are_listed() {
    let server = Server::start().await;
    for command in ["run list", "run cancel --yes", "run retry --yes", "events"] {
        assert_has(&server.belfry(&format!("{command} --job typo")).await.failure(3), "typo");
    }
    server.schedule(Job::new("job", "h")).await;
    server.belfry("run list --job job").await.success();
    let id = server.run_job("job").await;
    server.client.delete_job("job").await.unwrap();
    assert_has(&server.belfry("run list --job job").await.success(), &id);
    server.belfry("run list --job job --state failed").await.success();
}

#[tokio::test]
async fn resuming_makes_up_for_a_pause_only_with_catch_up() {
    let server = Server::start().await;
    for (job, pause, resume, runs) in [
        ("a", "job pause a", "job resume a", 0),
        ("b", "job pause b", "job resume b --catch-up", 1),
        ("c", "namespace pause", "namespace resume --catch-up", 1),
    ] {
        // The trigger is added to what is already paused, so no slot can slip in before the pause.
        server.schedule(Job::new(job, "h")).await;
        server.belfry(pause).await.success();
        server.schedule(Job::new(job, "h").trigger(Trigger::every(HOUR))).await;
        let_pass(SystemTime::now() + millis(10)).await;
        server.belfry(resume).await.success();
        let is_ahead = |next: Option<Timestamp>| time(next) > SystemTime::now();
        until("the slot to be settled", async || {
            is_ahead(server.status(job).await.triggers[0].next_time)
        })
        .await;
        assert_eq!(server.runs(job).await.len(), runs, "{resume}");
    }
}

#[tokio::test]
async fn a_job_can_be_run_once_on_a_chosen_worker() {
    let server = Server::start().await;
    server.schedule(Job::new("job", "h")).await;
    let _other = server.raw_worker(1).await;
    server.belfry("job run job --label host=b").await.success();
    let labels = [("host".into(), "b".into())].into();
    let chosen = RawWorker::join(&server.address, Hello { labels, ..hello(1) }).await;
    assert_eq!(chosen.complete_next().await.job, "job");
}
