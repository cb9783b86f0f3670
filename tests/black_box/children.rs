//! Jobs that run when another ends.

use belfry_client::{
    Error, Outcome, Retry,
    proto::{AttemptResult, cause::Kind as Cause},
};

use crate::harness::*;

#[tokio::test]
async fn a_child_gets_its_parents_output_or_error_after_a_crash() {
    let mut server = Server::start().await;
    let retry = Retry::attempts(2).initial_delay(millis(10));
    let parent = Job::new("parent", "h").retry(retry).on_success("next").on_success("absent");
    server.schedule(parent.on_failure("page")).await;
    server.schedule(Job::new("next", "double")).await;
    server.schedule(Job::new("page", "page")).await;
    let (good, worker) = (server.run_job("parent").await, server.raw_worker(1).await);
    let output = Some(Payload::text("21"));
    worker.finish(AttemptResult { output, ..success(&worker.firing().await) }).await;
    let bad = server.run_job("parent").await;
    for _ in 0..2 {
        assert_eq!(server.runs("page").await, []);
        worker.finish(failure(&worker.firing().await)).await;
    }
    server.crash_and_revive().await;

    let worker = server
        .rust_worker()
        .handle("double", async |_, number: u32| Outcome::success().output_json(&(2 * number)))
        .handle("page", async |context: Context, (): ()| {
            let parent = context.parent().unwrap();
            Outcome::success().output(Payload::text(format!("{}: {}", parent.job, parent.error)))
        });
    let _worker = start_worker(worker);
    for (job, parent, output) in [("next", &good, "42"), ("page", &bad, "parent: broken")] {
        let run = &server.await_successes(job, 1).await[0];
        assert_eq!(
            (run.cause(), &run.parent_run, text(&run.output)),
            (Cause::Parent, parent, output)
        );
        let created = server.events_of(Type::RunCreated).await;
        let created: Vec<_> = created.iter().filter(|event| event.job == job).collect();
        assert!(matches!(created[..], [only] if only.parent_run == *parent), "{created:?}");
    }
    let skipped = server.await_event(Type::ChildSkipped).await;
    assert_eq!((&*skipped.job, skipped.parent_run), ("absent", good));
}

#[tokio::test]
async fn the_job_that_would_close_a_cycle_is_refused() {
    let mut server = Server::start().await;
    server.schedule(Job::new("a", "h").on_success("b")).await;
    server.schedule(Job::new("b", "h").on_success("c")).await;
    server.crash_and_revive().await;
    let refusal = server.client.schedule(Job::new("c", "h").on_failure("a")).await.unwrap_err();
    assert!(matches!(&refusal, Error::InvalidArgument { field, .. } if field == "job.on_failure"));
    assert_has(&refusal.to_string(), "c → a → b → c");
}

#[tokio::test]
async fn the_largest_firings_pass_within_grpcs_default_limit() {
    let mut server = Server::start().await;
    let full = |byte| Some(Payload::binary(vec![byte; MIB]));
    let child = Job::new("child", "h").overlap(belfry_client::Overlap::Allow);
    server.schedule(child.payload(full(1).unwrap())).await;
    server.schedule(Job::new("parent", "first").on_success("child")).await;
    let mut worker = server.raw_worker(1).await;
    server.run_job("child").await;
    worker.finish(AttemptResult { data: full(2), ..success(&worker.firing().await) }).await;
    worker.close();
    server.await_workers(0).await;
    let parent = move |_, (): ()| std::future::ready(Outcome::success().output(full(3).unwrap()));
    let _parent = start_worker(server.rust_worker().handle("first", parent));
    for _ in 0..3 {
        server.await_state(&server.run_job("parent").await, State::Succeeded).await;
    }
    server.crash_and_revive().await;

    let worker = server.raw_worker(3).await;
    for _ in 0..3 {
        let firing = worker.firing().await;
        worker.finish(AttemptResult { output: full(4), ..success(&firing) }).await;
        let carried = [firing.payload, firing.data, firing.parent.unwrap().output];
        assert!(carried == [1, 2, 3].map(full));
        let request = proto::WaitRunRequest { id: firing.run, timeout: None };
        let run = server.stub().await.wait_run(request).await.unwrap().into_inner().run.unwrap();
        assert!([run.payload, run.output] == [3, 4].map(full));
    }
    let request = proto::ExplainJobRequest { name: "child".into() };
    assert_eq!(server.stub().await.explain_job(request).await.unwrap().into_inner().runs.len(), 4);
}
