//! Each answered call is in the log, and the log has nothing that no call asked for.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    Answer, Exchange, History,
    api::{self, event::Type},
    ledger::Ledger,
    verdict::{Verdict, broken, require},
};

pub(super) fn check(history: &History, ledger: &Ledger, verdict: &mut Verdict) {
    check_new_runs(history, ledger, verdict);
    check_retries(history, ledger, verdict);
    check_cancels(history, ledger, verdict);
}

/// A call that makes runs.
struct Submission<'a> {
    request_id: &'a str,
    /// How many runs it asks for, apart from a backfill's.
    asked: usize,
    /// Every id in its answer, and those of them that it made.
    answer: Answer<(Vec<&'a str>, Vec<&'a str>)>,
}

fn submission<'a>(exchange: &'a Exchange) -> Option<Submission<'a>> {
    fn ids<'a, T>(
        answer: &'a Answer<T>,
        read: impl Fn(&'a T) -> (Vec<&'a str>, &'a [u32]),
    ) -> Answer<(Vec<&'a str>, Vec<&'a str>)> {
        match answer {
            Answer::Ok(response) => {
                let (all, duplicates) = read(response);
                let made = (0..).zip(&all).filter(|(place, _)| !duplicates.contains(place));
                let made = made.map(|(_, id)| *id).collect();
                Answer::Ok((all, made))
            }
            Answer::NotFound | Answer::Refused => Answer::Refused,
            Answer::Unknown => Answer::Unknown,
        }
    }
    let all = |ids: &'a [String]| ids.iter().map(String::as_str).collect();
    let (request_id, asked, answer) = match exchange {
        Exchange::Enqueue(request, answer) => (
            &request.request_id,
            request.runs.len(),
            ids(answer, |response| (all(&response.ids), &response.duplicates)),
        ),
        Exchange::RunJob(request, answer) => (
            &request.request_id,
            1,
            ids(answer, |response| (response.run.iter().map(|run| &*run.id).collect(), &[])),
        ),
        Exchange::Backfill(request, answer) => {
            (&request.request_id, 0, ids(answer, |response| (all(&response.ids), &[])))
        }
        _ => return None,
    };
    Some(Submission { request_id, asked, answer })
}

fn check_new_runs(history: &History, ledger: &Ledger, verdict: &mut Verdict) {
    let mut calls: Vec<_> = history.calls.iter().collect();
    calls.sort_by_key(|call| call.sent);
    let (mut answers, mut claimed) = (BTreeMap::new(), BTreeSet::new());
    let (mut in_doubt, mut in_doubt_without_id) = (BTreeMap::new(), 0);
    for Submission { request_id, asked, answer } in
        calls.iter().filter_map(|call| submission(&call.exchange))
    {
        match (answer, answers.get(request_id)) {
            (Answer::Unknown, _) if request_id.is_empty() => in_doubt_without_id += asked,
            (Answer::Unknown, _) => drop(in_doubt.insert(request_id, asked)),
            (answer, Some(first)) => require!(
                verdict,
                RequestsActOnce,
                answer.ok() == Some(first),
                "request {request_id} was answered with {first:?}, and then with {answer:?}"
            ),
            (Answer::Ok(answer), None) => {
                for id in &answer.0 {
                    let exists = ledger.runs.contains_key(id);
                    require!(verdict, NothingLost, exists, "run {id} was acknowledged and is gone");
                }
                for id in &answer.1 {
                    require!(verdict, NothingLost, claimed.insert(*id), "two calls made run {id}");
                }
                answers.extend((!request_id.is_empty()).then_some((request_id, answer)));
            }
            (Answer::NotFound | Answer::Refused, None) => {}
        }
    }

    in_doubt.retain(|id, _| !answers.contains_key(id));
    let allowed = in_doubt.values().sum::<usize>() + in_doubt_without_id;
    let is_asked_for = |event: &&api::Event| {
        event.r#type() == Type::RunCreated
            && event.trigger.is_empty()
            && event.parent_run.is_empty()
    };
    let created = history.log().map(|(_, event)| event).filter(is_asked_for);
    let strays: Vec<_> =
        created.map(|event| &*event.run).filter(|id| !claimed.contains(id)).collect();
    require!(
        verdict,
        RequestsActOnce,
        strays.len() <= allowed,
        "no answer names the runs {strays:?}, and unanswered calls asked for only {allowed}"
    );
}

fn check_retries(history: &History, ledger: &Ledger, verdict: &mut Verdict) {
    // Calls without a request id are told apart by their place.
    let identity = |place: usize, id: &str| (id.to_owned(), if id.is_empty() { place } else { 0 });
    let mut asked: BTreeMap<&str, BTreeMap<_, bool>> = BTreeMap::new();
    let mut sweeps = BTreeSet::new();
    for (place, exchange) in history.exchanges().enumerate() {
        match exchange {
            Exchange::RetryRun(request, answer @ (Answer::Ok(_) | Answer::Unknown)) => {
                let calls = asked.entry(&request.id).or_default();
                *calls.entry(identity(place, &request.request_id)).or_default() |=
                    answer.ok().is_some();
            }
            Exchange::RetryRuns(request, _) => {
                sweeps.insert(identity(place, &request.request_id));
            }
            _ => {}
        }
    }
    for (id, run) in &ledger.runs {
        let calls = asked.remove(id).unwrap_or_default();
        let (retries, least) = (run.retries, calls.values().filter(|&&is_ok| is_ok).count());
        let most = calls.len() + sweeps.len();
        require!(
            verdict,
            NothingLost,
            retries >= least,
            "{least} retries of run {id} were acknowledged, and the log has {retries}"
        );
        require!(
            verdict,
            RequestsActOnce,
            retries <= most,
            "run {id} was retried {retries} times by {most} call(s)"
        );
    }
}

fn check_cancels(history: &History, ledger: &Ledger, verdict: &mut Verdict) {
    for exchange in history.exchanges() {
        let Exchange::CancelRun(_, Answer::Ok(api::CancelRunResponse { run: Some(shown) })) =
            exchange
        else {
            continue;
        };
        let fence = shown.attempts.iter().map(|attempt| attempt.fence).max().unwrap_or(0);
        let run = ledger.runs.get(&*shown.id);
        if run.is_some_and(|run| run.retries == 0 && run.latest().fence > fence) {
            broken!(verdict, NothingLost, "run {} started again after it was cancelled", shown.id);
        }
    }
}
