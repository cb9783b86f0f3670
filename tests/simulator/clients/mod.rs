//! The users of the server, and their unreliable way to it.

pub mod closing;
mod definitions;
pub mod deployer;
pub mod inspector;
pub mod operator;
pub mod reader;
mod rpc;
pub mod submitter;

use std::{cell::RefCell, ops::Range, rc::Rc, time::Duration};

use belfry_checker::{Answer, Call};
pub use definitions::{HANDLERS, QUEUES, duration, labels, payload};
pub use rpc::Rpc;
use tokio::{
    task::JoinHandle,
    time::{sleep, timeout},
};
use tonic::Code;

use crate::{
    api::{self, event::Type},
    swarm::{Fault, Feature},
    world::{World, pause, trace},
};

/// A try is given up after this long, and whatever it has not yet handed to the engine is dropped.
const PATIENCE: Duration = Duration::from_millis(1500);
/// Users act on runs that they have heard of in this many of the latest events.
const RECENT_EVENTS: usize = 40;

#[derive(Clone)]
pub struct Client {
    world: Rc<World>,
    repeats: Rc<RefCell<Vec<JoinHandle<()>>>>,
}

impl Client {
    pub fn new(world: &Rc<World>) -> Self {
        Self { world: world.clone(), repeats: Rc::default() }
    }

    /// Waits before a user's next act. False once the user is to stop.
    async fn idle(&self, millis: Range<u64>) -> bool {
        sleep(self.world.millis(millis)).await;
        !self.world.is_calm()
    }

    fn request_id(&self) -> String {
        self.world.unique("request")
    }

    /// Tries until there is an answer.
    async fn call<R: Rpc>(&self, request: R) -> Answer<R::Response> {
        loop {
            match self.try_once(request.clone()).await {
                Answer::Unknown => sleep(self.world.millis(20..500)).await,
                answer => return answer,
            }
        }
    }

    /// Makes a call that has a request id, and so may also arrive again long after it succeeded.
    async fn change<R: Rpc>(&self, request: R) -> Answer<R::Response> {
        let answer = self.call(request.clone()).await;
        if answer.ok().is_some() && self.world.strikes(Fault::RepeatedCall, 4, "client") {
            let (client, delay) = (self.clone(), self.world.spell());
            let repeat = async move {
                sleep(delay).await;
                client.try_once(request).await;
            };
            self.repeats.borrow_mut().push(self.world.spawn(repeat));
        }
        answer
    }

    pub async fn await_repeats(&self) {
        for repeat in self.repeats.take() {
            repeat.await.unwrap();
        }
    }

    async fn try_once<R: Rpc>(&self, request: R) -> Answer<R::Response> {
        let (world, sent) = (&self.world, self.world.now());
        trace!(world, "client -> {request:?}");
        let answer = timeout(PATIENCE, self.travel(request.clone())).await.ok().flatten();
        let answer = answer.unwrap_or(Answer::Unknown);
        trace!(world, "client <- {answer:?}, to the call at {sent:?}");
        let call = request.exchange(answer.clone()).map(|exchange| Call { sent, exchange });
        world.history().calls.extend(call);
        answer
    }

    async fn travel<R: Rpc>(&self, request: R) -> Option<Answer<R::Response>> {
        let world = &self.world;
        pause(world.latency("client")).await;
        let server = world.server.reach_any(world)?;
        if world.strikes(Fault::LostRequest, 15, "client") {
            return None;
        }
        let result = tokio::select! {
            biased;
            () = server.died.cancelled() => return None,
            result = request.send(&server.process) => result,
        };
        if world.strikes(Fault::LostReply, 8, "client") {
            return None;
        }
        pause(world.latency("client")).await;
        let status = match result {
            Ok(response) => return Some(Answer::Ok(response)),
            Err(status) => status,
        };
        trace!(world, "   {:?}: {}", status.code(), status.message());
        match status.code() {
            Code::Unavailable => None,
            Code::NotFound => Some(Answer::NotFound),
            Code::InvalidArgument | Code::FailedPrecondition | Code::ResourceExhausted => {
                Some(Answer::Refused)
            }
            Code::OutOfRange if world.has(Feature::ShortRetention) => Some(Answer::Refused),
            _ => panic!("a call failed in a way that it never should: {status}"),
        }
    }

    /// One of the latest events, of one of these types.
    fn recent(&self, types: &[Type]) -> Option<api::Event> {
        let history = self.world.history();
        let events = history.events.iter().rev().take(RECENT_EVENTS).map(|seen| &seen.event);
        let events: Vec<_> = events.filter(|event| types.contains(&event.r#type())).collect();
        (!events.is_empty()).then(|| self.world.pick(&events).clone())
    }
}
