//! Reading a request's messages whole, and weighing each before anything decodes it.

use std::{sync::Arc, time::Duration};

use belfry_proto::limits;
use bytes::{Buf, BufMut, Bytes, BytesMut};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::time::{Instant, sleep, timeout};
use tonic::{Status, body::Body};

use super::{
    lane::{CALL_BYTES, Charge, Lane},
    methods::Method,
};

/// gRPC puts a byte that says whether it is compressed, and its length, before each message.
const PREFIX_BYTES: usize = 5;
const ROOM_POLL: Duration = Duration::from_millis(10);
/// A stream that waits is not read, and so uses up its connection's window. The messages that have
/// the room may need that window in order to arrive.
const MAX_WAIT_FOR_ROOM: Duration = Duration::from_secs(2);

pub(super) struct Message {
    /// With its prefix.
    pub bytes: Bytes,
    list_bytes: usize,
    pub charge: Option<Charge>,
}

impl Message {
    /// About the memory that it takes once decoded, which also stands for the work that it asks for.
    pub fn weight(&self) -> usize {
        self.bytes.len() + self.list_bytes
    }
}

pub(super) struct Messages {
    body: Body,
    unread: Bytes,
    method: &'static Method,
    lane: Arc<Lane>,
}

impl Messages {
    pub fn new(body: Body, method: &'static Method, lane: Arc<Lane>) -> Self {
        Self { body, unread: Bytes::new(), method, lane }
    }

    pub async fn only(&mut self) -> Result<Message, Status> {
        let message = if self.has_more().await? { Some(self.read().await?) } else { None };
        match message {
            Some(message) if !self.has_more().await? => Ok(message),
            _ => Err(Status::invalid_argument("this call takes exactly one request")),
        }
    }

    /// The same messages. Each is charged for until its reader comes back for the next.
    pub fn into_body(mut self) -> Body {
        let frames = async_stream::stream! {
            // A stream that says nothing has no lease that could end it.
            let first = timeout(limits::MAX_ARRIVAL_TIME, self.has_more()).await;
            let mut has_more = first.unwrap_or_else(|_| Err(too_slow()));
            let failure = loop {
                let read = match has_more {
                    Ok(true) => timeout(limits::MAX_ARRIVAL_TIME, self.read()).await,
                    Ok(false) => return,
                    Err(status) => break status,
                };
                match read.unwrap_or_else(|_| Err(too_slow())) {
                    Ok(Message { bytes, charge: _held, .. }) => yield Ok(Frame::data(bytes)),
                    Err(status) => break status,
                }
                has_more = self.has_more().await;
            };
            yield Err(failure);
        };
        Body::new(StreamBody::new(frames))
    }

    pub async fn discard(&mut self) {
        self.unread = Bytes::new();
        while let Some(Ok(_)) = self.body.frame().await {}
    }

    async fn has_more(&mut self) -> Result<bool, Status> {
        while self.unread.is_empty() {
            let Some(frame) = self.body.frame().await else { return Ok(false) };
            self.unread = frame?.into_data().unwrap_or_default();
        }
        Ok(true)
    }

    async fn read(&mut self) -> Result<Message, Status> {
        while self.unread.len() < PREFIX_BYTES {
            let start = std::mem::take(&mut self.unread);
            self.expect_more().await?;
            self.unread = [&start[..], &self.unread].concat().into();
        }
        let (is_compressed, length) = (self.unread[0] != 0, (&self.unread[1..]).get_u32() as usize);
        let most = self.method.most_request_bytes;
        if length > most {
            let message = format!("the request must be at most {most} bytes; send it in parts");
            return Err(Status::invalid_argument(message));
        }
        if is_compressed {
            return Err(Status::unimplemented("the server takes no compressed requests"));
        }
        let charge = if length > CALL_BYTES { Some(self.reserve(length).await?) } else { None };
        let bytes = self.take(PREFIX_BYTES + length).await?;
        Ok(Message { list_bytes: self.method.list_bytes(&bytes[PREFIX_BYTES..])?, bytes, charge })
    }

    /// A stream waits a little for room, since ending a worker's would only make it send all again.
    async fn reserve(&mut self, bytes: usize) -> Result<Charge, Status> {
        let began = Instant::now();
        loop {
            match self.lane.reserve(bytes) {
                Err(_) if self.method.has_many_requests && began.elapsed() < MAX_WAIT_FOR_ROOM => {
                    sleep(ROOM_POLL).await
                }
                outcome => return outcome,
            }
        }
    }

