//! The memory budget against the memory that a server really takes. `BELFRY_KINDS` chooses kinds.

use std::time::SystemTime;

use belfry_client::{Calendar, Error, Overlap, Retry};
use futures_util::{StreamExt, stream};

use crate::harness::*;

const BUDGET_MIB: usize = 128;

/// Adds some live state of one kind. `step` counts the calls.
async fn add(kind: &str, step: usize, client: &Client) -> Result<(), Error> {
    let (run, name) = (|| NewRun::new("absent"), format!("job-{step}"));
    let runs = async |each: &dyn Fn(usize) -> NewRun| {
        client.enqueue_all((step * 100..(step + 1) * 100).map(each)).await.map(drop)
    };
    let declare = async |job: Job| client.schedule(job).await.map(drop);
    match kind {
        "plain runs" => runs(&|_| run()).await,
        "payloads" => runs(&|_| run().text("x".repeat(200))).await,
        "origins" => runs(&|n| NewRun::new(["a", "b"][n % 2])).await,
        "queues" => runs(&|n| run().queue(n.to_string())).await,
        "unique keys" => runs(&|n| run().unique_key(n.to_string())).await,
        "labels" => runs(&|n| run().worker_label("a", (n % 2).to_string())).await,
        "full keys" => runs(&|n| NewRun::new("hangs").concurrency((n / 2).to_string(), 1)).await,
        "running" => runs(&|_| NewRun::new("hangs")).await,
        "past attempts" => {
            let retry = || Retry::attempts(2).initial_delay(HOUR);
            runs(&|_| NewRun::new("fails").retry(retry())).await
        }
        "shards" => {
            let id = client.run_job("sharded").await?.id;
            until("its split", async || client.get_run(&id).await.unwrap().shards > 0).await;
            Ok(())
        }
        "request ids" => {
            let run = || run().unique_key("same").at(SystemTime::now() + HOUR);
            runs(&|_| run()).await
        }
        "cron jobs" => declare(Job::new(name, "h").trigger(Trigger::cron("0 0 2 1 *"))).await,
        "large jobs" => {
            let trigger = |n: usize| Trigger::cron("0 0 2 1 *").name(n.to_string()).calendar("c");
            let job = Job::new(name, "h").worker_label("a", "b").on_success("next");
            declare((0..20).fold(job, |job, n| job.trigger(trigger(n)))).await
        }
        "calendars" => {
            let days = (2000..7000).map(|year| format!("{year}-01-01"));
            client.set_calendar(Calendar::new(name).holidays(days)).await.map(drop)
        }
        _ => unreachable!("{kind}"),
    }
}

#[tokio::test]
#[ignore = "takes minutes"]
async fn soak_each_kind_of_live_state_takes_about_what_it_is_reckoned_to() {
    let all = "plain runs,payloads,origins,queues,unique keys,labels,full keys,running,\
        past attempts,shards,request ids,cron jobs,large jobs,calendars";
    let mut ratios = Vec::new();
    for kind in std::env::var("BELFRY_KINDS").unwrap_or(all.into()).split(',') {
        let budget = format!("{BUDGET_MIB}MiB");
        let arguments = ["serve", "--memory-budget", &budget];
        let mut server = Server::launch(Folder::new(), &arguments, &[]).await;
        let idle = server.process.memory("RssAnon");
        server.client.set_calendar(Calendar::new("c")).await.unwrap();
        let sharded = Job::new("sharded", "hangs").shards(1000).overlap(Overlap::Allow);
        server.schedule(sharded.max_waiting(100_000)).await;
        let hang = |_: Context, ()| std::future::pending::<()>();
        let fail = async |_: Context, ()| Err::<(), _>(std::io::Error::other("x".repeat(100)));
        let worker =
            || server.rust_worker().slots(100_000).handle("hangs", hang).handle("fails", fail);
        let workers = [(); 8].map(|()| start_worker(worker()));

        let adds = stream::iter(0..).map(|step| add(kind, step, &server.client)).buffered(16);
        let refusal = adds.try_fold((), async |(), ()| Ok(())).await.unwrap_err();
        assert_has(&refusal.to_string(), "memory budget");
        let peak = server.process.memory("VmHWM");
        drop(workers);
        server.crash_and_revive().await;
        let ratio = |bytes: usize| (bytes - idle) as f64 / (BUDGET_MIB * MIB) as f64;
        let (peak, loaded) = (ratio(peak), ratio(server.process.memory("RssAnon")));
        println!("{kind}: {peak:.2} of the budget at the peak, and {loaded:.2} after a restart");
        ratios.push((kind.to_owned(), peak));
    }
    // The default budget is a third of the memory.
    assert!(ratios.iter().all(|(_, peak)| *peak < 3.0), "{ratios:?}");
}
