//! The scheduling model, declared in a job file and run as commands.

use belfry_client::proto::{attempt::Outcome, log_source::Kind as Source};

use crate::harness::*;

const PIPELINE: &str = r#"
group: etl
queues:
  - {name: heavy, concurrency: 2, rate: 100/s}
jobs:
  - name: extract
    command: |
      test -e slept || { touch slept; echo '{"snooze": "50ms"}' > "$BELFRY_RESULT"; exit; }
      echo "try $BELFRY_ATTEMPT"
      test "$BELFRY_ATTEMPT" = 2 || exit 1
      echo "1/2 reading" > "$BELFRY_PROGRESS"
      echo waiting >&2
      until test -e go; do sleep 0.1; done
      echo "{\"output\": \"$BELFRY_PAYLOAD rows\"}" > "$BELFRY_RESULT"
    retry: {max_attempts: 2, initial_delay: 50ms}
    on_success: load
    triggers:
      - {calendar_interval: 1 month, count: 1, payload: "7"}
  - name: load
    command: |
      echo "$BELFRY_SHARD_INDEX/$BELFRY_SHARD_COUNT $BELFRY_PARENT_JOB $(cat)" >> loaded
      test "$BELFRY_SHARD_INDEX" != 1 && exit
      echo '{"no_retry": true}' > "$BELFRY_RESULT"
      echo no room >&2; exit 1
    queue: heavy
    shards: 3
    retry: 5
    concurrency: db
    worker_labels: {disk: big}
    pause_after_failures: 1
    on_failure: page
  - name: page
    command: echo "$BELFRY_PARENT_ERROR" > paged
    shards: broadcast
    on_lost: hold
"#;

/// Waits until the first job's second attempt has said all that it says before `go` appears.
async fn await_extraction(server: &Server) -> String {
    let id = eventually("a run", async || server.runs("etl/extract").await.pop()).await.id;
    until("the log", async || server.log(&id).await.len() == 3).await;
    let progress = server.await_event(Type::AttemptProgressed).await.progress.unwrap();
    assert_eq!((progress.percent, &*progress.message), (50.0, "reading"));
    id
}

async fn assert_pipeline_ends(server: &Server, extraction: &str) {
    server.folder.write("go", "");
    server.await_successes("etl/page", 1).await;
    let run = server.run(extraction).await;
    assert_eq!(outcomes(&run), [Outcome::Snoozed, Outcome::Failed, Outcome::Succeeded]);
    let log: Vec<_> = server.client.run_log(extraction, false).try_collect().await.unwrap();
    let mut log: Vec<_> = log.iter().map(|l| (&*l.text, l.attempt_number, l.source())).collect();
    log.sort();
    let (out, err) = (Source::Stdout, Source::Stderr);
    assert_eq!(log, [("try 1", 1, out), ("try 2", 2, out), ("waiting", 2, err)]);

    let mut loaded = server.folder.lines("loaded");
    loaded.sort();
    assert_eq!(loaded, [0, 1, 2].map(|index| format!("{index}/3 etl/extract 7 rows")));
    assert!(server.status("etl/load").await.paused);
    assert_has(&server.folder.lines("paged").concat(), "no room");
    assert_eq!(server.runs("").await.len(), 3);
}

#[tokio::test]
async fn a_pipeline_runs_under_up() {
    let folder = Folder::new();
    folder.write("jobs.yaml", PIPELINE);
    let mut server = Server::launch(folder, &["up", "jobs.yaml", "--label", "disk=big"], &[]).await;
    let extraction = await_extraction(&server).await;
    assert_pipeline_ends(&server, &extraction).await;
    let runs = server.runs("").await;
    server.crash_and_revive().await;
    server.await_state(&server.run_job("etl/page").await, State::Succeeded).await;
    assert_eq!(server.runs("").await[..3], runs);
    assert_eq!(server.runs("").await.len(), 4);
    assert!(server.status("etl/load").await.paused);
}

#[tokio::test]
async fn a_pipeline_runs_on_workers_through_a_crash_of_the_server() {
    let mut server = Server::start().await;
    server.apply(PIPELINE).await;
    let _light = server.spawn("worker jobs.yaml --queue default");
    let _heavy = server.spawn("worker jobs.yaml --queue heavy --label disk=big");
    let extraction = await_extraction(&server).await;
    server.crash_and_revive().await;
    assert_pipeline_ends(&server, &extraction).await;
}

const SCHEDULES: &str = r#"
time_zone: Europe/Paris
calendars:
  - {name: closed, annual: 01-01, weekly: weekends, daily: 9:00-9:45}
jobs:
  - name: job
    handler: h
    overlap: replace
    priority: 3
    routing: sticky
    triggers:
      - name: window
        daily_window: {every: 30m, from: 9:00, to: 17:00}
        calendars: closed
        start: 2099-01-01
      - {name: steps, calendar_interval: 1 day, start: 2099-01-01 12:00, calendars: closed}
      - {name: spread, cron: "0 0 0 1 1 ? 2099", jitter: 1h, misfire: fire_all}
"#;

#[tokio::test]
async fn a_files_calendar_moves_its_triggers_when_it_is_applied_again() {
    let server = Server::start().await;
    let next_times = async || {
        let triggers = server.status("job").await.triggers;
        triggers.iter().map(|trigger| time(trigger.next_time)).collect::<Vec<_>>()
    };
    server.apply(SCHEDULES).await;
    let (first, history) = (next_times().await, server.history().await);
    assert_eq!(first[..2], ["2099-01-02T09:00:00Z", "2099-01-02T11:00:00Z"].map(at));
    assert!((at("2098-12-31T23:00:00Z")..at("2099-01-01T00:00:00Z")).contains(&first[2]));
    server.apply(SCHEDULES).await;
    assert_eq!(server.history().await, history);

    server.apply(&SCHEDULES.replace("annual: 01-01", "monthly: 1-2")).await;
    let monday = [at("2099-01-05T09:00:00Z"), at("2099-01-05T11:00:00Z"), first[2]];
    assert_eq!(next_times().await, monday);
    let job = server.client.get_job("job").await.unwrap().job.unwrap();
    let policies = [job.overlap().as_str_name(), job.routing().as_str_name()];
    assert_eq!((policies, job.priority), (["REPLACE", "STICKY"], 3));
}
