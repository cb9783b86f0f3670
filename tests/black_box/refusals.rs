//! A refused call has the right code, names its field, and changes nothing.

use std::{fmt::Debug, time::SystemTime};

use belfry_client::{
    Calendar, Error, Queue, Retry, RunRef, Unit, Weekday,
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

#[track_caller]
fn assert_code(reply: Result<impl Debug, Status>, code: Code) {
    let status = reply.unwrap_err();
    assert_eq!(status.code(), code, "{status}");
}

#[tokio::test]
async fn a_bad_definition_leaves_the_stored_one() {
    let server = Server::start().await;
    let job = || Job::new("job", "h");
    let stored = (server.schedule(job()).await, server.history().await);
    let (now, hourly) = (SystemTime::now(), || Trigger::every(HOUR));
    let (steps, window) = (Trigger::calendar_interval, || Trigger::daily_window(HOUR));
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
        (job().trigger(hourly().start_time(now).start_delay(HOUR)), "triggers[0].start_delay"),
        (job().trigger(hourly().count(0)), "triggers[0].count"),
        (job().trigger(Trigger::cron("@daily").count(100_001)), "triggers[0].count"),
        (job().trigger(hourly().calendar("absent")), "triggers[0].calendars[0]"),
        (job().trigger(hourly().binary(vec![0; MIB + 1])), "triggers[0].payload"),
        (job().trigger(hourly().misfire_threshold(millis(99))), "triggers[0].misfire_threshold"),
        (job().trigger(steps(0, Unit::Day)), "triggers[0].calendar_interval.every"),
        (job().trigger(steps(1, Unit::Unspecified)), "triggers[0].calendar_interval.unit"),
        (job().trigger(Trigger::daily_window(millis(1500))), "triggers[0].daily_window.every"),
        (job().trigger(window().between("25:00", "")), "triggers[0].daily_window.from"),
        (job().trigger(window().between("10:00", "09:00")), "triggers[0].daily_window.to"),
        (job().trigger(window().days([Weekday::Unspecified])), "triggers[0].daily_window.days[0]"),
        (job().retry(Retry::attempts(0)), "retry.max_attempts"),
        (job().retry(Retry::attempts(2).multiplier(f64::NAN)), "retry.multiplier"),
        (job().retry(Retry::attempts(2).initial_delay(HOUR).max_delay(secs(1))), "retry.max_delay"),
        (job().shards(0), "shards"),
        (job().shards(1001), "shards"),
        (job().shards(2).broadcast(), "broadcast"),
        (job().on_success("job"), "on_success"),
        (job().on_failure(""), "on_failure[0]"),
        (job().concurrency("", 1), "concurrency.key"),
        (job().concurrency("key", 0), "concurrency.limit"),
        ((0..33).fold(job(), |job, n| job.worker_label(n.to_string(), "x")), "worker_labels"),
        (Job::from(proto::Job { routing: 99, ..job().into() }), "routing"),
        (job().pause_after_failures(0), "pause_after_failures"),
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
        (vec![good(), good().unique_key("x".repeat(256))], "runs[1].unique_key"),
        (vec![good(), good().concurrency("key", 0)], "runs[1].concurrency.limit"),
        (vec![good(), good().retry(Retry::attempts(10_001))], "runs[1].retry.max_attempts"),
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
async fn a_bad_calendar_or_queue_is_named() {
    let server = Server::start().await;
    let (mut stub, calendar) = (server.stub().await, || Calendar::new("calendar"));
    for (calendar, field) in [
        (Calendar::new(""), "name"),
        (calendar().time_zone("Mars"), "time_zone"),
        (calendar().holidays(["2027-01-01", "2027-02-30"]), "holidays[1]"),
        (calendar().annual(["25-12"]), "annual[0]"),
        (calendar().weekly([Weekday::Unspecified]), "weekly[0]"),
        (calendar().monthly([32]), "monthly[0]"),
        (calendar().daily("22:00", "late"), "daily.to"),
        (calendar().cron("61 * * * *"), "cron"),
    ] {
        let request =
            proto::SetCalendarRequest { calendar: Some(calendar.into()), ..Default::default() };
        assert_invalid(stub.set_calendar(request).await, &format!("calendar.{field}"));
    }
    for (queue, field) in [
        (Queue::new(""), "name"),
        (Queue::new("q").concurrency(0), "concurrency"),
        (Queue::new("q").rate(0, HOUR), "rate.starts"),
        (Queue::new("q").rate(1, millis(9)), "rate.per"),
    ] {
        let request = proto::SetQueueRequest { queue: Some(queue.into()), ..Default::default() };
        assert_invalid(stub.set_queue(request).await, &format!("queue.{field}"));
    }
    assert_invalid(stub.set_calendar(proto::SetCalendarRequest::default()).await, "calendar");
    assert_invalid(stub.set_queue(proto::SetQueueRequest::default()).await, "queue");
    assert_eq!(server.history().await, []);
}

#[tokio::test]
async fn an_operators_bad_arguments_are_named() {
    let server = Server::start().await;
    let (mut stub, id) = (server.stub().await, server.enqueue().await);
    let before = server.history().await;
    let request = PauseTriggerRequest { job: "j".into(), queue: "q".into(), ..Default::default() };
    assert_invalid(stub.pause_trigger(request).await, "queue");
    let note = "x".repeat(1025);
    let request = PauseTriggerRequest { namespace: true, note, ..Default::default() };
    assert_invalid(stub.pause_trigger(request).await, "note");
    let request = GetRunRequest { id: id.clone(), unique_key: "key".into() };
    assert_invalid(stub.get_run(request).await, "unique_key");
    let request = proto::MoveRunRequest { id: id.clone(), ..Default::default() };
    assert_invalid(stub.move_run(request).await, "scheduled_time");
    let request = proto::WaitRunRequest { id: id.clone(), timeout: "-1s".parse().ok() };
    assert_invalid(stub.wait_run(request).await, "timeout");
    let request = proto::StreamRunLogRequest { id, follow: false, cursor: "nonsense".into() };
    assert_invalid(stub.stream_run_log(request).await, "cursor");
    assert_invalid(stub.retry_run(proto::RetryRunRequest::default()).await, "id");
    assert_invalid(stub.release_run(proto::ReleaseRunRequest::default()).await, "id");
    assert_invalid(stub.explain_job(proto::ExplainJobRequest::default()).await, "name");
    let drain = proto::DrainWorkerRequest::default();
    assert_invalid(server.workers_stub().await.drain_worker(drain).await, "id");

    let (now, any) = (SystemTime::now(), proto::RunFilter::default);
    let (since, until) = (Some(now.into()), Some((now - HOUR).into()));
    for (filter, field) in [
        (None, "filter"),
        (Some(any()), "filter"),
        (Some(proto::RunFilter { state: State::Succeeded.into(), ..any() }), "filter.state"),
        (Some(proto::RunFilter { since, until, ..any() }), "filter.until"),
    ] {
        let request = proto::CancelRunsRequest { filter: filter.clone(), ..Default::default() };
        assert_invalid(stub.cancel_runs(request).await, field);
        let request = proto::RetryRunsRequest { filter, ..Default::default() };
        assert_invalid(stub.retry_runs(request).await, field);
    }
    assert_eq!(server.history().await, before);
}

#[tokio::test]
async fn a_backfill_that_cannot_be_made_whole_makes_nothing() {
    let server = Server::start().await;
    let (mut stub, now) = (server.stub().await, SystemTime::now());
    let trigger = Trigger::cron("* * * * *").start_paused();
    server.schedule(Job::new("job", "h").trigger(trigger).max_waiting(10)).await;
    server.schedule(Job::new("manual", "h")).await;
    let range = |job: &str, start: SystemTime, end: SystemTime| proto::BackfillRequest {
        job: job.into(),
        start_time: Some(start.into()),
        end_time: Some(end.into()),
        ..Default::default()
    };
    assert_invalid(stub.backfill(proto::BackfillRequest::default()).await, "start_time");
    assert_invalid(stub.backfill(range("job", now, now - HOUR)).await, "end_time");
    assert_invalid(stub.backfill(range("job", now, now + HOUR)).await, "end_time");
    assert_invalid(stub.backfill(range("job", now - 200 * HOUR, now)).await, "end_time");
    assert_invalid(stub.backfill(range("manual", now - HOUR, now)).await, "job");
    assert_code(stub.backfill(range("nope", now - HOUR, now)).await, Code::NotFound);
    assert_code(stub.backfill(range("job", now - HOUR, now)).await, Code::ResourceExhausted);
    assert_eq!(server.runs("").await, []);
}

#[tokio::test]
async fn a_run_in_the_wrong_state_is_left_as_it_is() {
    let server = Server::start().await;
    let (client, worker) = (&server.client, server.raw_worker(1).await);
    server.schedule(Job::new("job", "absent")).await;
    server.schedule(Job::new("gone", "absent")).await;
    let (of_job, orphan) = (server.run_job("job").await, server.run_job("gone").await);
    client.delete_job("gone").await.unwrap();
    let unique = || NewRun::new("absent").unique_key("key");
    let displaced = server.submit(unique()).await;
    client.cancel_run(&displaced).await.unwrap();
    server.submit(unique()).await;
    let (succeeded, running) = (server.enqueue().await, server.enqueue().await);
    worker.complete_next().await;
    worker.firing().await;

    let (now, before) = (SystemTime::now(), server.history().await);
    for refusal in [
        client.retry_run(&succeeded).await,
        client.retry_run(&running).await,
        client.retry_run(&orphan).await,
        client.retry_run(&displaced).await,
        client.release_run(&running, true).await,
        client.release_run(&succeeded, true).await,
        client.move_run(&running, now).await,
        client.move_run(&succeeded, now).await,
        client.move_run(&of_job, now).await,
    ] {
        assert!(matches!(refusal, Err(Error::FailedPrecondition(_))), "{refusal:?}");
    }
    assert_eq!(server.history().await, before);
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
        client.get_run(RunRef::unique_key("nope")).await.err(),
        client.move_run(RunRef::unique_key("nope"), SystemTime::now()).await.err(),
        client.retry_run(&foreign_run).await.err(),
        client.release_run(&foreign_run, false).await.err(),
        client.wait_run(&foreign_run, None).await.err(),
        client.run_log(&foreign_run, true).try_next().await.err(),
        client.explain_job("nope").await.err(),
        client.get_calendar("nope").await.err(),
        client.delete_calendar("nope").await.err(),
        client.drain_worker("nope", false).await.err(),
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
