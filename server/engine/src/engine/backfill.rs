//! Making runs for slots in the past.

use belfry_proto::limits;

use super::Engine;
use crate::{
    Invalid, JobId, Micros, Refusal, RequestId, Shared, Trace,
    api::{self, cause},
    record::{Answer, Details, Origin},
    time::{self, api_time},
};

impl Engine {
    /// Answers `Backfill`.
    pub fn backfill(
        &mut self,
        request: &api::BackfillRequest,
        trace: Option<Trace>,
    ) -> Result<api::BackfillResponse, Refusal> {
        let id =
            RequestId::new(&["Backfill", &request.job, &request.trigger], &request.request_id)?;
        if request.dry_run {
            let times =
                self.past_slots(request)?.1.iter().map(|&(slot, _)| api_time(slot)).collect();
            return Ok(api::BackfillResponse { times, ids: Vec::new() });
        }
        // By the time of a repeat, the job may have other slots or be gone.
        let answer = self.answer_once(id, |engine| {
            let (job, slots) = engine.past_slots(request)?;
            if slots.is_empty() {
                return Ok(Answer::default());
            }
            engine.check_room()?;
            let trace = trace.map(Shared::new);
            let rules = &engine.rules[job].triggers;
            let bytes: usize = slots
                .iter()
                .map(|&(_, index)| {
                    rules[index].payload.as_ref().map_or(0, |own| own.stored_bytes())
                })
                .sum();
            if bytes > limits::MAX_REQUEST_BYTES {
                let message = format!(
                    "the runs would have {bytes} bytes of payload, and the most is {}",
                    limits::MAX_REQUEST_BYTES
                );
                return Err(Invalid::new("end_time", message).into());
            }
            let run = |&(slot, index): &(Micros, usize)| {
                let origin = engine.origin_of(job, cause::Kind::Backfill, &rules[index].name);
                let origin = Origin { trace: trace.clone(), ..origin };
                (Shared::new(origin), slot, rules[index].payload.clone())
            };
            let runs = slots.iter().map(run).collect();
            let slots = slots.iter().map(|&(slot, _)| slot).collect();
            let details = Some(Box::new(Details { slots, ..Details::default() }));
            Ok(Answer { details, ..engine.request_runs(job, runs)? })
        })?;
        Ok(api::BackfillResponse {
            times: answer.slots().iter().copied().map(api_time).collect(),
            ids: answer.runs().map(|id| self.ids().run(id)).collect(),
        })
    }

    /// The slots in the request's range, oldest first, each with its trigger's index.
    fn past_slots(
        &self,
        request: &api::BackfillRequest,
    ) -> Result<(JobId, Vec<(Micros, usize)>), Refusal> {
        let start = time::required_timestamp("start_time", request.start_time)?;
        let end = time::required_timestamp("end_time", request.end_time)?;
        if end <= start {
            return Err(Invalid::new("end_time", "must be after start_time").into());
        }
        if end > self.now.wall + time::micros(limits::MISFIRE_THRESHOLD) {
            return Err(Invalid::new(
                "end_time",
                "must not be in the future: those slots will run by themselves",
            )
            .into());
        }
        let job = self.find_job("job", &request.job)?;
        let only = (!request.trigger.is_empty())
            .then(|| self.find_trigger(&job, &request.trigger))
            .transpose()?;
        let indexes = (0..self.rules[job.id].triggers.len())
            .filter(|&index| only.is_none_or(|only| only == index));
        let periodic: Vec<usize> =
            indexes.filter(|&index| self.trigger(job.id, index).0.is_periodic()).collect();
        if periodic.is_empty() {
            let field = if only.is_some() { "trigger" } else { "job" };
            return Err(Invalid::new(
                field,
                "has no slots to fill in: that takes a trigger other than a fixed delay or a once",
            )
            .into());
        }

        let mut found = Vec::new();
        for index in periodic {
            let (rule, trigger) = self.trigger(job.id, index);
            rule.check().map_err(|fault| {
                Refusal::WrongState(format!("trigger {:?} cannot be read: {fault}", rule.name))
            })?;
            let slots = rule.slots(trigger).map(|slots| {
                if rule.start.is_none() { slots.reaching_back_to(start) } else { slots }
            });
            // A slot that the trigger has yet to reach is its own to run.
            let own_from =
                trigger.next.filter(|_| !trigger.pause.is_paused()).unwrap_or(Micros::MAX);
            let in_range = slots.into_iter().flat_map(|slots| slots.from(start));
            let in_range =
                in_range.take_while(|&slot| slot < end.min(own_from) && slot <= self.now.wall);
            found.extend(
                in_range.take(limits::MAX_BATCH_ITEMS + 1 - found.len()).map(|slot| (slot, index)),
            );
            if found.len() > limits::MAX_BATCH_ITEMS {
                let message = format!(
                    "the range has more than {} slots; fill it in parts",
                    limits::MAX_BATCH_ITEMS
                );
                return Err(Invalid::new("end_time", message).into());
            }
        }
        found.sort_unstable();
        Ok((job.id, found))
    }
}
