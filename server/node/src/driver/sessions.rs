//! The way from the committer to each worker's stream.

use std::collections::BTreeMap;

use belfry_engine::{Outbound, SessionId};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tonic::Status;

/// A worker that leaves this many messages unread loses its stream. It loses nothing else: when it
/// reconnects, what it holds is sent again.
const MAILBOX_MESSAGES: usize = 8192;

type Letter = Result<Box<Outbound>, Status>;

/// What is to be sent on one stream. It ends when the stream should.
pub(crate) type Mailbox = mpsc::Receiver<Letter>;

#[derive(Default)]
pub(crate) struct Sessions(Mutex<Registry>);

#[derive(Default)]
struct Registry {
    /// Ordered, so that streams end in the same order each time that a simulation is repeated.
    senders: BTreeMap<SessionId, mpsc::Sender<Letter>>,
    last_id: SessionId,
    closed: bool,
}

impl Sessions {
    pub fn open(&self) -> (SessionId, Mailbox) {
        let (sender, mailbox) = mpsc::channel(MAILBOX_MESSAGES);
        let mut registry = self.0.lock();
        registry.last_id += 1;
        let id = registry.last_id;
        if !registry.closed {
            registry.senders.insert(id, sender);
        }
        (id, mailbox)
    }

    /// Ends a stream once it has sent what it already has.
    pub fn end(&self, id: SessionId, status: Status) {
        if let Some(sender) = self.0.lock().senders.remove(&id) {
            sender.try_send(Err(status)).ok();
        }
    }

    pub(super) fn deliver(&self, messages: Vec<(SessionId, Outbound)>) {
        let senders = &mut self.0.lock().senders;
        for (id, message) in messages {
            if senders
                .get(&id)
                .is_some_and(|sender| sender.try_send(Ok(Box::new(message))).is_err())
            {
                senders.remove(&id);
            }
        }
    }

    pub(super) fn close(&self) {
        let mut registry = self.0.lock();
        registry.closed = true;
        registry.senders.clear();
    }
}
