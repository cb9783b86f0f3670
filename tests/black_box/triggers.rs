//! Triggers through pauses, redeploys and downtime.

use std::time::SystemTime;

use belfry_client::proto::{
    attempt_result::Outcome, schedule_job_response::Change, skipped_slots::Reason,
};

use crate::harness::*;

fn job(trigger: Trigger) -> Job {
    Job::new("job", "h").trigger(trigger)
}

#[tokio::test]
async fn resuming_goes_on_from_the_next_slot_and_catches_nothing_up() {
    let server = Server::start().await;
    server.schedule(job(Trigger::every(millis(300)))).await;
    server.await_event(Type::RunCreated).await;
    server.client.pause(Target::trigger("job", "default")).await.unwrap();
    let paused = server.await_event(Type::TriggerPaused).await;
    assert!(server.status("job").await.triggers[0].paused);

    let worker = server.raw_worker(1).await;
    let_pass(time(paused.time) + secs(1)).await;
    server.client.resume(Target::job("job")).await.unwrap();
    let resumed = server.await_event(Type::TriggerResumed).await;
    let first = worker.firing().await;
    assert!(time(first.scheduled_time) >= time(resumed.time));
    assert_eq!(server.runs("job").await[0].state(), State::Skipped);
}

#[tokio::test]
async fn a_paused_group_holds_its_jobs_but_not_a_run_on_request() {
    let server = Server::start().await;
    server.schedule(Job::new("reports/first", "h")).await;
    server.client.pause(Target::group("reports")).await.unwrap();
    let later = Job::new("reports/later", "h").trigger(Trigger::fixed_delay(HOUR));
    assert!(server.schedule(later).await.triggers[0].paused);

    let worker = server.raw_worker(1).await;
    let requested = server.run_job("reports/later").await;
    assert_eq!(worker.complete_next().await.run, requested);
    server.client.resume(Target::group("reports")).await.unwrap();
    assert_eq!(worker.firing().await.trigger, "default");
}

#[tokio::test]
async fn start_paused_counts_only_at_creation() {
    let server = Server::start().await;
    let paused = || job(Trigger::every(HOUR).start_paused());
    assert!(server.schedule(paused()).await.triggers[0].paused);
    server.client.resume(Target::job("job")).await.unwrap();
    assert!(!server.schedule(paused().description("changed")).await.triggers[0].paused);
}

#[tokio::test]
async fn a_slot_missed_in_downtime_runs_once_though_the_job_is_declared_again() {
    let mut server = Server::start().await;
    let slot = SystemTime::now() + secs(3);
    let declared = || job(Trigger::every(HOUR).start_time(slot));
    let due = server.schedule(declared()).await.triggers[0].next_time;
    server.process.kill();
    let_pass(slot + secs(6)).await;
    server.revive().await;
    assert_eq!(server.client.schedule(declared()).await.unwrap().change(), Change::Unchanged);

    assert_eq!(server.raw_worker(5).await.complete_next().await.scheduled_time, due);
    assert_eq!(server.runs("job").await.len(), 1);
    assert_eq!(between(due, server.status("job").await.triggers[0].next_time), HOUR);
}

#[tokio::test]
async fn of_many_missed_slots_the_latest_runs_and_the_rest_are_recorded() {
    let mut server = Server::start().await;
    let start = SystemTime::now() + secs(5);
    let five_slots = Trigger::every(millis(100)).start_time(start).end_time(start + millis(450));
    let first = server.schedule(job(five_slots)).await.triggers[0].next_time;
    server.process.kill();
    let_pass(start + secs(6)).await;
    server.revive().await;

    let firing = server.raw_worker(5).await.complete_next().await;
    assert_eq!(between(first, firing.scheduled_time), millis(400));
    let skipped = server.await_event(Type::SlotsSkipped).await.skipped.unwrap();
    assert_eq!((skipped.reason(), skipped.count, skipped.first_time), (Reason::Misfire, 4, first));
    assert_eq!(server.runs("job").await.len(), 1);
}

#[tokio::test]
async fn declaring_again_keeps_an_intervals_phase() {
    let server = Server::start().await;
    let declared = || job(Trigger::every(secs(1))).overlap(belfry_client::Overlap::Allow);
    until("four slots", async || {
        assert_eq!(server.schedule(declared()).await.revision, 1);
        server.runs("job").await.len() >= 4
    })
    .await;
    for pair in server.runs("job").await.windows(2) {
        assert_eq!(between(pair[0].scheduled_time, pair[1].scheduled_time), secs(1));
    }
    assert_eq!(server.events_of(Type::JobScheduled).await.len(), 1);
}

#[tokio::test]
async fn changing_a_job_keeps_its_pause_its_data_and_its_last_slot() {
    let server = Server::start().await;
    let worker = server.raw_worker(1).await;
    server.schedule(job(Trigger::every(HOUR))).await;
    let firing = worker.firing().await;
    worker
        .finish(proto::AttemptResult { data: Some(Payload::text("7")), ..success(&firing) })
        .await;
    server.client.pause(Target::job("job")).await.unwrap();

    let status = server.schedule(job(Trigger::every(HOUR)).description("new")).await;
    assert_eq!((status.revision, status.paused, text(&status.data)), (2, true, "7"));
    assert_eq!(status.triggers[0].last_time, firing.scheduled_time);
}

