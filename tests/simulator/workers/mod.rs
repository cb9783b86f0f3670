//! A worker's machine. The real `Session` decides everything; this carries its actions out.

mod connection;
mod handler;
mod pipe;

use std::{collections::BTreeMap, future::pending, rc::Rc, time::Duration};

use belfry_checker::{Ack, Freeze, Report};
use belfry_client::{
    StopReason,
    protocol::{Action, Session},
};
use connection::{Connection, Down, Route, Up};
use handler::Handler;
use tokio::time::{Instant, sleep, timeout_at};

use crate::{
    api,
    clients::{HANDLERS, QUEUES, duration, labels},
    swarm::{Fault, Feature},
    world::{World, ms, trace},
};

/// Starts the worker again whenever it has ended. The first can take every run.
pub async fn run(world: Rc<World>, place: u64) {
    let name = format!("worker{place}");
    let rate = world.clock_rate(&name);
    let lease = ms(world.pick(&[1000, 1000, 2000, 3000, 8000]));
    let mut hello = api::Hello {
        name: name.clone(),
        handlers: HANDLERS.map(String::from).into(),
        slots: world.pick(&[1, 2, 4, 8]),
        lease: Some(duration(lease)),
        labels: labels(),
        ..Default::default()
    };
    if place > 0 && world.one_in(2) {
        hello.handlers.truncate(world.number(1..3) as usize);
        hello.queues.extend(world.uses(Feature::Queues, 3).then(|| world.pick(&QUEUES).into()));
        hello.labels.retain(|_, _| world.one_in(2));
    }
    let route = Rc::new(Route::new(world.clone(), name));
    loop {
        let mut process = Process {
            session: Session::new(hello.clone(), world.number(0..u64::MAX)),
            route: &route,
            began: Instant::now(),
            rate,
            lease,
            connection: None,
            handlers: BTreeMap::new(),
            fences: BTreeMap::new(),
            ids: Vec::new(),
        };
        process.live().await;
        // Its successor may say that it is dead, as the command worker does.
        hello.replaces = if world.one_in(2) { process.ids.clone() } else { Vec::new() };
        drop(process);
        sleep(world.spell()).await;
    }
}

struct Process<'a> {
    route: &'a Rc<Route>,
    session: Session,
    began: Instant,
    /// How fast its clock runs.
    rate: f64,
    lease: Duration,
    connection: Option<Rc<Connection>>,
    /// By slot.
    handlers: BTreeMap<usize, Handler>,
    /// By attempt.
    fences: BTreeMap<String, u64>,
    /// The worker ids that it has had.
    ids: Vec<String>,
}

