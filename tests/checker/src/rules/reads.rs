//! What a reader is shown agrees with the log, and is no older than what had already been seen.

use std::collections::BTreeSet;

use crate::{
    Answer, Call, Exchange, History, Time,
    api::{self, run::State, wait_reason},
    ledger::{Ledger, Run, Stage, is_final},
    verdict::{Verdict, broken, require},
};

pub(super) fn check(history: &History, ledger: &Ledger, verdict: &mut Verdict) {
    check_second_reading(history, verdict);
    for Call { sent, exchange } in &history.calls {
        let read = Read { history, ledger, sent: *sent };
        shown_runs(exchange).for_each(|run| read.check_run(run, verdict));
        match exchange {
            Exchange::GetRun(request, Answer::NotFound) => require!(
                verdict,
                NothingLost,
                !ledger.runs.get(&*request.id).is_some_and(|run| read.must_find(run)),
                "run {} was not found at {sent:?}",
                request.id
            ),
            Exchange::GetRun(_, Answer::Ok(api::GetRunResponse { run: Some(run) })) => require!(
                verdict,
                NothingLost,
                ledger.enqueued.get(&*run.id).is_none_or(|new| new.payload == run.payload),
                "run {} was shown with another payload than it was enqueued with",
                run.id
            ),
            Exchange::ListRuns(request, Answer::Ok(page)) => {
                read.check_list(request, page, verdict)
            }
            _ => {}
        }
    }
}

/// The runs that an answer shows.
pub(super) fn shown_runs(exchange: &Exchange) -> impl Iterator<Item = &api::Run> {
    let runs = match exchange {
        Exchange::GetRun(_, Answer::Ok(response)) => response.run.as_slice(),
        Exchange::RunJob(_, Answer::Ok(response)) => response.run.as_slice(),
        Exchange::CancelRun(_, Answer::Ok(response)) => response.run.as_slice(),
        Exchange::RetryRun(_, Answer::Ok(response)) => response.run.as_slice(),
        Exchange::ListRuns(_, Answer::Ok(response)) => &response.runs,
        _ => &[],
    };
    // A repeated call gets only the id of a run that has left the history.
    runs.iter().filter(|run| run.state() != State::Unspecified)
}

fn check_second_reading(history: &History, verdict: &mut Verdict) {
    let Some(first) = history.events_read_again.first() else { return };
    let before = history.log().map(|(_, event)| event);
    let before = before.skip_while(|event| history.is_trimmed && event.cursor != first.cursor);
    if let Some((was, is)) = before.zip(&history.events_read_again).find(|(was, is)| was != is) {
        broken!(verdict, NothingLost, "the log had {was:?}, and now has {is:?}");
    }
}

struct Read<'a> {
    history: &'a History,
    ledger: &'a Ledger<'a>,
    sent: Time,
}

impl Read<'_> {
    fn was_seen(&self, stage: &Stage) -> bool {
        self.history.events[stage.from].at < self.sent
    }

    /// The stages that the run may have been in from the time of the call on.
    fn possible_stages<'r>(&self, run: &'r Run) -> &'r [Stage] {
        let seen = run.stages.iter().take_while(|stage| self.was_seen(stage)).count();
        &run.stages[seen.saturating_sub(1)..]
    }

    fn must_find(&self, run: &Run) -> bool {
        let may_be_trimmed = |stage: &Stage| is_final(stage.state) && stage.state != State::Failed;
        self.was_seen(&run.stages[0])
            && !(self.history.is_trimmed && self.possible_stages(run).iter().any(may_be_trimmed))
    }

    fn check_run(&self, shown: &api::Run, verdict: &mut Verdict) {
        let (id, state, sent) = (&shown.id, shown.state(), self.sent);
        require!(
            verdict,
            WaitsAreExplained,
            state != State::Waiting || shown.wait_reason() != wait_reason::Kind::Unspecified,
            "run {id} was waiting at {sent:?}, with no reason"
        );
        let fence = shown.attempts.iter().map(|attempt| attempt.fence).max().unwrap_or(0);
        let fits = |stage: &Stage| {
            (stage.state, stage.fence, stage.is_stopping)
                == (state, fence, shown.stopping.is_some())
        };
        let run = self.ledger.runs.get(&**id).filter(|run| run.job == shown.job);
        require!(
            verdict,
            NothingLost,
            run.is_some_and(|run| self.possible_stages(run).iter().any(fits)),
            "a call at {sent:?} showed run {id} as {state:?} after fence {fence}, and by the log \
             it was not so then or later"
        );
    }

    /// A list that fits one page, of one job's runs or of all, leaves none out.
    fn check_list(
        &self,
        request: &api::ListRunsRequest,
        page: &api::ListRunsResponse,
        verdict: &mut Verdict,
    ) {
        let (job, page_size) = (request.job.clone(), request.page_size);
        let plain = api::ListRunsRequest { job, page_size, ..Default::default() };
        if *request != plain || !page.next_page_token.is_empty() {
            return;
        }
        let listed: BTreeSet<_> = page.runs.iter().map(|run| &*run.id).collect();
        for (id, run) in &self.ledger.runs {
            let is_wanted = request.job.is_empty() || request.job == run.job;
            require!(
                verdict,
                NothingLost,
                !is_wanted || listed.contains(id) || !self.must_find(run),
                "a list at {:?} left out run {id}",
                self.sent
            );
        }
    }
}
