//! A refused call has the right code, names its field, and changes nothing.

use std::{fmt::Debug, time::SystemTime};

use belfry_client::{
    Error,
    proto::{
        EnqueueRequest, GetJobRequest, GetRunRequest, ListJobsRequest, ListRunsRequest,
        PauseTriggerRequest, PreviewTriggerRequest, ResumeTriggerRequest, RunJobRequest,
        ScheduleJobRequest, StreamEventsRequest, stream_events_request::Start,
    },
};
use tonic::Status;
use tonic_types::StatusExt;

use crate::harness::*;

#[track_caller]
fn assert_invalid(reply: Result<impl Debug, Status>, field: &str) {
    let status = reply.expect_err(field);
    assert_eq!(status.code(), Code::InvalidArgument, "{status}");
    assert_has(status.message(), field);
    assert_eq!(status.get_details_bad_request().unwrap().field_violations[0].field, field);
}

#[tokio::test]
async fn a_bad_definition_leaves_the_stored_one() {
    let server = Server::start().await;
    let job = || Job::new("job", "h");
    let stored = (server.schedule(job()).await, server.history().await);
    let (now, hourly) = (SystemTime::now(), || Trigger::every(HOUR));
    let mut stub = server.stub().await;
    for (job, field) in [
        (Job::new("", "h"), "name"),
        (Job::new("a\nb", "h"), "name"),
        (Job::new("x".repeat(256), "h"), "name"),
        (Job::new("job", ""), "handler"),
        (job().binary(vec![0; MIB + 1]), "payload"),
        (job().timeout(millis(0)), "timeout"),
        (job().max_waiting(0), "max_waiting"),
        (Job::from(proto::Job { overlap: 99, ..job().into() }), "overlap"),
        (job().trigger(proto::Trigger::default()), "triggers[0]"),
        (job().trigger(Trigger::cron("61 * * * *")), "triggers[0].cron.expression"),
        (job().trigger(Trigger::cron("0 0 0 30 2 ?")), "triggers[0].cron.expression"),
        (job().trigger(Trigger::cron("0 0 0 1 1 ? 2020")), "triggers[0].cron.expression"),
        (job().trigger(Trigger::cron("0 30 17 ? * 2#3")), "triggers[0].cron.dialect"),
        (job().trigger(Trigger::cron("@daily").time_zone("Mars")), "triggers[0].cron.time_zone"),
        (job().trigger(Trigger::every(millis(9))), "triggers[0].interval.every"),
        (job().trigger(hourly().start_time(now).end_time(now)), "triggers[0].end_time"),
        (job().trigger(hourly().name("a")).trigger(hourly()), "triggers[1].name"),
        (job().trigger(hourly().name("a")).trigger(hourly().name("a")), "triggers[1].name"),
    ] {
        assert_invalid(
            stub.schedule_job(ScheduleJobRequest::from(job)).await,
            &format!("job.{field}"),
        );
    }
    assert_invalid(stub.schedule_job(ScheduleJobRequest::default()).await, "job");
    let stale = server.client.schedule(Job::new("job", "other").expected_revision(0)).await;
    assert!(matches!(stale, Err(Error::Conflict(_))), "{stale:?}");
    assert_eq!((server.status("job").await, server.history().await), stored);
}

#[tokio::test]
async fn enqueue_takes_all_of_its_runs_or_none() {
    let server = Server::start().await;
    let (mut stub, good) = (server.stub().await, || NewRun::new("h"));
    for (runs, field) in [
        (vec![], "runs"),
        (vec![good(); 10_001], "runs"),
        (vec![good(), NewRun::new("")], "runs[1].handler"),
        (vec![good(), good().queue(" q")], "runs[1].queue"),
        (vec![good(), good().text("x".repeat(MIB + 1))], "runs[1].payload"),
    ] {
        let runs = runs.into_iter().map(Into::into).collect();
        assert_invalid(stub.enqueue(EnqueueRequest { runs, request_id: "a".into() }).await, field);
    }
    assert_eq!(server.history().await, []);
    // A refusal has not used the request id up.
    let id = server.client.enqueue_with_id("a", good()).await.unwrap();
    assert_eq!(server.run(&id).await.handler, "h");
}

