//! A server's addresses, of which a client uses one until it fails.

use std::{
    fmt,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use tonic::transport::Channel;

use crate::{Error, Tls, transport::Transport};

#[derive(Debug)]
pub(crate) struct Nodes {
    /// Never empty.
    all: Vec<Node>,
    current: AtomicUsize,
}

#[derive(Debug)]
struct Node {
    transport: Transport,
    /// Made by the first call, since making it needs a Tokio runtime.
    channel: OnceLock<Channel>,
}

/// The node that was in use at some time.
#[derive(Clone, Copy)]
pub(crate) struct Chosen<'a> {
    nodes: &'a Nodes,
    index: usize,
}

impl Nodes {
    /// `urls` has commas between them.
    pub fn parse(urls: &str) -> Result<Arc<Self>, Error> {
        let has_others = urls.contains(',');
        let parse = |url: &str| match has_others {
            true => Transport::new(url.trim()).map(Transport::one_of_several),
            false => Transport::new(url),
        };
        urls.split(',').map(parse).collect::<Result<Vec<_>, _>>().map(Self::of)
    }

    pub fn of(transports: Vec<Transport>) -> Arc<Self> {
        let node = |transport| Node { transport, channel: OnceLock::new() };
        Arc::new(Self { all: transports.into_iter().map(node).collect(), current: 0.into() })
    }

    pub fn with_tls(&self, tls: &Tls) -> Result<Arc<Self>, Error> {
        let secured = self.transports().map(|transport| transport.with_tls(tls.clone()));
        secured.collect::<Result<Vec<_>, _>>().map(Self::of)
    }

    pub fn transports(&self) -> impl ExactSizeIterator<Item = &Transport> {
        self.all.iter().map(|node| &node.transport)
    }

    pub fn current(&self) -> Chosen<'_> {
        Chosen { nodes: self, index: self.current.load(Relaxed) }
    }

    /// What is wrong with the set-up of TLS, if that is why connections are failing.
    pub fn mistake(&self) -> Option<String> {
        self.transports().find_map(Transport::mistake)
    }
}

impl<'a> Chosen<'a> {
    pub fn transport(self) -> &'a Transport {
        &self.nodes.all[self.index].transport
    }

    pub fn channel(self) -> Channel {
        let node = &self.nodes.all[self.index];
        node.channel.get_or_init(|| node.transport.connect_lazily()).clone()
    }

    pub async fn connect(self) -> Result<(), Error> {
        let channel = self.transport().connect().await?;
        self.nodes.all[self.index].channel.get_or_init(|| channel);
        Ok(())
    }

    /// Goes on to the next node, unless another call has already left this one.
    pub fn move_on(self) {
        let next = (self.index + 1) % self.nodes.all.len();
        self.nodes.current.compare_exchange(self.index, next, Relaxed, Relaxed).ok();
    }
}

impl fmt::Display for Nodes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let urls: Vec<_> = self.transports().map(ToString::to_string).collect();
        f.write_str(&urls.join(","))
    }
}
