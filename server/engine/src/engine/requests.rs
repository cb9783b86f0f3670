//! Remembering request ids, so that a retried call takes effect once.

use std::time::Duration;

use belfry_proto::limits;

use super::{Engine, MAX_PER_TICK};
use crate::{
    Refusal, RequestId,
    event::Change,
    record::{Answer, Request},
    time::micros,
};

/// Expired ids are left this long, so that one event forgets many.
const FORGETTING_SLACK: Duration = Duration::from_secs(1);

impl Engine {
    /// Makes a call, unless it is a repeat. One that changes nothing is remembered too, or its
    /// repeat could undo what another call has changed since.
    pub(super) fn once<T>(
        &mut self,
        request: Option<RequestId>,
        call: impl FnOnce(&mut Self) -> Result<T, Refusal>,
    ) -> Result<Option<T>, Refusal> {
        if self.is_repeat(request) {
            return Ok(None);
        }
        let result = call(self)?;
        self.remember(request, Answer::default());
        Ok(Some(result))
    }

    /// Makes a call that answers with runs or, if it is a repeat, gives the first answer.
    pub(super) fn answer_once(
        &mut self,
        request: Option<RequestId>,
        call: impl FnOnce(&mut Self) -> Result<Answer, Refusal>,
    ) -> Result<Answer, Refusal> {
        if let Some(earlier) = self.earlier_answer(request) {
            return Ok(earlier.clone());
        }
        let answer = call(self)?;
        self.remember(request, answer.clone());
        Ok(answer)
    }

    /// Whether a call with this id has already taken effect.
    pub fn is_repeat(&self, request: Option<RequestId>) -> bool {
        self.earlier_answer(request).is_some()
    }

    fn earlier_answer(&self, request: Option<RequestId>) -> Option<&Answer> {
        Some(&self.state.request(request?)?.answer)
    }

    fn remember(&mut self, request: Option<RequestId>, answer: Answer) {
        if let Some(id) = request {
            self.emit(Change::RequestRemembered(Request { id, time: self.now.wall, answer }));
        }
    }

    pub(super) fn forget_old_requests(&mut self) {
        let lifetime = micros(limits::REQUEST_ID_LIFETIME);
        // An id from the future, after a step back, must not hold up all those behind it.
        let is_older = |request: &Request, age| (self.now.wall - request.time).abs() > age;
        let oldest = self
            .state
            .requests()
            .next()
            .filter(|_| self.now.steady >= self.steps.keep_requests_until);
        if oldest.is_some_and(|oldest| is_older(oldest, lifetime + micros(FORGETTING_SLACK))) {
            let expired = self.state.requests().take_while(|request| is_older(request, lifetime));
            let count = expired.take(4 * MAX_PER_TICK).count();
            self.emit(Change::RequestsForgotten(count as u32));
        }
    }
}