    async fn take(&mut self, count: usize) -> Result<Bytes, Status> {
        if self.unread.len() >= count {
            return Ok(self.unread.split_to(count));
        }
        let mut taken = BytesMut::with_capacity(count);
        while taken.len() < count {
            self.expect_more().await?;
            taken.put((&mut self.unread).take(count - taken.len()));
        }
        Ok(taken.freeze())
    }

    async fn expect_more(&mut self) -> Result<(), Status> {
        let cut_short = || Status::unavailable("the request ended in the middle of a message");
        self.has_more().await?.then_some(()).ok_or_else(cut_short)
    }
}

pub(super) fn too_slow() -> Status {
    let time = limits::MAX_ARRIVAL_TIME;
    Status::deadline_exceeded(format!("the request did not arrive within {time:?}"))
}

#[cfg(test)]
mod tests {
    use belfry_proto::v1::{Pong, WorkRequest};
    use futures_util::{StreamExt, stream};
    use prost::Message as _;
    use tonic::Code;

    use super::*;
    use crate::intake::{lane::Lanes, methods::Kind};

    fn pong(id_bytes: usize) -> Vec<u8> {
        let pong = Some(Pong { id: "x".repeat(id_bytes) });
        let message = WorkRequest { pong, ..Default::default() }.encode_to_vec();
        [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat()
    }

    /// A worker's stream that brings `bytes` in pieces of this size, and then falls silent.
    fn arriving(bytes: &[u8], piece: usize) -> Body {
        let frame = |piece| Ok::<_, Status>(Frame::data(Bytes::copy_from_slice(piece)));
        let frames = stream::iter(bytes.chunks(piece).map(frame).collect::<Vec<_>>());
        let body = Body::new(StreamBody::new(frames.chain(stream::pending())));
        let lane = Lanes::new(0).of(Kind::Work).clone();
        Messages::new(body, Method::at("/belfry.v1.Workers/Work"), lane).into_body()
    }

    #[tokio::test]
    async fn messages_come_out_whole_however_they_were_cut() {
        let messages = [pong(1), vec![0; PREFIX_BYTES], pong(CALL_BYTES), pong(9)];
        for piece in (1..30).chain([usize::MAX]) {
            let mut body = arriving(&messages.concat(), piece);
            for message in &messages {
                assert_eq!(body.frame().await.unwrap().unwrap().into_data().unwrap(), message);
            }
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_workers_large_message_waits_for_room_and_is_not_shed() {
        let lane = Lanes::new(0).of(Kind::Work).clone();
        let others = lane.reserve(usize::MAX / 2).unwrap();
        let body = Body::new(http_body_util::Full::new(Bytes::from(pong(CALL_BYTES))));
        let mut body = Messages::new(body, Method::at("/belfry.v1.Workers/Work"), lane).into_body();
        assert!(timeout(Duration::from_secs(1), body.frame()).await.is_err());
        drop(others);
        assert_eq!(body.frame().await.unwrap().unwrap().into_data().unwrap(), pong(CALL_BYTES));
    }

    #[tokio::test(start_paused = true)]
    async fn a_stream_that_finds_no_room_lets_go_of_its_connection() {
        let lane = Lanes::new(0).of(Kind::Work).clone();
        let _others = lane.reserve(usize::MAX / 2).unwrap();
        let body = Body::new(http_body_util::Full::new(Bytes::from(pong(CALL_BYTES))));
        let mut body = Messages::new(body, Method::at("/belfry.v1.Workers/Work"), lane).into_body();
        let frame = timeout(2 * MAX_WAIT_FOR_ROOM, body.frame()).await.unwrap();
        assert_eq!(frame.unwrap().unwrap_err().code(), Code::ResourceExhausted);
    }

    #[tokio::test(start_paused = true)]
    async fn silence_ends_a_stream_only_before_or_within_a_message() {
        for sent in [0, 3, 9] {
            let status = arriving(&pong(9)[..sent], 9).frame().await.unwrap().unwrap_err();
            assert_eq!(status.code(), Code::DeadlineExceeded);
        }
        let mut body = arriving(&pong(9), 9);
        body.frame().await.unwrap().unwrap();
        assert!(timeout(limits::MAX_LEASE, body.frame()).await.is_err());
    }
}
