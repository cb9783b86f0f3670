use std::time::{Duration, UNIX_EPOCH};

use belfry_client::{
    Calendar, Client, Dialect, Error, Job, Misfire, NewRun, OnLost, Overlap, Payload, Queue, Retry,
    Routing, RunJob, Target, Trigger, TryStreamExt, Unit, Weekday, limits, proto,
};
use tokio::{io::AsyncReadExt, net::TcpListener};
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::{
    runs::run_in,
    server::{Server, soon},
};

const EMPTY: Result<(), Status> = Ok(());

fn refuse(status: Status) -> Result<(), Status> {
    Err(status)
}

#[tokio::test]
async fn a_retry_repeats_the_request_id_and_the_next_call_does_not() {
    let mut server = Server::start();
    let client = server.client.clone();
    let ids = || Ok(proto::EnqueueResponse { ids: vec!["r1".into()], duplicates: vec![] });
    let calls = async {
        assert_eq!(client.enqueue(NewRun::new("h")).await.unwrap(), "r1");
        client.enqueue(NewRun::new("h")).await.unwrap();
        client.enqueue_with_id("mine", NewRun::new("h")).await.unwrap();
    };
    let script = async {
        let first: proto::EnqueueRequest = server.answer(refuse(Status::unavailable(""))).await;
        assert!(!first.request_id.is_empty());
        assert_eq!(first, server.answer(ids()).await);
        assert_ne!(first, server.answer(ids()).await);
        assert_eq!(server.answer::<proto::EnqueueRequest>(ids()).await.request_id, "mine");
    };
    tokio::join!(calls, script);
}

#[tokio::test]
async fn a_full_server_does_not_settle_a_try_that_is_in_doubt() {
    let mut server = Server::start();
    let client = server.client.clone();
    let script = async {
        for status in [Status::unavailable(""), Status::resource_exhausted("the disk is full")] {
            server.answer::<proto::EnqueueRequest>(refuse(status)).await;
        }
    };
    let (outcome, ()) = tokio::join!(client.enqueue(NewRun::new("h")), script);
    assert!(matches!(outcome, Err(Error::Unavailable(why)) if why.contains("the disk is full")));
}

#[tokio::test]
async fn a_shed_call_is_tried_again_and_one_that_finds_no_room_is_not() {
    let mut server = Server::start();
    let shed = || {
        let details = ErrorDetails::with_error_info("OVERLOADED", "belfry", []);
        refuse(Status::with_error_details(Code::ResourceExhausted, "busy", details))
    };
    let client = server.client.clone();
    let script = async {
        let first: proto::DeleteJobRequest = server.answer(shed()).await;
        assert_eq!(first, server.answer(refuse(Status::resource_exhausted("full"))).await);
    };
    let (outcome, ()) = tokio::join!(client.delete_job("j"), script);
    assert!(matches!(outcome, Err(Error::Full(_))), "{outcome:?}");

    let once = client.with_retry_for(Duration::ZERO);
    let answer = server.answer::<proto::DeleteJobRequest>(shed());
    let (outcome, _) = tokio::join!(once.delete_job("j"), answer);
    assert!(matches!(outcome, Err(Error::Overloaded(_))), "{outcome:?}");
}

#[tokio::test]
async fn every_call_that_changes_things_carries_a_request_id() {
    let mut server = Server::start();
    let client = server.client.clone();
    /// Makes the call, checks its request id and returns its request.
    macro_rules! sent {
        ($call:expr, $request:ident) => {
            sent!($call, $request, EMPTY)
        };
        ($call:expr, $request:ident, $reply:expr) => {{
            let (outcome, request) = tokio::join!($call, server.answer::<proto::$request>($reply));
            outcome.unwrap();
            assert!(!request.request_id.is_empty(), "{request:?}");
            request
        }};
    }
    let run = || run_in(proto::run::State::Waiting);
    sent!(client.schedule(proto::Job::default()), ScheduleJobRequest);
    sent!(client.delete_job("j"), DeleteJobRequest);
    sent!(client.backfill(proto::BackfillRequest::default()), BackfillRequest);
    sent!(client.set_calendar(Calendar::new("c")), SetCalendarRequest);
    sent!(client.delete_calendar("c"), DeleteCalendarRequest);
    sent!(client.set_queue(Queue::new("q")), SetQueueRequest);
    sent!(client.cancel_run("r"), CancelRunRequest, run());
    sent!(client.retry_run("r"), RetryRunRequest, run());
    sent!(client.move_run("r", UNIX_EPOCH), MoveRunRequest, run());
    assert!(sent!(client.release_run("r", true), ReleaseRunRequest, run()).run_again);
    assert!(
        sent!(client.cancel_runs(proto::RunFilter::default(), true), CancelRunsRequest).dry_run
    );
    assert!(sent!(client.retry_runs(proto::RunFilter::default(), true), RetryRunsRequest).dry_run);
    let worker = Ok(proto::DrainWorkerResponse { worker: Some(Default::default()) });
    assert!(sent!(client.drain_worker("w", true), DrainWorkerRequest, worker).undo);
    let request = sent!(client.run_job(RunJob::new("j").text("p")), RunJobRequest, run());
    assert_eq!((&*request.name, request.payload), ("j", Some(Payload::text("p"))));
    let pause = sent!(client.pause(Target::trigger("j", "t").note("n")), PauseTriggerRequest);
    assert_eq!([pause.job, pause.trigger, pause.note], ["j", "t", "n"]);
    assert_eq!(sent!(client.resume(Target::group("g")), ResumeTriggerRequest).group, "g");
    assert_eq!(sent!(client.resume(Target::queue("q")), ResumeTriggerRequest).queue, "q");
    assert!(sent!(client.resume(Target::namespace()), ResumeTriggerRequest).namespace);
}

