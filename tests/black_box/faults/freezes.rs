//! `SIGSTOP`, and traffic that is silently dropped, while an exclusive attempt is running.

use tokio::time::sleep;

use super::rig::{LEASE, Rig};
use crate::harness::*;

async fn freeze_a_worker(rig: &mut Rig) {
    let holder = rig.hold_on().await;
    rig.await_takeover(async |rig| rig.workers[holder].process.signal(Signal::STOP)).await;
    rig.workers[holder].process.signal(Signal::CONT);
}

async fn freeze_the_server(rig: &mut Rig) {
    rig.hold_on().await;
    rig.await_takeover(async |rig| {
        rig.server.process.signal(Signal::STOP);
        sleep(LEASE + millis(500)).await;
        rig.server.process.signal(Signal::CONT);
    })
    .await;
}

async fn cut_off_a_worker_and_the_submitters(rig: &mut Rig) {
    let holder = rig.hold_on().await;
    rig.await_takeover(async |rig| {
        rig.workers[holder].proxy.drop_traffic();
        rig.proxy.drop_traffic();
    })
    .await;
    sleep(millis(200)).await;
    rig.workers[holder].proxy.reset();
    rig.proxy.reset();
}

/// Pauses that end on either side of the worker's deadline and of the server's.
async fn freeze_something_briefly(rig: &mut Rig) {
    let holder = rig.hold_on().await;
    let pause = LEASE.mul_f64(0.3 + rig.random.f64());
    let process =
        if rig.random.bool() { &mut rig.server.process } else { &mut rig.workers[holder].process };
    process.signal(Signal::STOP);
    sleep(pause).await;
    process.signal(Signal::CONT);
}

async fn each_in_turn(mut rig: Rig, rounds: usize) {
    for fault in (0..4).cycle().take(4 * rounds) {
        match fault {
            0 => freeze_a_worker(&mut rig).await,
            1 => freeze_the_server(&mut rig).await,
            2 => cut_off_a_worker_and_the_submitters(&mut rig).await,
            _ => freeze_something_briefly(&mut rig).await,
        }
        rig.let_go().await;
        rig.await_progress().await;
    }
    rig.judge().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn freezes_and_dropped_traffic_break_no_promise() {
    each_in_turn(Rig::start().await, 1).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "takes minutes"]
async fn soak_of_40_freezes_and_cuts() {
    each_in_turn(Rig::start().await, 10).await;
}
