//! Pauses of every reach, with their notes, and jobs that pause themselves.

use crate::harness::*;

#[tokio::test]
async fn a_trigger_a_job_and_a_group_keep_their_notes_through_a_crash() {
    let mut server = Server::start().await;
    let trigger = Trigger::cron("0 0 0 1 1 ? 2099");
    server.schedule(Job::new("group/job", "h").trigger(trigger)).await;
    for (target, event, note) in [
        (Target::trigger("group/job", "default"), Type::TriggerPaused, "by trigger"),
        (Target::job("group/job"), Type::JobPaused, "by job"),
        (Target::group("group"), Type::GroupPaused, "by group"),
    ] {
        server.client.pause(target.clone().note(note)).await.unwrap();
        server.crash_and_revive().await;
        let trigger = &server.status("group/job").await.triggers[0];
        assert_eq!((trigger.paused, &*trigger.pause_note, trigger.next_time), (true, note, None));
        assert_eq!(server.await_event(event).await.reason, note);
        server.client.resume(target).await.unwrap();
        assert!(server.status("group/job").await.triggers[0].next_time.is_some());
    }
}

#[tokio::test]
async fn runs_gather_on_a_paused_queue_while_other_queues_go_on() {
    let mut server = Server::start().await;
    server.client.pause(Target::queue("mail").note("bouncing")).await.unwrap();
    let stopped = server.submit(NewRun::new("h").queue("mail")).await;
    server.crash_and_revive().await;
    let (worker, other) = (server.raw_worker(2).await, server.enqueue().await);
    assert_eq!(worker.complete_next().await.run, other);
    assert_eq!(server.wait_reason(&stopped).await, Wait::QueuePaused);
    let status = server.client.list_queues().try_next().await.unwrap().unwrap().status.unwrap();
    assert_eq!((status.paused, &*status.pause_note, status.unfinished), (true, "bouncing", 1));

    server.client.resume(Target::queue("mail")).await.unwrap();
    assert_eq!(worker.complete_next().await.run, stopped);
    assert_eq!(server.await_event(Type::QueuePaused).await.reason, "bouncing");
    assert_eq!(server.await_event(Type::QueueResumed).await.queue, "mail");
}

#[tokio::test]
async fn in_a_paused_namespace_nothing_fires_or_starts() {
    let mut server = Server::start().await;
    server.client.pause(Target::namespace().note("moving")).await.unwrap();
    server.schedule(Job::new("job", "h").trigger(Trigger::every(millis(50)))).await;
    let id = server.enqueue().await;
    server.crash_and_revive().await;
    let _worker = start_worker(server.rust_worker().handle("h", async |_, (): ()| ()));
    server.await_workers(1).await;
    assert_eq!(server.client.namespace_pause().await.unwrap().unwrap(), "moving");
    assert_eq!(server.wait_reason(&id).await, Wait::NamespacePaused);
    assert_eq!(server.runs("job").await, []);

    server.client.resume(Target::namespace()).await.unwrap();
    server.await_state(&id, State::Succeeded).await;
    let resumed = server.await_event(Type::NamespaceResumed).await;
    assert!(time(server.await_successes("job", 1).await[0].scheduled_time) >= time(resumed.time));
    assert_eq!(server.await_event(Type::NamespacePaused).await.reason, "moving");
}

#[tokio::test]
async fn a_job_pauses_itself_after_failures_in_a_row_even_across_a_crash() {
    let mut server = Server::start().await;
    let trigger = Trigger::every(millis(50));
    server.schedule(Job::new("job", "h").trigger(trigger).pause_after_failures(3)).await;
    let worker = server.raw_worker(1).await;
    for ending in [failure, failure, success, failure, failure] {
        worker.finish(ending(&worker.firing().await)).await;
    }
    let last = worker.firing().await;
    server.crash_and_revive().await;
    assert!(!server.status("job").await.paused);
    let worker = worker.rejoin(&server.address, 1, &[&last]).await;
    worker.finish(failure(&last)).await;

    let status = server.status("job").await;
    assert_eq!((status.paused, status.running, status.waiting), (true, 0, 0));
    assert_has(&status.pause_note, "3 runs");
    assert_eq!(server.await_event(Type::JobPaused).await.reason, status.pause_note);
    server.client.resume(Target::job("job")).await.unwrap();
    worker.complete_next().await;
}

#[tokio::test]
async fn resuming_can_catch_up_on_the_slots_of_the_pause() {
    let mut server = Server::start().await;
    let trigger = Trigger::every(millis(50)).count(4).misfire(belfry_client::Misfire::FireAll);
    let trigger = trigger.misfire_threshold(millis(100)).start_paused();
    server.schedule(Job::new("job", "h").trigger(trigger)).await;
    let_pass(std::time::SystemTime::now() + millis(400)).await;
    server.crash_and_revive().await;
    server.client.resume(Target::job("job").catch_up()).await.unwrap();
    let worker = server.raw_worker(1).await;
    let first = worker.complete_next().await.scheduled_time;
    for n in 1..4 {
        assert_eq!(between(first, worker.complete_next().await.scheduled_time), millis(50 * n));
    }
    assert_eq!(server.skips("job").await, []);
}
