//! A worker's stream, from its end of the network to the real `Workers` service.

use std::{cell::Cell, rc::Rc, time::Duration};

use futures_util::StreamExt;
use tokio::{sync::mpsc, time::Instant};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{
    Code, Status, Streaming,
    codec::{Codec, EncodeBody},
};
use tonic_prost::ProstCodec;

use super::pipe::Pipe;
use crate::{
    api,
    server::Running,
    swarm::Fault,
    world::{World, trace},
};

/// A worker's way to the server, which outlasts its connections and its processes.
pub struct Route {
    pub world: Rc<World>,
    pub name: String,
    /// Until when nothing gets to the server, and until when nothing gets back.
    blocked: [Cell<Instant>; 2],
}

const UP: usize = 0;
const DOWN: usize = 1;
const WAYS: [&[usize]; 3] = [&[UP], &[DOWN], &[UP, DOWN]];

impl Route {
    pub fn new(world: Rc<World>, name: String) -> Self {
        Self { world, name, blocked: [Cell::new(Instant::now()), Cell::new(Instant::now())] }
    }

    pub fn partition(&self, length: Duration) {
        for &way in self.world.pick(&WAYS) {
            self.blocked[way].update(|until| until.max(Instant::now() + length));
        }
    }

    fn arrival(&self, way: usize) -> Instant {
        Instant::now().max(self.blocked[way].get()) + self.world.latency(&self.name)
    }
}

#[allow(clippy::large_enum_variant, reason = "nearly all are requests")]
pub enum Up {
    Connect,
    Request(api::WorkRequest),
    CloseSending,
    Reset,
}

pub enum Down {
    Connected,
    Response(api::WorkResponse),
    Ended,
}

pub struct Connection {
    route: Rc<Route>,
    up: Pipe<Up>,
    pub down: Pipe<Down>,
}

impl Connection {
    pub fn open(route: &Rc<Route>) -> Rc<Self> {
        let connection =
            Rc::new(Self { route: route.clone(), up: Pipe::default(), down: Pipe::default() });
        connection.send(Up::Connect);
        route.world.spawn(connection.clone().serve());
        connection
    }

    pub fn send(&self, message: Up) {
        self.up.send(self.route.arrival(UP), message);
    }

    fn reply(&self, message: Down) {
        self.down.send(self.route.arrival(DOWN), message);
    }

    /// Perhaps breaks it, in one way or another.
    pub fn maybe_break(&self) {
        let Route { world, name, .. } = &*self.route;
        if world.strikes(Fault::Reset, 6, name) {
            self.up.cut(world.number(0..3), Some((self.route.arrival(UP), Up::Reset)));
            self.down.cut(world.number(0..3), Some((self.route.arrival(DOWN), Down::Ended)));
        } else if world.strikes(Fault::BlackHole, 8, name) {
            for &way in world.pick(&WAYS) {
                match way {
                    UP => self.up.cut(world.number(0..3), None),
                    _ => self.down.cut(world.number(0..3), None),
                }
            }
        }
    }

    async fn serve(self: Rc<Self>) {
        if let Up::Connect = self.up.receive().await
            && let Some(server) = self.route.world.server.reach_any(&self.route.world)
        {
            self.reply(Down::Connected);
            tokio::select! {
                biased;
                () = server.died.cancelled() => {}
                ended = self.work(&server) => self.check(ended),
            }
        }
        self.reply(Down::Ended);
    }

    async fn work(&self, server: &Running) -> Result<(), Status> {
        let (requests, body) = mpsc::unbounded_channel();
        let mut codec = ProstCodec::<api::WorkRequest, api::WorkRequest>::default();
        let body = UnboundedReceiverStream::new(body);
        let body = EncodeBody::new_client(codec.encoder(), body, None, None);
        let stream = Streaming::new_request(codec.decoder(), body, None, None);
        let call = server.process.workers().work(server.process.request(stream));
        let mut responses = call.await?.into_inner();
        let mut requests = Requests(Some(requests));
        loop {
            tokio::select! {
                biased;
                response = responses.next() => match response.transpose()? {
                    Some(response) => self.reply(Down::Response(response)),
                    None => return Ok(()),
                },
                message = self.up.receive() => match message {
                    Up::Request(request) => requests.send(Ok(request)),
                    Up::CloseSending => requests.0 = None,
                    Up::Connect | Up::Reset => return Ok(()),
                },
            }
        }
    }

    /// A real worker takes any other status as a refusal, and exits for good.
    fn check(&self, ended: Result<(), Status>) {
        let Err(status) = ended else { return };
        let Route { world, name, .. } = &*self.route;
        trace!(world, "{name}'s stream ends: {}", status.message());
        let may_come_back = matches!(status.code(), Code::Unavailable | Code::Aborted);
        assert!(may_come_back, "{name} was sent away: {status}");
    }
}

/// What the service reads. Unless the worker has closed it, it ends with an error, as a broken one does.
struct Requests(Option<mpsc::UnboundedSender<Result<api::WorkRequest, Status>>>);

impl Requests {
    fn send(&self, item: Result<api::WorkRequest, Status>) {
        if let Some(sender) = &self.0 {
            sender.send(item).ok();
        }
    }
}

impl Drop for Requests {
    fn drop(&mut self) {
        self.send(Err(Status::unavailable("the connection was reset")));
    }
}