impl Process<'_> {
    fn clock(&self) -> Duration {
        self.began.elapsed().mul_f64(self.rate)
    }

    /// When its clock will show `time`.
    fn when(&self, time: Duration) -> Instant {
        self.began + time.min(self.clock() + ms(60_000)).div_f64(self.rate)
    }

    /// Returns when it exits or is killed.
    async fn live(&mut self) {
        let world = &*self.route.world;
        let mut next_trouble = Instant::now() + world.millis(1..1500);
        while self.act() {
            let ends = self.handlers.values().map(|handler| handler.ends);
            let timers =
                ends.chain(self.drop_time()).chain([self.when(self.session.next_timeout())]);
            let wake = timers.fold(next_trouble, Instant::min).max(Instant::now() + ms(1));
            let arrival = async {
                match &self.connection {
                    Some(connection) => connection.down.receive().await,
                    None => pending().await,
                }
            };
            if let Ok(message) = timeout_at(wake, arrival).await {
                self.receive(message);
            } else if next_trouble <= Instant::now() {
                if !self.survive_trouble().await {
                    break;
                }
                next_trouble = Instant::now() + world.millis(1..1500);
            }
        }
        self.disconnect();
        for handler in std::mem::take(&mut self.handlers).into_values() {
            handler.finish(world);
        }
    }

    async fn survive_trouble(&mut self) -> bool {
        let Route { world, name, .. } = &**self.route;
        self.connection.as_ref().inspect(|connection| connection.maybe_break());
        if world.strikes(Fault::Partition, 6, name) {
            self.route.partition(self.outage());
        }
        if world.strikes(Fault::WorkerShutdown, 20, name) {
            self.session.handle_shutdown(self.clock(), world.millis(0..2000));
        }
        if world.strikes(Fault::WorkerFreeze, 12, name) {
            let from = world.now();
            sleep(self.outage()).await;
            world.history().freezes.push(Freeze { worker: name.clone(), from, until: world.now() });
        }
        !world.strikes(Fault::WorkerKill, 16, name)
    }

    /// What is hard about a lease happens as it ends, so many outages last about that long.
    fn outage(&self) -> Duration {
        let world = &self.route.world;
        match world.one_in(2) {
            true => world.trouble_for(self.lease * world.number(70..150) as u32 / 100),
            false => world.spell(),
        }
    }

    /// When the runtime drops the exclusive handlers that have not stopped, at the very latest.
    fn drop_time(&self) -> Option<Instant> {
        let has_any = self.handlers.values().any(|handler| handler.is_exclusive);
        self.session.deadline().filter(|_| has_any).map(|deadline| self.when(deadline))
    }

    fn receive(&mut self, message: Down) {
        let Route { world, name, .. } = &**self.route;
        match message {
            Down::Connected => self.session.handle_connected(),
            Down::Ended => {
                self.connection = None;
                self.session.handle_disconnected(self.clock());
            }
            Down::Response(response) => {
                trace!(world, "{name} <- {response:?}");
                let mut history = world.history();
                for firing in &response.firings {
                    self.fences.insert(firing.attempt.clone(), firing.fence);
                    history.firings.push(firing.clone());
                }
                for api::Ack { attempt, accepted, .. } in &response.acks {
                    history.acks.push(Ack { fence: self.fences[attempt], accepted: *accepted });
                }
                self.session.handle_response(self.clock(), response);
            }
        }
    }

    /// Does all that is due. False if the session is over.
    fn act(&mut self) -> bool {
        let Route { world, name, .. } = &**self.route;
        let now = self.clock();
        self.end_handlers();
        self.session.handle_timeout(now);
        while let Some(action) = self.session.poll_action() {
            match &action {
                Action::Start { slot, firing } => {
                    trace!(world, "{name} starts {} in slot {slot}", firing.attempt)
                }
                action => trace!(world, "{name} {action:?}"),
            }
            match action {
                Action::Connect => self.connection = Some(Connection::open(self.route)),
                Action::Disconnect => self.disconnect(),
                Action::CloseSending => self.send(Up::CloseSending),
                Action::Joined { worker_id, .. } => self.ids.push(worker_id),
                Action::Start { slot, firing } => {
                    self.handlers
                        .insert(slot, Handler::start(world, &firing, self.session.updates()));
                }
                Action::Stop { slot, reason } => {
                    if let Some(handler) = self.handlers.get_mut(&slot) {
                        handler.stop(world, reason);
                    }
                }
                Action::Note(_) => {}
                Action::Exit { .. } => return false,
            }
        }
        while let Some(request) = self.session.poll_request(now) {
            trace!(world, "{name} -> {request:?}");
            let reports = request.results.iter();
            let report = |result: &api::AttemptResult| Report {
                fence: self.fences[&result.attempt],
                result: result.clone(),
            };
            world.history().reports.extend(reports.map(report));
            self.send(Up::Request(request));
        }
        true
    }

    fn end_handlers(&mut self) {
        let (Route { world, name, .. }, now) = (&**self.route, Instant::now());
        if self.session.deadline().is_some_and(|deadline| deadline <= self.clock()) {
            let exclusive = self.handlers.values_mut().filter(|handler| handler.is_exclusive);
            exclusive.for_each(|handler| handler.cut_short(now, StopReason::LeaseDeadline));
        }
        let ended = self.handlers.extract_if(.., |_, handler| handler.ends <= now);
        for (_, handler) in ended.collect::<Vec<_>>() {
            let result = handler.finish(world);
            trace!(world, "{name} ends {} as {:?}", result.attempt, result.outcome());
            self.session.handle_result(self.clock(), result);
        }
    }

    fn send(&self, message: Up) {
        if let Some(connection) = &self.connection {
            connection.send(message);
        }
    }

    fn disconnect(&mut self) {
        self.send(Up::Reset);
        self.connection = None;
    }
}