#[tokio::test]
async fn a_connection_cut_in_mid_call_is_tried_again() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = Client::new(listener.local_addr().unwrap().to_string()).unwrap();
    let cut_three = async {
        for _ in 0..3 {
            listener.accept().await.unwrap().0.read_u8().await.unwrap();
        }
    };
    tokio::select! {
        outcome = client.get_job("j") => panic!("it gave up: {outcome:?}"),
        () = soon(cut_three) => {}
    }
}

#[tokio::test]
async fn retries_end_with_an_error_that_names_the_server() {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    let client = Client::new(&address).unwrap().with_retry_for(Duration::from_millis(50));
    let called = soon(client.get_job("j")).await.unwrap_err();
    for error in [called, Client::connect(&address).await.unwrap_err()] {
        assert!(error.is_unavailable() && error.to_string().contains(&address), "{error:?}");
    }
}

#[tokio::test]
async fn statuses_become_typed_errors_and_are_not_retried() {
    let mut server = Server::start();
    let client = server.client.clone();
    let mut error = async |status| {
        let answer = server.answer::<proto::GetJobRequest>(refuse(status));
        tokio::join!(soon(client.get_job("j")), answer).0.unwrap_err()
    };
    let detail = ErrorDetails::with_bad_request_violation("job.name", "is empty");
    let invalid = Status::with_error_details(Code::InvalidArgument, "job.name: is empty", detail);
    let invalid = error(invalid).await;
    assert_eq!(invalid.to_string(), "job.name: is empty");
    assert!(matches!(invalid, Error::InvalidArgument { field, .. } if field == "job.name"));
    assert_eq!(error(Status::invalid_argument("bare")).await.to_string(), "bare");
    assert!(matches!(error(Status::not_found("")).await, Error::NotFound(_)));
    assert!(matches!(error(Status::resource_exhausted("")).await, Error::Full(_)));
    assert!(matches!(error(Status::aborted("")).await, Error::Conflict(_)));
    assert!(matches!(error(Status::failed_precondition("")).await, Error::FailedPrecondition(_)));
}

#[tokio::test]
async fn bad_input_is_refused_by_name_before_anything_is_sent() {
    let field = |error| match error {
        Error::InvalidArgument { field, .. } => field,
        other => panic!("{other:?}"),
    };
    for url in ["", "http://", "ftp://localhost:1", "localhost:1/x", "localhost:99999", "a b"] {
        assert_eq!(field(Client::new(url).unwrap_err()), "server", "{url}");
    }
    for url in ["localhost:7470", "http://127.0.0.1:7470/", "[::1]:7470", "https://localhost"] {
        Client::new(url).unwrap();
    }
    let client = Server::start().client;
    assert_eq!(field(client.pause(Target::trigger("j", "")).await.unwrap_err()), "trigger");
    let large = NewRun::new("h").binary(vec![0; limits::MAX_PAYLOAD_BYTES]);
    assert_eq!(field(client.enqueue_all(vec![large; 33]).await.unwrap_err()), "request");
    let misnamed = client.with_namespace("a\nb");
    assert_eq!(field(misnamed.get_job("j").await.unwrap_err()), "namespace");
}