#[tokio::test]
async fn bad_arguments_are_named() {
    let server = Server::start().await;
    let mut stub = server.stub().await;
    assert_invalid(stub.pause_trigger(PauseTriggerRequest::default()).await, "job");
    assert_invalid(stub.resume_trigger(ResumeTriggerRequest::default()).await, "job");
    assert_invalid(stub.preview_trigger(PreviewTriggerRequest::default()).await, "trigger");
    assert_invalid(stub.get_job(GetJobRequest::default()).await, "name");
    assert_invalid(stub.run_job(RunJobRequest::default()).await, "name");
    assert_invalid(stub.get_run(GetRunRequest::default()).await, "id");
    let request = ListJobsRequest { page_size: -1, ..Default::default() };
    assert_invalid(stub.list_jobs(request).await, "page_size");
    let request = ListRunsRequest { page_token: "nonsense".into(), ..Default::default() };
    assert_invalid(stub.list_runs(request).await, "page_token");
    let start = Some(Start::Cursor("nonsense".into()));
    let request = StreamEventsRequest { start, ..Default::default() };
    assert_invalid(stub.stream_events(request).await, "cursor");
    let request = StreamEventsRequest { types: vec![0], ..Default::default() };
    assert_invalid(stub.stream_events(request).await, "types");
}

#[tokio::test]
async fn unknown_names_are_not_found() {
    let (server, other) = (Server::start().await, Server::start().await);
    server.schedule(Job::new("job", "h")).await;
    let (_, foreign_run) = (server.enqueue().await, other.enqueue().await);
    let (client, before) = (&server.client, server.history().await);
    for refusal in [
        client.get_job("nope").await.err(),
        client.run_job("nope").await.err(),
        client.delete_job("nope").await.err(),
        client.pause(Target::job("nope")).await.err(),
        client.pause(Target::group("nope")).await.err(),
        client.resume(Target::trigger("job", "nope")).await.err(),
        client.get_run("nope").await.err(),
        client.cancel_run(foreign_run).await.err(),
        client.clone().with_namespace("nope").run_job("job").await.err(),
    ] {
        assert!(matches!(refusal, Some(Error::NotFound(_))), "{refusal:?}");
    }
    assert_eq!(server.history().await, before);
    client.clone().with_namespace("default").get_job("job").await.unwrap();
}

#[tokio::test]
async fn a_job_with_its_most_runs_waiting_is_full() {
    let server = Server::start().await;
    server.schedule(Job::new("job", "h").max_waiting(1)).await;
    server.run_job("job").await;
    let request = RunJobRequest { name: "job".into(), ..Default::default() };
    let status = server.stub().await.run_job(request).await.unwrap_err();
    assert_eq!(status.code(), Code::ResourceExhausted);
    assert_eq!(server.runs("job").await.len(), 1);
}

#[tokio::test]
async fn past_the_memory_budget_new_work_is_refused_until_some_finishes() {
    let arguments = ["serve", "--memory-budget", "16KiB"];
    let server = Server::launch(Folder::new(), &arguments, &[]).await;
    let mut accepted = 0;
    while server.stub().await.enqueue(one_run()).await.is_ok() {
        accepted += 1;
        assert!(accepted < 1000);
    }
    assert_eq!(
        server.stub().await.enqueue(one_run()).await.unwrap_err().code(),
        Code::ResourceExhausted
    );
    assert_eq!(server.runs("").await.len(), accepted);
    let worker = server.raw_worker(1).await;
    for _ in 0..accepted {
        worker.complete_next().await;
    }
    server.enqueue().await;
}

fn one_run() -> EnqueueRequest {
    EnqueueRequest { runs: vec![NewRun::new("h").into()], ..Default::default() }
}
