//! Concurrency keys, the limits of queues, and unique keys.

use std::time::SystemTime;

use belfry_client::{Overlap, Queue, RunRef};

use crate::harness::*;

#[tokio::test]
async fn a_key_limits_jobs_and_enqueued_runs_together_and_holds_up_no_others() {
    let mut server = Server::start().await;
    let worker = server.raw_worker(10).await;
    server.schedule(Job::new("job", "h").overlap(Overlap::Allow).concurrency("db", 2)).await;
    server.run_job("job").await;
    server.submit(NewRun::new("h").queue("other").concurrency("db", 2)).await;
    let held = [worker.firing().await, worker.firing().await];
    assert!(held.iter().all(|firing| firing.exclusive));
    let third = server.run_job("job").await;
    server.crash_and_revive().await;

    let worker = worker.rejoin(&server.address, 10, &[&held[0], &held[1]]).await;
    let free = server.enqueue().await;
    assert_eq!(worker.complete_next().await.run, free);
    assert_eq!(server.wait_reason(&third).await, Wait::ConcurrencyKey);
    worker.finish(success(&held[1])).await;
    assert_eq!(worker.complete_next().await.run, third);
}

#[tokio::test]
async fn a_queues_concurrency_counts_over_all_workers() {
    let mut server = Server::start().await;
    let one = Queue::new("default").concurrency(1);
    assert!(server.client.set_queue(one.clone()).await.unwrap());
    let (_, second) = (server.enqueue().await, server.enqueue().await);
    server.raw_worker(5).await.firing().await;
    server.crash_and_revive().await;

    let other = server.raw_worker(5).await;
    assert!(!server.client.set_queue(one.clone()).await.unwrap());
    assert_eq!(server.wait_reason(&second).await, Wait::QueueConcurrency);
    let listed = server.client.list_queues().try_next().await.unwrap().unwrap();
    let status = listed.status.unwrap();
    assert_eq!((listed.queue, status.running, status.unfinished), (Some(one.into()), 1, 2));
    server.client.set_queue(Queue::new("default")).await.unwrap();
    assert_eq!(other.firing().await.run, second);
    assert_eq!(server.events_of(Type::QueueSet).await.len(), 2);
}

#[tokio::test]
async fn a_queues_rate_holds_in_every_stretch_and_through_a_crash() {
    let mut server = Server::start().await;
    server.client.set_queue(Queue::new("default").rate(2, HOUR)).await.unwrap();
    let ids = server.client.enqueue_all(vec![NewRun::new("h"); 8]).await.unwrap();
    server.raw_worker(10).await.complete_all(2).await;
    server.crash_and_revive().await;
    let worker = server.raw_worker(10).await;
    assert_eq!(server.wait_reason(&ids[2]).await, Wait::QueueRate);

    let per = millis(300);
    server.client.set_queue(Queue::new("default").rate(2, per)).await.unwrap();
    worker.complete_all(6).await;
    for three in server.events_of(Type::RunStarted).await[2..].windows(3) {
        // The limit is kept on the steady clock, and these times are from the wall clock.
        assert!(between(three[0].time, three[2].time) >= per * 2 / 3, "{three:?}");
    }
}

#[tokio::test]
async fn a_unique_key_admits_one_unfinished_run_and_finds_it_again() {
    let mut server = Server::start().await;
    let (client, key) = (server.client.clone(), || RunRef::unique_key("key"));
    let later = || NewRun::new("h").unique_key("key").delay(HOUR);
    let made = client.enqueue_unique([later(), later()]).await.unwrap();
    let id = &made[0].id;
    assert_eq!((made[0].duplicate, made[1].duplicate, &made[1].id), (false, true, id));
    let moved = client.move_run(key(), at("2099-01-01T00:00:00Z")).await.unwrap();
    server.crash_and_revive().await;

    assert_eq!(server.submit(later()).await, *id);
    assert_eq!(client.get_run(key()).await.unwrap().scheduled_time, moved.scheduled_time);
    assert_eq!(server.wait_reason(id).await, Wait::NotDue);
    client.move_run(key(), SystemTime::now()).await.unwrap();
    assert_eq!(server.raw_worker(1).await.complete_next().await.run, *id);
    assert_eq!(server.story(id).await[1..4], [Type::RunMoved, Type::RunMoved, Type::RunStarted]);

    let next = server.submit(later()).await;
    let cancelled = client.cancel_run(key()).await.unwrap();
    assert_eq!((cancelled.state(), &cancelled.id), (State::Cancelled, &next));
    assert!(next != *id && next != server.submit(later()).await);
}
