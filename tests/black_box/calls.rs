//! Request ids, paging and the largest requests.

use std::time::SystemTime;

use belfry_client::proto::{
    AttemptResult, ListJobsRequest, ListRunsRequest, ListWorkersRequest, attempt_result::Outcome,
};

use crate::harness::*;

async fn job_names(server: &Server, request: ListJobsRequest) -> Vec<String> {
    let names = server.client.list_jobs(request).map_ok(|listed| listed.job.unwrap().name);
    names.try_collect().await.unwrap()
}

#[tokio::test]
async fn a_definition_comes_back_as_it_was_declared() {
    let server = Server::start().await;
    let job = Job::new("job", "h").trigger(Trigger::cron("0 0 1 1 *"));
    let status = server.schedule(job.clone()).await;
    assert_eq!(server.client.get_job("job").await.unwrap().job, Some(job.into()));
    let trigger = &status.triggers[0];
    assert_eq!((&*trigger.name, &*trigger.time_zone), ("default", "UTC"));
}

#[tokio::test]
async fn a_request_id_gets_its_first_answer_even_after_a_crash() {
    let mut server = Server::start().await;
    server.schedule(Job::new("job", "h")).await;
    let call = async |client: &Client| {
        let mut ids = client.enqueue_all_with_id("a", vec![NewRun::new("h"); 2]).await.unwrap();
        ids.push(client.run_job_with_id("b", "job").await.unwrap().id);
        ids
    };
    let (first, at_the_same_time) = tokio::join!(call(&server.client), call(&server.client));
    assert_eq!(first, at_the_same_time);
    let worker = server.raw_worker(1).await;
    for _ in &first {
        worker.complete_next().await;
    }
    server.crash_and_revive().await;
    assert_eq!(call(&server.client).await, first);
    assert_eq!(server.runs("").await.len(), 3);
}

#[tokio::test]
async fn a_repeated_declaration_does_not_undo_a_later_one() {
    let mut server = Server::start().await;
    let first = Job::new("job", "old").request_id("a");
    server.schedule(first.clone()).await;
    server.schedule(Job::new("job", "new")).await;
    server.crash_and_revive().await;
    assert_eq!(server.client.schedule(first).await.unwrap().job.unwrap().handler, "new");
}

#[tokio::test]
async fn jobs_are_paged_by_name() {
    let server = Server::start().await;
    for name in ["c", "a", "e", "d", "b"] {
        server.schedule(Job::new(name, "h")).await;
    }
    let (mut stub, mut pages) = (server.stub().await, Vec::new());
    let mut request = ListJobsRequest { page_size: 2, ..Default::default() };
    while pages.is_empty() || !request.page_token.is_empty() {
        let page = stub.list_jobs(request.clone()).await.unwrap().into_inner();
        pages.push(page.jobs.into_iter().map(|job| job.job.unwrap().name).collect::<String>());
        request.page_token = page.next_page_token;
    }
    assert_eq!(pages, ["ab", "cd", "e"]);
}

#[tokio::test]
async fn listed_jobs_are_filtered_and_have_no_data() {
    let server = Server::start().await;
    let worker = server.raw_worker(1).await;
    for name in ["g/fine", "g/sub/failing", "gx/paused"] {
        server.schedule(Job::new(name, "h")).await;
    }
    server
        .schedule(Job::new("late", "absent").trigger(Trigger::once(SystemTime::now() - HOUR)))
        .await;
    server.client.pause(Target::job("gx/paused")).await.unwrap();
    for (job, outcome) in [("g/fine", Outcome::Succeeded), ("g/sub/failing", Outcome::Failed)] {
        server.run_job(job).await;
        let data = Some(Payload::text("secret"));
        worker.finish(AttemptResult { data, ..result(&worker.firing().await, outcome) }).await;
    }

    let all = ListJobsRequest::default;
    let in_group = ListJobsRequest { group: "g".into(), ..all() };
    assert_eq!(job_names(&server, in_group).await, ["g/fine", "g/sub/failing"]);
    assert_eq!(
        job_names(&server, ListJobsRequest { failing: true, ..all() }).await,
        ["g/sub/failing"]
    );
    assert_eq!(job_names(&server, ListJobsRequest { paused: true, ..all() }).await, ["gx/paused"]);
    assert_eq!(job_names(&server, ListJobsRequest { late: true, ..all() }).await, ["late"]);
    let listed = server.client.list_jobs(all()).try_next().await.unwrap().unwrap();
    assert_eq!((listed.job.unwrap().name, listed.status.unwrap().data), ("g/fine".into(), None));
}

