//! The `testing` feature, which needs no server at all.

use std::time::Duration;

use belfry_client::{
    Calendar, Client, Context, Error, Job, NewRun, Next, Outcome, Payload, Queue, Retry, Trigger,
    Weekday, Worker, proto::run::State, testing::Harness,
};

const DAY: Duration = Duration::from_secs(86_400);

fn harness(handlers: impl FnOnce(Worker) -> Worker) -> Harness {
    let mut harness = Harness::new("2030-01-07T00:00:00Z").unwrap();
    harness.add_worker(handlers(Worker::new(Client::new("127.0.0.1:1").unwrap()))).unwrap();
    harness
}

#[tokio::test]
async fn a_year_of_weekdays_runs_on_time_and_hands_its_data_on() {
    let count = |context: Context, (): ()| async move {
        anyhow::Ok(Outcome::success().data_json(&(context.data::<u32>()?.unwrap_or(0) + 1)))
    };
    let mut harness = harness(|worker| worker.handle("count", count));
    harness.set_calendar(Calendar::new("off").weekly([Weekday::Sat, Weekday::Sun])).unwrap();
    let trigger = Trigger::cron("0 9 * * *").calendar("off");
    harness.schedule(Job::new("j", "count").trigger(trigger)).unwrap();
    harness.advance(DAY * 364).await;
    let data = harness.get_job("j").unwrap().status.unwrap().data;
    assert_eq!(data, Some(Payload::text("260")));
    assert!(harness.runs().iter().all(|run| run.end_time == run.scheduled_time));
}

#[tokio::test]
async fn retries_wait_their_delay_and_log_through_middleware() {
    async fn logged(context: Context, next: Next) -> Outcome {
        let outcome = next.run().await;
        context.log(outcome.error().unwrap_or("fine"));
        outcome
    }
    let fail = |_, text: String| async move { Outcome::failure(text.len()) };
    let mut harness = harness(|worker| worker.wrap(logged).handle("h", fail));
    let run = NewRun::new("h").json(&"x".repeat(100_000)).unwrap().unique_key("k");
    let run = run.retry(Retry::attempts(2).initial_delay(DAY));
    let id = harness.enqueue(run.clone()).unwrap();
    harness.advance(DAY / 2).await;
    assert_eq!(harness.get_run(&id).unwrap().attempts.len(), 1);
    assert_eq!(harness.enqueue(run).unwrap(), id);
    harness.advance(DAY).await;
    assert_eq!(harness.get_run(&id).unwrap().state(), State::Failed);
    let log: Vec<_> = harness.run_log(&id).unwrap().into_iter().map(|line| line.text).collect();
    assert_eq!(log, ["100000", "100000"]);
}

#[tokio::test]
async fn a_rate_limit_spaces_runs_and_bad_input_is_named() {
    let mut harness = harness(|worker| worker.handle("h", |_, (): ()| async {}));
    harness.set_queue(Queue::new("default").rate(1, Duration::from_secs(10))).unwrap();
    let ids = [(); 2].map(|()| harness.enqueue(NewRun::new("h")).unwrap());
    harness.advance(DAY).await;
    let ends = ids.map(|id| harness.get_run(id).unwrap().end_time.unwrap().seconds);
    assert_eq!(ends[1] - ends[0], 10);
    let refusal = harness.schedule(Job::new("j", "")).unwrap_err();
    assert!(matches!(refusal, Error::InvalidArgument { field, .. } if field == "job.handler"));
}
