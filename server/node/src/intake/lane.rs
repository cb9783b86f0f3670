//! The places and the memory that each kind of call has to itself.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use belfry_proto::limits;
use bytes::Bytes;
use http::HeaderMap;
use http_body::Frame;
use http_body_util::BodyExt;
use tonic::{Status, body::Body};

use super::{
    line::{Lines, Ticket},
    methods::Kind,
    shed,
};

/// What an open call is reckoned to take. It covers a small message each way.
pub(super) const CALL_BYTES: usize = 16 * 1024;
/// A smaller budget gives lanes no less than this one does, so that ordinary calls still fit.
const LEAST_BUDGET_BYTES: u64 = 256 * 1024 * 1024;

pub(super) struct Lanes([Arc<Lane>; 5]);

impl Lanes {
    pub fn new(memory_budget_bytes: u64) -> Self {
        let budget = memory_budget_bytes.max(LEAST_BUDGET_BYTES);
        let lanes = [
            (Kind::Submit, "submits", limits::MAX_CALLS, budget / 4),
            (Kind::Other, "calls", limits::MAX_CALLS, budget / 12),
            (Kind::Watch, "waits and streams", limits::MAX_WATCHES, budget / 12),
            (Kind::Work, "workers' streams", limits::MAX_WORK_STREAMS, budget / 8),
            (Kind::Probe, "health checks", limits::MAX_PROBES, budget / 128),
        ];
        Self(lanes.map(|(kind, name, most_calls, most_bytes)| {
            let (calls, bytes, lines) = Default::default();
            let most_bytes = most_bytes.try_into().unwrap_or(usize::MAX);
            Arc::new(Lane { kind, name, calls, most_calls, bytes, most_bytes, lines })
        }))
    }

    pub fn of(&self, kind: Kind) -> &Arc<Lane> {
        self.0.iter().find(|lane| lane.kind == kind).expect("every kind has a lane")
    }
}

pub(super) struct Lane {
    kind: Kind,
    name: &'static str,
    calls: AtomicUsize,
    most_calls: usize,
    bytes: AtomicUsize,
    most_bytes: usize,
    lines: Lines,
}

impl Lane {
    pub fn enter(self: &Arc<Self>) -> Result<Place, Status> {
        let place = Place::new(self.reserve(CALL_BYTES)?);
        match self.calls.load(Relaxed) > self.most_calls {
            true => Err(shed(format_args!("it has {} {} open", self.most_calls, self.name))),
            false => Ok(place),
        }
    }

    /// Whatever finds any room is let in, so no message is too large for an idle server.
    pub fn reserve(self: &Arc<Self>, bytes: usize) -> Result<Charge, Status> {
        let (before, charge) = self.charge(bytes);
        match before >= self.most_bytes {
            true => Err(shed(format_args!("the memory for {} in flight is used up", self.name))),
            false => Ok(charge),
        }
    }

    fn charge(self: &Arc<Self>, bytes: usize) -> (usize, Charge) {
        (self.bytes.fetch_add(bytes, Relaxed), Charge { lane: self.clone(), bytes })
    }

    /// Calls that mostly wait need no turn.
    pub fn join_line(&self, headers: &HeaderMap) -> Result<Option<Ticket>, Status> {
        let needs_turn = matches!(self.kind, Kind::Submit | Kind::Other);
        needs_turn.then(|| self.lines.join(headers).ok_or_else(|| self.too_busy())).transpose()
    }

    pub fn too_busy(&self) -> Status {
        shed(format_args!("{} come faster than it can take them", self.name))
    }
}

/// Some of a lane's memory, until it is dropped.
pub(super) struct Charge {
    lane: Arc<Lane>,
    bytes: usize,
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.lane.bytes.fetch_sub(self.bytes, Relaxed);
    }
}

/// One call's place in its lane, until it is dropped.
pub(crate) struct Place(Charge);

impl Place {
    fn new(charge: Charge) -> Self {
        charge.lane.calls.fetch_add(1, Relaxed);
        Self(charge)
    }

    /// Keeps the place for as long as the reply lasts.
    pub fn carry(self, reply: Body) -> Body {
        Body::new(reply.map_frame(move |frame| match frame.into_data() {
            Ok(data) => self.meter(data),
            Err(trailers) => trailers,
        }))
    }

    /// A large reply counts until it has been sent, since its caller may never read it.
    fn meter(&self, data: Bytes) -> Frame<Bytes> {
        let lane = &self.0.lane;
        if data.len() <= CALL_BYTES || lane.kind == Kind::Work {
            return Frame::data(data);
        }
        let (before, charge) = lane.charge(data.len());
        if before < lane.most_bytes || lane.kind == Kind::Submit {
            return Frame::data(Bytes::from_owner(Unsent { data, _charge: charge }));
        }
        // The call may have had its effect, so this is not shedding.
        let status = Status::unavailable("the server holds too many unread replies; try again");
        let mut trailers = HeaderMap::new();
        status.add_header(&mut trailers).expect("the message is fit for a header");
        Frame::trailers(trailers)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.lane.calls.fetch_sub(1, Relaxed);
    }
}

struct Unsent {
    data: Bytes,
    _charge: Charge,
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}

#[cfg(test)]
mod tests {
    use http_body_util::Full;

    use super::*;

    #[test]
    fn a_full_lane_sheds_until_a_call_ends_and_takes_nothing_from_the_others() {
        let lanes = Lanes::new(limits::DEFAULT_MEMORY_BUDGET_BYTES);
        let mut all = Vec::new();
        for lane in &lanes.0 {
            let mut places: Vec<_> = std::iter::from_fn(|| lane.enter().ok()).collect();
            assert_eq!(places.len(), lane.most_calls, "{}", lane.name);
            places.pop();
            all.push((places, lane.enter().unwrap()));
        }
    }

    #[tokio::test]
    async fn unread_replies_use_up_a_lane_until_they_are_sent() {
        let lanes = Lanes::new(0);
        let lane = lanes.of(Kind::Other);
        let places = [lane.enter().unwrap(), lane.enter().unwrap()];
        let reply = || Body::new(Full::new(Bytes::from(vec![0; lane.most_bytes])));
        let [mut first, mut second] = places.map(|place| place.carry(reply()));

        let unsent = first.frame().await.unwrap().unwrap().into_data().unwrap();
        assert!(second.frame().await.unwrap().unwrap().is_trailers());
        assert!(lane.enter().is_err());
        drop(unsent);
        assert!(lane.enter().is_ok());
    }
}