#[tokio::test]
async fn runs_are_paged_newest_first_whether_finished_or_not() {
    let server = Server::start().await;
    let mut ids = server.client.enqueue_all(vec![NewRun::new("h"); 11]).await.unwrap();
    ids.reverse();
    let cancelled: Vec<_> = ids.iter().step_by(3).cloned().collect();
    for id in &cancelled {
        server.client.cancel_run(id).await.unwrap();
    }
    for (state, expected) in [(State::Unspecified, &ids), (State::Cancelled, &cancelled)] {
        let request = ListRunsRequest { page_size: 3, state: state.into(), ..Default::default() };
        let first = server.stub().await.list_runs(request.clone()).await.unwrap().into_inner();
        assert_eq!(first.runs.len(), 3);
        let listed = server.client.list_runs(request).map_ok(|run| run.id);
        assert_eq!(&listed.try_collect::<Vec<_>>().await.unwrap(), expected);
    }
}

#[tokio::test]
async fn workers_are_paged_in_the_order_of_joining() {
    let server = Server::start().await;
    let _workers = [server.raw_worker(3).await, server.raw_worker(1).await];
    let (mut stub, mut slots) = (server.workers_stub().await, Vec::new());
    let mut request = ListWorkersRequest { page_size: 1, ..Default::default() };
    for _ in 0..2 {
        let page = stub.list_workers(request.clone()).await.unwrap().into_inner();
        slots.extend(page.workers.iter().map(|worker| worker.slots));
        request.page_token = page.next_page_token;
    }
    assert_eq!((slots, &*request.page_token), (vec![3, 1], ""));
}

#[tokio::test]
async fn ten_thousand_runs_go_in_one_call() {
    let mut server = Server::start().await;
    let ids = server.client.enqueue_all(vec![NewRun::new("h"); 10_000]).await.unwrap();
    server.crash_and_revive().await;
    assert!(server.runs("").await.iter().map(|run| &run.id).eq(&ids));
}

#[tokio::test]
async fn payloads_data_and_outputs_of_a_mebibyte_pass_within_grpcs_default_limit() {
    let mut server = Server::start().await;
    let large = |byte| Some(Payload::binary(vec![byte; MIB]));
    let job =
        Job::new("job", "h").payload(large(1).unwrap()).overlap(belfry_client::Overlap::Allow);
    server.schedule(job).await;
    server.run_job("job").await;
    let worker = server.raw_worker(1).await;
    let first = worker.firing().await;
    worker.finish(AttemptResult { data: large(2), output: large(3), ..success(&first) }).await;
    server.process.kill();
    server.revive().await;

    for _ in 0..4 {
        server.run_job("job").await;
    }
    server.client.enqueue_all(vec![NewRun::new("h").payload(large(4).unwrap()); 4]).await.unwrap();
    let worker = server.raw_worker(8).await;
    for _ in 0..8 {
        let firing = worker.firing().await;
        let expected = if firing.job.is_empty() { (large(4), None) } else { (large(1), large(2)) };
        worker.finish(AttemptResult { output: large(3), ..success(&firing) }).await;
        assert!((firing.payload, firing.data) == expected);
    }
    let runs = server.runs("").await;
    assert!(runs.len() == 9 && runs.iter().all(|run| run.output == large(3)));
    assert!(server.run(&runs[8].id).await.payload == large(4));
    server.stub().await.list_runs(ListRunsRequest::default()).await.unwrap();
}
