//! The calls that are timed, in order. Each is given the number of times that it has been made.

use std::time::SystemTime;

use belfry_client::{
    Calendar, Error, NewRun, Queue, Target, Trigger, TryStreamExt, Weekday,
    proto::{self, run::State, stream_events_request::Start},
};
use futures_util::future::BoxFuture;

use super::contents::{Contents, QUEUES};
use crate::bench::{
    conditions::{HANDLER, job_name},
    crew::YIELDER,
    cron::yearly,
    rig::{DAY, Rig, SECOND},
};

type Call<'a> = Box<dyn Fn(u32) -> BoxFuture<'a, Result<(), Error>> + Send + Sync + 'a>;
type Calls<'a> = Vec<(&'static str, Call<'a>)>;

fn call<'a, T, F>(
    name: &'static str,
    make: impl Fn(u32) -> F + Send + Sync + 'a,
) -> (&'static str, Call<'a>)
where
    F: Future<Output = Result<T, Error>> + Send + 'a,
{
    let call = move |number| -> BoxFuture<_> {
        let made = make(number);
        Box::pin(async { made.await.map(drop) })
    };
    (name, Box::new(call))
}

/// The first item of a list or a stream, which takes one page.
async fn first<T>(
    mut items: impl TryStreamExt<Ok = T, Error = Error> + Unpin,
) -> Result<Option<T>, Error> {
    items.try_next().await
}

pub fn all<'a>(rig: &'a Rig, contents: &'a Contents) -> Calls<'a> {
    let groups = [pages_of_runs, reads, changes_to_runs, changes_to_jobs, settings];
    groups.into_iter().flat_map(|group| group(rig, contents)).collect()
}

fn pages_of_runs<'a>(Rig { client, .. }: &'a Rig, contents: &'a Contents) -> Calls<'a> {
    let any = proto::ListRunsRequest::default;
    let in_state = |state: State| proto::ListRunsRequest { state: state.into(), ..any() };
    let on_queue = || proto::ListRunsRequest { queue: QUEUES[0].into(), ..any() };
    let midway = contents.midway;
    let (since, until) = (Some((midway - SECOND).into()), Some(midway.into()));
    let filters = [
        ("ListRuns", any()),
        (
            "ListRuns: a deep page",
            proto::ListRunsRequest { page_token: contents.failed[50].clone(), ..any() },
        ),
        ("ListRuns: succeeded", in_state(State::Succeeded)),
        ("ListRuns: failed", in_state(State::Failed)),
        ("ListRuns: running", in_state(State::Running)),
        ("ListRuns: cancelled", in_state(State::Cancelled)),
        ("ListRuns: a queue", on_queue()),
        ("ListRuns: a handler", proto::ListRunsRequest { handler: YIELDER.into(), ..any() }),
        (
            "ListRuns: a queue and another's handler",
            proto::ListRunsRequest { handler: YIELDER.into(), ..on_queue() },
        ),
        ("ListRuns: a quiet job", proto::ListRunsRequest { job: job_name(0), ..any() }),
        ("ListRuns: a past second", proto::ListRunsRequest { since, until, ..any() }),
    ];
    let page = |(name, filter): (_, proto::ListRunsRequest)| {
        call(name, move |_| first(client.list_runs(filter.clone())))
    };
    filters.into_iter().map(page).collect()
}

