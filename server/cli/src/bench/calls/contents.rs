//! What the server holds while its calls are timed.

use std::time::SystemTime;

use belfry_client::{NewRun, proto};

use super::TIMES;
use crate::bench::{
    conditions::{HANDLER, job_name},
    crew::{FAILER, YIELDER, identity},
    cron::yearly,
    rig::{DAY, Rig},
};

/// Their runs are mixed throughout the history, and no handler is used on both.
pub const QUEUES: [&str; 2] = ["mail", "reports"];
/// The history is made in this many rounds, so that few runs wait at a time.
const ROUNDS: u32 = 20;
const RUNS_PER_FAILURE: u32 = 1000;

/// Each list has a run for each time that a call is made.
pub struct Contents {
    /// Spread over the history.
    pub failed: Vec<String>,
    pub waiting: Vec<String>,
    pub jobs: u32,
    /// When half of the history had been made.
    pub midway: SystemTime,
}

impl Contents {
    pub async fn load(rig: &Rig, n: u32) -> anyhow::Result<Self> {
        let (far, jobs) = (SystemTime::now() + 100 * DAY, (n / 10).max(TIMES));
        rig.declare((0..jobs).map(|number| yearly(rig, number, far))).await?;
        // The first job is a quiet one, whose only run is at the far end of the history.
        rig.client.run_job(job_name(0)).await?;
        rig.wait_until_recorded(1).await?;
        rig.check_each_ran_once(vec![identity(&job_name(0))])?;

        let (mut failed, mut midway) = (Vec::new(), SystemTime::now());
        for round in 0..ROUNDS {
            let count = n / ROUNDS + u32::from(round < n % ROUNDS);
            let mut made = rig.enqueue(count, |number| finishing(rig, number)).await?;
            let failing = (0..TIMES / ROUNDS).map(|_| NewRun::new(FAILER));
            let ids = rig.client.enqueue_all(failing).await?;
            made.extend(ids.iter().map(|id| identity(id)));
            failed.extend(ids);
            rig.wait_until_recorded(made.len() as u32).await?;
            rig.check_each_ran_once(made)?;
            if round < ROUNDS / 2 {
                midway = SystemTime::now();
            }
        }

        let later = |number| rig.conditions.run(number).at(far);
        let waiting =
            rig.client.enqueue_all((0..TIMES).map(|_| NewRun::new(HANDLER).at(far))).await?;
        rig.enqueue(n / 10, later).await?;
        Ok(Self { failed, waiting, jobs, midway })
    }
}

fn finishing(rig: &Rig, number: u32) -> proto::NewRun {
    let (queue, handler) = match number {
        _ if number.is_multiple_of(RUNS_PER_FAILURE) => (QUEUES[0], FAILER),
        _ if number.is_multiple_of(2) => (QUEUES[0], HANDLER),
        _ => (QUEUES[1], YIELDER),
    };
    proto::NewRun { handler: handler.into(), ..rig.conditions.run(number).queue(queue).into() }
}