#[tokio::test]
async fn a_list_follows_its_pages_and_keeps_its_filter() {
    let mut server = Server::start();
    let request = proto::ListRunsRequest { job: "j".into(), ..Default::default() };
    let runs = server.client.list_runs(request).map_ok(|run| run.id).try_collect::<Vec<_>>();
    let script = async {
        for (token, ids, next) in [("", &["a", "b"][..], "1"), ("1", &[], "2"), ("2", &["c"], "")] {
            let run = |id: &&str| proto::Run { id: id.to_string(), ..Default::default() };
            let runs = ids.iter().map(run).collect();
            let page = proto::ListRunsResponse { runs, next_page_token: next.into() };
            let request: proto::ListRunsRequest = server.answer(Ok(page)).await;
            assert_eq!([request.job, request.page_token], ["j", token]);
        }
    };
    assert_eq!(tokio::join!(runs, script).0.unwrap(), ["a", "b", "c"]);
}

#[test]
fn builders_set_what_they_are_given_and_no_defaults() {
    let bare = proto::Job { name: "j".into(), handler: "h".into(), ..Default::default() };
    assert_eq!(proto::Job::from(Job::new("j", "h")), bare);

    let cron = Trigger::cron("0 0 * * * ?").name("t").time_zone("UTC").dialect(Dialect::Quartz);
    let job = Job::new("j", "h").json(&[1]).unwrap().trigger(cron.end_time(UNIX_EPOCH));
    let job = job.overlap(Overlap::Allow).on_lost(OnLost::Fail).timeout(Duration::MAX);
    let cron = proto::Cron {
        expression: "0 0 * * * ?".into(),
        time_zone: "UTC".into(),
        dialect: Dialect::Quartz.into(),
    };
    let expected = proto::Job {
        payload: Some(Payload::text("[1]")),
        overlap: Overlap::Allow.into(),
        on_lost: OnLost::Fail.into(),
        timeout: Some(belfry_proto::Duration { seconds: i64::MAX, nanos: 0 }),
        triggers: vec![proto::Trigger {
            name: "t".into(),
            schedule: Some(proto::trigger::Schedule::Cron(cron)),
            end_time: Some(Default::default()),
            ..Default::default()
        }],
        ..bare
    };
    let request = proto::ScheduleJobRequest::from(job.expected_revision(0).request_id("id"));
    assert_eq!(request.job, Some(expected));
    assert_eq!((request.expected_revision, &*request.request_id), (Some(0), "id"));
}

#[test]
fn builders_reach_the_fields_of_policies_triggers_and_calendars() {
    let seconds = |seconds| Some(belfry_proto::Duration { seconds, nanos: 0 });
    let [one, two] = [1, 2].map(Duration::from_secs);
    let retry = Retry::attempts(3).initial_delay(one).max_delay(two).multiplier(4.0);
    let job = Job::new("j", "h").retry(retry).concurrency("k", 2).worker_label("os", "linux");
    let job = job.priority(-1).routing(Routing::Sticky).shards(5).broadcast();
    let expected = proto::Job {
        retry: Some(proto::Retry {
            max_attempts: 3,
            initial_delay: seconds(1),
            max_delay: seconds(2),
            multiplier: Some(4.0),
        }),
        concurrency: Some(proto::Concurrency { key: "k".into(), limit: Some(2) }),
        worker_labels: [("os".into(), "linux".into())].into(),
        priority: -1,
        routing: Routing::Sticky.into(),
        shards: Some(5),
        broadcast: true,
        on_success: vec!["yes".into()],
        on_failure: vec!["no".into()],
        pause_after_failures: Some(6),
        ..Job::new("j", "h").into()
    };
    let job = job.on_success("yes").on_failure("no").pause_after_failures(6);
    assert_eq!(proto::Job::from(job), expected);

    let monthly = Trigger::calendar_interval(2, Unit::Month).time_zone("CET").skip_missing_time();
    let monthly = monthly.count(3).jitter(one).calendar("c").text("p").misfire(Misfire::Skip);
    let step = proto::CalendarInterval {
        every: 2,
        unit: Unit::Month.into(),
        time_zone: "CET".into(),
        skip_missing_time: true,
    };
    let expected = proto::Trigger {
        schedule: Some(proto::trigger::Schedule::CalendarInterval(step)),
        count: Some(3),
        jitter: seconds(1),
        calendars: vec!["c".into()],
        payload: Some(Payload::text("p")),
        misfire: Misfire::Skip.into(),
        misfire_threshold: seconds(2),
        ..Default::default()
    };
    assert_eq!(proto::Trigger::from(monthly.misfire_threshold(two)), expected);

    let calendar = Calendar::new("c").annual(["12-25"]).monthly([31]).weekly([Weekday::Sun]);
    let expected = proto::Calendar {
        annual: vec!["12-25".into()],
        monthly: vec![31],
        weekly: vec![7],
        daily: Some(proto::DailyRange { from: "09:00".into(), to: "17:00".into(), invert: true }),
        ..Calendar::new("c").into()
    };
    assert_eq!(proto::Calendar::from(calendar.daily_outside("09:00", "17:00")), expected);
}