fn reads<'a>(Rig { client, .. }: &'a Rig, contents: &'a Contents) -> Calls<'a> {
    let failed = |number: u32| &contents.failed[number as usize];
    let jobs = |filter: proto::ListJobsRequest| move |_| first(client.list_jobs(filter.clone()));
    let events = |filter: proto::StreamEventsRequest| move |_| first(client.events(filter.clone()));
    let from_start =
        proto::StreamEventsRequest { start: Some(Start::FromStart(true)), ..Default::default() };
    let since = Some(contents.midway.into());
    vec![
        call("GetRun: finished", move |number| client.get_run(failed(number))),
        call("GetRun: waiting", |number| client.get_run(&contents.waiting[number as usize])),
        call("WaitRun: finished", move |number| client.wait_run(failed(number), None)),
        call("StreamRunLog", move |number| first(client.run_log(failed(number), false))),
        call("StreamEvents: from the start", events(from_start)),
        call(
            "StreamEvents: since a time",
            events(proto::StreamEventsRequest { since, ..Default::default() }),
        ),
        call("GetJob", |number| client.get_job(job_name(number))),
        call("ExplainJob", |_| client.explain_job(job_name(0))),
        call("ListJobs", jobs(Default::default())),
        call(
            "ListJobs: failing",
            jobs(proto::ListJobsRequest { failing: true, ..Default::default() }),
        ),
        call(
            "ListJobs: paused",
            jobs(proto::ListJobsRequest { paused: true, ..Default::default() }),
        ),
        call("ListJobs: late", jobs(proto::ListJobsRequest { late: true, ..Default::default() })),
        call("ListQueues", |_| first(client.list_queues())),
        call("ListWorkers", |_| first(client.list_workers())),
        call("ListCalendars", |_| first(client.list_calendars())),
        call("ListNamespaces", |_| client.list_namespaces()),
        call("PreviewTrigger", |_| client.preview(Trigger::cron("0 9 * * MON"), None, 10)),
    ]
}

fn changes_to_runs<'a>(Rig { client, .. }: &'a Rig, contents: &'a Contents) -> Calls<'a> {
    let waiting = |number: u32| &contents.waiting[number as usize];
    let in_state = |state: State| proto::RunFilter { state: state.into(), ..Default::default() };
    vec![
        call("CancelRuns: count the waiting", move |_| {
            client.cancel_runs(in_state(State::Waiting), true)
        }),
        call("RetryRuns: count the failed", move |_| {
            client.retry_runs(in_state(State::Failed), true)
        }),
        call("Enqueue", |_| client.enqueue(NewRun::new(HANDLER).delay(DAY))),
        call("MoveRun", move |number| client.move_run(waiting(number), SystemTime::now() + DAY)),
        call("CancelRun", move |number| client.cancel_run(waiting(number))),
        call("RetryRun", |number| client.retry_run(&contents.failed[number as usize])),
    ]
}

fn changes_to_jobs<'a>(rig: &'a Rig, contents: &'a Contents) -> Calls<'a> {
    let (client, now) = (&rig.client, SystemTime::now());
    let new_job = move |number| yearly(rig, contents.jobs + number, now - DAY);
    let backfill = move |number| proto::BackfillRequest {
        job: job_name(contents.jobs + number),
        start_time: Some((now - 1000 * DAY).into()),
        end_time: Some(now.into()),
        ..Default::default()
    };
    vec![
        call("ScheduleJob: new", move |number| client.schedule(new_job(number))),
        call("ScheduleJob: unchanged", move |number| client.schedule(new_job(number))),
        call("RunJob", |number| client.run_job(job_name(number))),
        call("Backfill", move |number| client.backfill(backfill(number))),
        call("PauseTrigger: a job", |number| client.pause(Target::job(job_name(number)))),
        call("ResumeTrigger: a job", |number| client.resume(Target::job(job_name(number)))),
        call("PauseTrigger and ResumeTrigger: the namespace", move |_| async move {
            client.pause(Target::namespace()).await?;
            client.resume(Target::namespace()).await
        }),
        call("ReplanTriggers", |_| client.replan_triggers(false)),
        call("DeleteJob", |number| client.delete_job(job_name(number))),
    ]
}

fn settings<'a>(Rig { client, .. }: &'a Rig, _: &'a Contents) -> Calls<'a> {
    let name = |number| format!("c{number}");
    let weekend = move |number| Calendar::new(name(number)).weekly([Weekday::Sat, Weekday::Sun]);
    vec![
        call("SetQueue", |number| client.set_queue(Queue::new(QUEUES[0]).concurrency(number + 1))),
        call("SetCalendar", move |number| client.set_calendar(weekend(number))),
        call("GetCalendar", move |number| client.get_calendar(name(number))),
        call("DeleteCalendar", move |number| client.delete_calendar(name(number))),
        call("CreateNamespace and DeleteNamespace", move |number| async move {
            client.create_namespace(name(number)).await?;
            client.delete_namespace(name(number)).await
        }),
        call("Backup", move |_| async move {
            client.backup().await?.try_for_each(async |_| Ok(())).await
        }),
    ]
}