#[tokio::test]
async fn a_job_waits_visibly_for_a_worker_that_has_its_handler() {
    let server = Server::start().await;
    let old = server.raw_worker(5).await;
    server.schedule(Job::new("job", "new").trigger(Trigger::every(HOUR))).await;
    let id = server.await_event(Type::RunCreated).await.run;
    let other = server.enqueue().await;
    assert_eq!(old.complete_next().await.run, other);
    assert_eq!(server.run(&id).await.wait_reason(), Wait::NoWorker);

    let handlers = vec!["new".into()];
    let new = RawWorker::join(&server.address, proto::Hello { handlers, ..hello(1) }).await;
    assert_eq!(new.complete_next().await.run, id);
    assert!(old.inbox().firings.is_empty());
}

#[tokio::test]
async fn a_fixed_delay_counts_from_the_end_of_each_run() {
    let server = Server::start().await;
    let (worker, delay) = (server.raw_worker(5).await, millis(600));
    server.schedule(job(Trigger::fixed_delay(delay))).await;
    for length in [200, 1000, 400, 0] {
        let firing = worker.firing().await;
        tokio::time::sleep(millis(length)).await;
        worker.finish(success(&firing)).await;
    }
    for pair in server.await_successes("job", 4).await.windows(2) {
        assert_eq!(between(pair[0].end_time, pair[1].scheduled_time), delay);
        assert!(between(pair[0].end_time, pair[1].attempts[0].start_time) >= delay);
    }
}

#[tokio::test]
async fn a_result_sets_the_next_delay_and_only_a_success_replaces_data() {
    let server = Server::start().await;
    let worker = server.raw_worker(1).await;
    server.schedule(job(Trigger::every(HOUR))).await;
    let ending = |firing, outcome, data: &str, delay: std::time::Duration| proto::AttemptResult {
        data: Some(Payload::text(data)),
        next_delay: delay.try_into().ok(),
        ..result(firing, outcome)
    };
    let first = worker.firing().await;
    worker.finish(ending(&first, Outcome::Succeeded, "kept", millis(50))).await;
    let second = worker.firing().await;
    assert_eq!(text(&second.data), "kept");
    worker.finish(ending(&second, Outcome::Failed, "dropped", secs(7000))).await;

    let (status, failed) = (server.status("job").await, server.run(&second.run).await);
    assert_eq!(text(&status.data), "kept");
    assert_eq!(between(failed.end_time, status.triggers[0].next_time), secs(7000));
}

#[tokio::test]
async fn a_once_is_not_repeated_by_a_restart_or_a_redeploy() {
    let mut server = Server::start().await;
    let past = SystemTime::now() - HOUR;
    server.schedule(job(Trigger::once(past))).await;
    server.raw_worker(1).await.complete_next().await;
    server.crash_and_revive().await;
    let status = server.schedule(job(Trigger::once(past)).description("changed")).await;
    assert_eq!((status.triggers[0].next_time, server.runs("job").await.len()), (None, 1));
}

#[tokio::test]
async fn each_kind_of_trigger_keeps_its_count_and_its_payload_through_a_crash() {
    let mut server = Server::start().await;
    let triggers: [proto::Trigger; 5] = [
        Trigger::cron("* * * * * ?").into(),
        Trigger::every(secs(1)).into(),
        Trigger::fixed_delay(secs(1)).into(),
        Trigger::calendar_interval(1, belfry_client::Unit::Second).into(),
        Trigger::daily_window(secs(1)).into(),
    ];
    let mut job = Job::new("job", "h").text("the job's").overlap(belfry_client::Overlap::Allow);
    for (name, trigger) in ["a", "b", "c", "d", "e"].into_iter().zip(triggers) {
        job = job.trigger(proto::Trigger {
            name: name.into(),
            payload: Some(Payload::text(name)),
            count: Some(3),
            misfire_threshold: HOUR.try_into().ok(),
            ..trigger
        });
    }
    let _worker = start_worker(server.rust_worker().handle_raw("h", async |context: Context| {
        belfry_client::Outcome::success().output(context.firing().payload.clone().unwrap())
    }));
    server.schedule(job.clone()).await;
    server.await_successes("job", 5).await;
    server.crash_and_revive().await;
    server.schedule(job).await;

    let runs = server.await_successes("job", 15).await;
    assert!(runs.iter().all(|run| text(&run.output) == run.trigger), "{runs:?}");
    assert!(server.status("job").await.triggers.iter().all(|trigger| trigger.next_time.is_none()));
    assert_eq!(server.runs("job").await.len(), 15);
}

#[tokio::test]
async fn a_start_delay_counts_from_the_triggers_creation_and_not_from_a_redeploy() {
    let mut server = Server::start().await;
    let job = Job::new("job", "h").trigger(Trigger::every(secs(1)).start_delay(HOUR));
    let first = server.schedule(job.clone()).await.triggers[0].next_time;
    assert_eq!(between(server.await_event(Type::JobScheduled).await.time, first), HOUR);
    server.crash_and_revive().await;
    assert_eq!(server.schedule(job.description("new")).await.triggers[0].next_time, first);
}
