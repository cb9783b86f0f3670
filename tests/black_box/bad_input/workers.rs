//! Workers whose messages are out of order, repeated, someone else's, or nonsense.

use belfry_client::proto::{
    AttemptResult, AttemptUpdate, Hello, NewLogLine, Pong, WorkRequest, attempt_result::Outcome,
};

use super::*;

const STEPS: usize = 1000;
const STREAMS: usize = 3;

#[tokio::test]
async fn no_order_of_messages_harms_the_server() {
    let (server, mut generator) = (Server::locked().await, generator());
    furnish(&server).await;
    server
        .schedule(Job::new("c", "h").trigger(Trigger::every(millis(50))).timeout(millis(30)))
        .await;
    let kind = generator.api.get_message_by_name("belfry.v1.WorkRequest").unwrap();
    let mut streams: [Option<RawWorker>; STREAMS] = Default::default();
    let (mut last, mut acks) = (WorkRequest::default(), [0, 0]);
    for _ in 0..STEPS {
        let stream = &mut streams[generator.random.usize(..STREAMS)];
        let mut message: WorkRequest = generator.request(&kind).transcode_to().unwrap();
        let is_open = stream.as_ref().is_some_and(|worker| worker.inbox().end.is_none());
        match generator.random.u8(..40) {
            _ if !is_open => {
                let given = message.hello.take().unwrap_or_else(|| short_lease(9));
                message.hello = (generator.random.u8(..20) > 0).then_some(given);
                *stream = Some(RawWorker::open_as(&server.address, Caller::with(ADMIN)).await);
            }
            0 => *stream = None,
            1 => stream.as_mut().unwrap().close(),
            2..5 => message = last.clone(),
            5 => {}
            _ => (message.hello, message.drain) = (None, None),
        }
        let Some(worker) = stream else { continue };
        let mut inbox = std::mem::take(&mut *worker.inbox());
        worker.inbox().end = inbox.end;
        for field in ["worker_id", "replaces"] {
            inbox
                .welcome
                .iter()
                .for_each(|welcome| generator.learn(field, welcome.worker_id.clone()));
        }
        for firing in inbox.firings {
            generator.learn("attempt", firing.attempt.clone());
            generator.learn("holding", firing.attempt);
        }
        inbox.acks.iter().for_each(|ack| acks[usize::from(ack.accepted)] += 1);
        message.pong = inbox.pings.pop_back().map(|id| Pong { id }).or(message.pong);
        worker.send_if_open(message.clone());
        last = message;
        operate(&server, &mut generator).await;
    }
    println!("{acks:?} results were refused and accepted");
    assert!(acks.iter().all(|&count| count > 10));
    assert_unharmed(server).await;
}

/// Keeps runs coming and going. It also waits for a commit, so that the streams get their answers.
async fn operate(server: &Server, generator: &mut Generator) {
    let client = &server.client;
    let run = NewRun::new("h").timeout(millis(generator.pick(&[5, 60_000])));
    let run = run.on_lost(generator.pick(&[OnLost::Retry, OnLost::Fail, OnLost::Hold]));
    let workers = server.workers().await;
    let mut running = client.list_runs(proto::ListRunsRequest {
        state: generator.pick(&[State::Running, State::Held]).into(),
        page_size: 1,
        ..Default::default()
    });
    let outcome = match generator.random.u8(..12) {
        0 => client.enqueue(run).await.map(drop),
        1 => client.run_job(generator.pick(&["a", "b", "g/a"])).await.map(drop),
        step @ 2..4 => match running.try_next().await.unwrap() {
            Some(run) if step == 2 => client.cancel_run(run.id).await.map(drop),
            Some(run) => client.release_run(run.id, generator.random.bool()).await.map(drop),
            None => Ok(()),
        },
        4 if !workers.is_empty() => {
            client.drain_worker(generator.pick(&workers).id, true).await.map(drop)
        }
        _ => Ok(()),
    };
    use belfry_client::Error::{FailedPrecondition, Full, NotFound};
    assert!(
        matches!(outcome, Ok(()) | Err(FailedPrecondition(_) | Full(_) | NotFound(_))),
        "{outcome:?}"
    );
}

#[tokio::test]
async fn messages_that_are_turned_down_change_nothing() {
    let (server, mut generator) = (Server::start().await, generator());
    let lease = HOUR.try_into().ok();
    let join = || RawWorker::join(&server.address, Hello { lease, ..hello(1) });
    let owner = join().await;
    let (_, id) = (server.enqueue().await, server.enqueue().await);
    let (finished, running) = (owner.complete_next().await, owner.firing().await);
    generator.learn("attempt", finished.attempt);
    generator.learn("attempt", running.attempt.clone());
    let mut stranger = join().await;
    let raw = server.raw().await;
    let state = async || {
        (raw.call("Scheduler/StreamEvents", Vec::new()).await.unwrap(), server.run(&id).await)
    };
    let before = state().await;

    let kind = generator.api.get_message_by_name("belfry.v1.WorkRequest").unwrap();
    for _ in 0..300 {
        let message: WorkRequest = generator.request(&kind).transcode_to().unwrap();
        // The answer to this one shows that the one before it has been dealt with.
        let last = AttemptResult { attempt: "last".into(), ..result(&running, Outcome::Failed) };
        let lines = vec![NewLogLine::default()];
        let updates =
            vec![AttemptUpdate { attempt: running.attempt.clone(), lines, progress: None }];
        stranger.send_if_open(message);
        stranger.send_if_open(WorkRequest { results: vec![last], updates, ..Default::default() });
        let end = eventually("an answer", async || {
            let mut inbox = stranger.inbox();
            let is_answered = inbox.acks.drain(..).any(|ack| ack.attempt == "last");
            (is_answered || inbox.end.is_some()).then(|| inbox.end.clone())
        });
        if let Some(end) = end.await {
            assert_eq!(end.code(), Code::InvalidArgument, "{end}");
            stranger = stranger.rejoin(&server.address, 1, &[]).await;
        }
    }
    assert_eq!(state().await, before);
    owner.finish(success(&running)).await;
}
