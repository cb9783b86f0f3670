//! Which run goes next, and to which worker.

use std::collections::BTreeSet;

use belfry_client::{Outcome, Routing, RunJob};
use tokio_util::task::AbortOnDropHandle;

use crate::harness::*;

/// Starts a worker, and waits until it takes runs.
async fn join(server: &Server, name: &str, worker: Worker) -> AbortOnDropHandle<()> {
    let worker = worker.name(name).handle(name, async |_, (): ()| ());
    let worker = start_worker(worker.handle("h", async |_, (): ()| ()));
    await_ready(server, name).await;
    worker
}

async fn await_ready(server: &Server, name: &str) {
    let probe = server.submit(NewRun::new(name).queue("probes")).await;
    server.await_state(&probe, State::Succeeded).await;
}

async fn worker_of(server: &Server, id: String) -> String {
    server.await_state(&id, State::Succeeded).await.attempts.remove(0).worker_name
}

/// The workers that six runs of a job go to, one after another.
async fn workers_for(server: &Server, job: &str) -> Vec<String> {
    let mut names = Vec::new();
    for _ in 0..6 {
        names.push(worker_of(server, server.run_job(job).await).await);
    }
    names
}

#[tokio::test]
async fn higher_priority_goes_first_after_a_crash_too() {
    let mut server = Server::start().await;
    server.schedule(Job::new("job", "h").priority(7)).await;
    let low = server.submit(NewRun::new("h").priority(-1)).await;
    let (plain, of_job) = (server.enqueue().await, server.run_job("job").await);
    let trigger = Trigger::once(std::time::SystemTime::now()).priority(8);
    server.schedule(Job::new("timed", "h").priority(-5).trigger(trigger)).await;
    let of_trigger = eventually("the slot", async || server.runs("timed").await.pop()).await.id;
    let high = server.submit(NewRun::new("h").priority(9)).await;
    server.crash_and_revive().await;
    let worker = server.raw_worker(1).await;
    for id in [high, of_trigger, of_job, plain, low] {
        assert_eq!(worker.complete_next().await.run, id);
    }
}

