//! One seed, from its start to the checker's verdict.

use std::{collections::BTreeMap, rc::Rc, time::Duration};

use belfry_checker::{History, check};
use tokio::{
    runtime,
    task::LocalSet,
    time::{sleep, sleep_until, timeout},
};

use crate::{
    clients::{Client, closing, deployer, inspector, operator, reader, submitter},
    server,
    swarm::Fault,
    workers,
    world::{World, trace},
};

/// In simulated time. A sound seed takes well under a minute.
const TIME_LIMIT: Duration = Duration::from_secs(400);

#[derive(PartialEq)]
pub struct Outcome {
    pub history: History,
    pub faults: BTreeMap<Fault, usize>,
    /// Empty if every promise held.
    pub failures: Vec<String>,
}

/// Every actor is a task on one thread, and the clock jumps whenever all of them are waiting.
pub fn simulate(seed: u64, is_tracing: bool) -> Outcome {
    let mut runtime = runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    LocalSet::new().block_on(&runtime, async {
        let world = World::new(seed, is_tracing);
        trace!(world, "seed {seed} has {:?}", world.swarm.features);
        trace!(world, "seed {seed} has {:?}", world.swarm.faults);
        let story = timeout(TIME_LIMIT, world.spawn(story(world.clone())));
        let is_complete = tokio::select! {
            biased;
            () = world.panicked.notified() => false,
            ended = story => ended.is_ok(),
        };
        let history = std::mem::take(&mut *world.history());
        let failures = match world.panic.take() {
            Some(panic) => vec![panic],
            None if !is_complete => vec!["a call or the event stream hangs".to_owned()],
            None => check(&history).iter().map(ToString::to_string).collect(),
        };
        Outcome { history, faults: world.faults.take(), failures }
    })
}

async fn story(world: Rc<World>) {
    let client = Client::new(&world);
    world.spawn(server::run(world.clone()));
    world.spawn(reader::run(client.clone()));
    for place in 0..world.pick(&[1, 2, 2, 3, 3]) {
        world.spawn(workers::run(world.clone(), place));
    }
    let users = [
        world.spawn(deployer::run(client.clone())),
        world.spawn(submitter::run(client.clone())),
        world.spawn(operator::run(client.clone())),
        world.spawn(operator::run(client.clone())),
        world.spawn(inspector::run(client.clone())),
    ];
    sleep(world.millis(4_000..20_000)).await;

    world.stop_faults();
    for user in users {
        user.await.unwrap();
    }
    client.await_repeats().await;
    sleep_until(world.trouble_ends.get()).await;
    closing::run(&client).await;
}
