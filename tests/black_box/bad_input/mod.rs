//! Seeded random requests and workers' messages. `BELFRY_SEED` chooses another seed.

mod messages;
mod requests;
mod workers;

use belfry_client::{Calendar, OnLost, Overlap, Queue, Retry};

use self::messages::Generator;
use crate::harness::*;

fn generator() -> Generator {
    let seed = std::env::var("BELFRY_SEED").map_or(1, |seed| seed.parse().unwrap());
    println!("BELFRY_SEED={seed}");
    Generator::new(seed)
}

/// Declares what the generator's names stand for.
async fn furnish(server: &Server) {
    server.client.set_calendar(Calendar::new("a").monthly([1])).await.unwrap();
    server.client.set_queue(Queue::new("a").concurrency(3)).await.unwrap();
    let yearly = Trigger::cron("0 0 2 1 *").name("a").calendar("a");
    for job in [
        Job::new("a", "h").trigger(yearly).retry(Retry::attempts(2).initial_delay(millis(1))),
        Job::new("b", "h").shards(3).overlap(Overlap::Allow).on_success("a"),
        Job::new("g/a", "h").on_lost(OnLost::Hold).concurrency("a", 1),
    ] {
        server.schedule(job).await;
    }
}

/// The server has not panicked, starts again from what it stored, and still runs things.
async fn assert_unharmed(mut server: Server) {
    for _ in 0..2 {
        server.client.resume(Target::namespace()).await.unwrap();
        let own = proto::Hello { handlers: vec!["sound".into()], ..hello(1) };
        let worker = RawWorker::join_as(&server.address, Caller::with(ADMIN), own).await;
        let id = server.submit(NewRun::new("sound").queue("sound")).await;
        assert_eq!(worker.complete_next().await.run, id);
        assert!(!server.process.stderr().contains("panicked"));
        server.crash_and_revive().await;
    }
}