#[tokio::test]
async fn a_flood_starves_neither_another_queue_nor_a_job_on_its_own() {
    let server = Server::start().await;
    let flood = server.client.enqueue_all(vec![NewRun::new("slow").queue("a"); 10_000]).await;
    let worker = server.rust_worker().slots(4).handle("quick", async |_, (): ()| ());
    let _worker = start_worker(worker.handle("slow", |_, (): ()| tokio::time::sleep(millis(100))));
    for queue in ["a", "b"] {
        let job = Job::new(queue, "quick").queue(queue).trigger(Trigger::every(millis(300)));
        server.schedule(job).await;
    }
    for job in ["a", "b"] {
        server.await_successes(job, 5).await;
    }
    let history = server.history().await;
    for created in history.iter().filter(|e| e.r#type() == Type::RunCreated && !e.job.is_empty()) {
        let waiting = history.iter().skip_while(|event| *event != created);
        let starts = waiting.filter(|event| event.r#type() == Type::RunStarted);
        let ahead = starts.take_while(|event| event.run != created.run).count();
        assert!(ahead < 100, "{ahead} runs went ahead of {created:?}");
    }
    assert_eq!(server.wait_reason(&flood.unwrap()[9999]).await, Wait::NoFreeSlot);
}

#[tokio::test]
async fn a_run_goes_only_to_a_worker_with_its_queue_and_its_labels() {
    let mut server = Server::start().await;
    let eu = server.rust_worker().label("region", "eu").label("gpu", "yes");
    let us = server.rust_worker().label("region", "us").queues(["probes", "default"]);
    let _workers = (join(&server, "us", us).await, join(&server, "eu", eu).await);
    server.schedule(Job::new("job", "h").worker_label("region", "eu")).await;
    let in_us = || NewRun::new("h").worker_label("region", "us");
    let unserved = [
        server.submit(in_us().queue("mail")).await,
        server.submit(in_us().worker_label("gpu", "yes")).await,
    ];
    server.crash_and_revive().await;

    assert_eq!(worker_of(&server, server.submit(in_us()).await).await, "us");
    assert_eq!(workers_for(&server, "job").await, ["eu"; 6]);
    server.schedule(Job::new("anywhere", "h").routing(Routing::FirstAvailable)).await;
    let on_gpu = server.client.run_job(RunJob::new("anywhere").worker_label("gpu", "yes")).await;
    assert_eq!(worker_of(&server, on_gpu.unwrap().id).await, "eu");
    for id in unserved {
        assert_eq!(server.wait_reason(&id).await, Wait::NoWorker);
    }
    let listed = &server.workers().await[0];
    assert_eq!((&*listed.labels["region"], listed.slots, listed.running), ("us", 10, 0));
    assert!(listed.handlers == ["h", "us"] && listed.queues == ["default", "probes"], "{listed:?}");
    assert!(listed.last_contact_time.is_some());
}

#[tokio::test]
async fn each_routing_picks_its_worker() {
    let mut server = Server::start().await;
    let (names, mut workers) = (["b", "c", "a"], Vec::new());
    for name in names {
        workers.push(join(&server, name, server.rust_worker()).await);
    }
    for (job, routing) in [("first", Routing::FirstAvailable), ("sticky", Routing::Sticky)] {
        server.schedule(Job::new(job, "h").routing(routing)).await;
    }
    server.schedule(Job::new("plain", "h")).await;
    let rotation = workers_for(&server, "plain").await;
    assert_eq!(rotation[..3], rotation[3..]);
    assert_eq!(BTreeSet::from_iter(&rotation).len(), 3);
    let sticky = workers_for(&server, "sticky").await;
    assert_eq!(BTreeSet::from_iter(&sticky).len(), 1);

    server.crash_and_revive().await;
    for name in names {
        await_ready(&server, name).await;
    }
    assert_eq!(workers_for(&server, "sticky").await, sticky);
    assert_eq!(workers_for(&server, "first").await, ["b"; 6]);
}

#[tokio::test]
async fn by_default_the_least_busy_worker_gets_a_run() {
    let server = Server::start().await;
    let busy = server.raw_worker(10).await;
    server.enqueue().await;
    busy.firing().await;
    let _idle = join(&server, "idle", server.rust_worker()).await;
    server.schedule(Job::new("job", "h")).await;
    assert_eq!(workers_for(&server, "job").await, ["idle"; 6]);
}

#[tokio::test]
async fn a_drained_worker_finishes_what_it_holds_and_gets_no_more_even_after_a_crash() {
    let mut server = Server::start().await;
    let worker = server.raw_worker(5).await;
    server.enqueue().await;
    let (held, id) = (worker.firing().await, worker.welcome().await.worker_id);
    let drained = server.client.drain_worker(&id, false).await.unwrap();
    assert_eq!((drained.draining, drained.running), (true, 1));
    let next = server.enqueue().await;
    server.crash_and_revive().await;

    let worker = worker.rejoin(&server.address, 5, &[&held]).await;
    worker.finish(success(&held)).await;
    assert!(server.workers().await[0].draining);
    assert_eq!(server.wait_reason(&next).await, Wait::NoWorker);
    server.client.drain_worker(&id, true).await.unwrap();
    assert_eq!(worker.complete_next().await.run, next);
    for kind in [Type::WorkerDrained, Type::WorkerRestored] {
        assert_eq!(server.await_event(kind).await.worker_id, id);
    }
}

#[tokio::test]
async fn middleware_goes_around_a_handler_and_can_veto_it() {
    let server = Server::start().await;
    let worker =
        server.rust_worker().handle("h", async |context: Context, (): ()| context.log("in"));
    let _worker = start_worker(worker.wrap(async |context: Context, next: belfry_client::Next| {
        if context.queue() == "closed" {
            return Outcome::failure("vetoed");
        }
        context.log("before");
        let outcome = next.run().await;
        context.log("after");
        outcome
    }));
    let (passed, vetoed) = (server.enqueue().await, NewRun::new("h").queue("closed"));
    let vetoed = server.await_state(&server.submit(vetoed).await, State::Failed).await;
    assert_eq!((&*vetoed.error, server.log(&vetoed.id).await), ("vetoed", vec![]));
    server.await_state(&passed, State::Succeeded).await;
    assert_eq!(server.log(&passed).await, ["before", "in", "after"]);
}
