//! The checker must pass a good history, and fail each way of spoiling it.

use belfry_proto::{Duration, Timestamp};

use crate::{
    Ack, Answer, Call, Exchange, Execution, Freeze, History, Promise, Report, Seen, Time,
    api::{self, attempt_result::Outcome, event::Type, run::State, trigger::Schedule},
    check,
};

fn second(seconds: i64) -> Option<Timestamp> {
    Some(Timestamp { seconds, nanos: 0 })
}

fn at(seconds: u64) -> Time {
    Time::from_secs(seconds)
}

/// An event of the job `backup`, whose run is named for its slot.
fn event(time: i64, kind: Type, slot: i64, fence: u64) -> Seen {
    let event = api::Event {
        cursor: format!("{time}-{kind:?}"),
        time: second(time),
        r#type: kind.into(),
        job: "backup".into(),
        run: if slot == 0 { String::new() } else { format!("run{slot}") },
        trigger: if slot == 0 { String::new() } else { "default".into() },
        scheduled_time: second(slot),
        fence,
        worker_name: format!("worker{fence}"),
        ..Default::default()
    };
    Seen { at: at(time as u64), event }
}

fn execution(slot: i64, fence: u64, started: u64, stopped: u64) -> Execution {
    let (started, stopped) = (at(started), at(stopped));
    Execution { run: format!("run{slot}"), fence, started, stopped, succeeded: fence > 1 }
}

fn declaration(change: api::schedule_job_response::Change, edit: fn(&mut api::Job)) -> Call {
    let every = Some(Duration { seconds: 10, nanos: 0 });
    let schedule = Some(Schedule::Interval(api::Interval { every }));
    let triggers = vec![api::Trigger { schedule, ..Default::default() }];
    let mut job = api::Job { name: "backup".into(), triggers, ..Default::default() };
    edit(&mut job);
    let response = api::ScheduleJobResponse {
        job: Some(job.clone()),
        status: Some(api::JobStatus { revision: 1, ..Default::default() }),
        change: change.into(),
    };
    let request = api::ScheduleJobRequest { job: Some(job), ..Default::default() };
    Call { sent: at(10), exchange: Exchange::ScheduleJob(request, Answer::Ok(response)) }
}

/// The first slot's run loses its worker and runs again. The second slot's waits, and then runs.
fn good_with(edit: fn(&mut api::Job)) -> History {
    History {
        calls: vec![declaration(api::schedule_job_response::Change::Created, edit)],
        events: vec![
            event(10, Type::JobScheduled, 0, 0),
            event(10, Type::RunCreated, 10, 0),
            event(10, Type::RunStarted, 10, 1),
            event(15, Type::AttemptLost, 10, 1),
            event(15, Type::RunStarted, 10, 2),
            event(20, Type::RunCreated, 20, 0),
            event(21, Type::RunSucceeded, 10, 2),
            event(21, Type::RunStarted, 20, 3),
            event(22, Type::RunSucceeded, 20, 3),
        ],
        executions: vec![
            execution(10, 1, 10, 14),
            execution(10, 2, 15, 21),
            execution(20, 3, 21, 22),
        ],
        acks: vec![Ack { fence: 1, accepted: false }, Ack { fence: 2, accepted: true }],
        calm_from: Some(at(16)),
        ..Default::default()
    }
}

fn good() -> History {
    good_with(|_| {})
}

#[track_caller]
fn assert_breaks(mut history: History, spoil: impl FnOnce(&mut History), expected: &[Promise]) {
    assert_eq!(check(&history), [], "before it is spoilt");
    spoil(&mut history);
    let violations = check(&history);
    let mut found: Vec<_> = violations.iter().map(|violation| violation.promise).collect();
    found.sort();
    found.dedup();
    assert_eq!(found, expected, "{violations:#?}");
}

fn get_run(sent: u64, answer: Answer<api::GetRunResponse>) -> Call {
    let request = api::GetRunRequest { id: "run20".into(), ..Default::default() };
    Call { sent: at(sent), exchange: Exchange::GetRun(request, answer) }
}

fn waiting(reason: api::wait_reason::Kind) -> Answer<api::GetRunResponse> {
    let (id, job, state) = ("run20".into(), "backup".into(), State::Waiting.into());
    let run = api::Run { id, job, state, wait_reason: reason.into(), ..Default::default() };
    Answer::Ok(api::GetRunResponse { run: Some(run) })
}

/// Makes a run in the log, and a call that claims `answer` for it.
fn enqueue(history: &mut History, run: &str, answer: Answer<&str>) {
    for kind in [Type::RunCreated, Type::RunCancelled] {
        let event = api::Event { run: run.into(), r#type: kind.into(), ..Default::default() };
        history.events.push(Seen { at: at(30), event });
    }
    let answer = answer.ok().map_or(Answer::Unknown, |id| {
        Answer::Ok(api::EnqueueResponse { ids: vec![id.to_string()], duplicates: Vec::new() })
    });
    let request = api::EnqueueRequest { runs: vec![Default::default()], request_id: "once".into() };
    history.calls.push(Call { sent: at(30), exchange: Exchange::Enqueue(request, answer) });
}

#[test]
fn whatever_was_seen_must_be_in_the_log() {
    let lost = &[Promise::NothingLost];
    assert_breaks(good(), |history| history.executions.push(execution(20, 4, 30, 31)), lost);
    assert_breaks(good(), |history| history.calls.push(get_run(23, Answer::NotFound)), lost);
    assert_breaks(good(), |history| history.acks[1].accepted = false, lost);
    let rewrite = |history: &mut History| {
        history.events_read_again = history.events.iter().map(|seen| seen.event.clone()).collect();
        history.events_read_again[3].fence = 7;
    };
    assert_breaks(good(), rewrite, lost);
    let forget_the_job = |history: &mut History| {
        *history = History { calls: history.calls.clone(), ..Default::default() };
    };
    assert_breaks(good(), forget_the_job, lost);
}

#[test]
fn a_read_may_not_be_older_than_an_event_that_was_seen_before_it() {
    let mut history = good();
    history.calls.push(get_run(21, waiting(api::wait_reason::Kind::Overlap)));
    assert_breaks(history, |history| history.calls[1].sent = at(22), &[Promise::NothingLost]);
}

#[test]
fn a_waiting_run_needs_a_reason() {
    let read = get_run(20, waiting(api::wait_reason::Kind::Unspecified));
    assert_breaks(good(), |history| history.calls.push(read), &[Promise::WaitsAreExplained]);
}

#[test]
fn a_slot_may_be_neither_repeated_nor_passed_over() {
    let move_slot = |to| {
        move |history: &mut History| {
            let event = &mut history.events[5].event;
            (event.scheduled_time, event.time) = (second(to), second(30));
        }
    };
    assert_breaks(good(), move_slot(10), &[Promise::SlotRunsOnce]);
    assert_breaks(good(), move_slot(30), &[Promise::SkipsAreRecorded]);

    let with_a_reason = |history: &mut History| {
        move_slot(30)(history);
        let mut skip = event(30, Type::SlotsSkipped, 20, 0);
        let slots = api::SkippedSlots {
            first_time: second(20),
            last_time: second(20),
            ..Default::default()
        };
        (skip.event.run, skip.event.skipped) = (String::new(), Some(slots));
        history.events.insert(5, skip);
    };
    assert_breaks(good(), with_a_reason, &[]);
}

#[test]
fn only_a_freeze_excuses_an_overlap_and_not_under_hold() {
    let overlap = |history: &mut History| history.executions[0].stopped = at(16);
    let frozen = |history: &mut History| {
        overlap(history);
        history.freezes.push(Freeze { worker: "worker1".into(), from: at(11), until: at(16) });
    };
    let allow: fn(&mut api::Job) = |job| job.set_overlap(api::overlap::Policy::Allow);
    let keyed: fn(&mut api::Job) = |job| {
        job.set_overlap(api::overlap::Policy::Allow);
        job.concurrency = Some(api::Concurrency { key: "disk".into(), limit: None });
    };
    let hold: fn(&mut api::Job) = |job| job.set_on_lost(api::on_lost::Policy::Hold);
    assert_breaks(good(), overlap, &[Promise::Exclusion]);
    assert_breaks(good_with(keyed), overlap, &[Promise::Exclusion]);
    assert_breaks(good_with(allow), overlap, &[]);
    assert_breaks(good(), frozen, &[]);
    assert_breaks(good_with(hold), frozen, &[Promise::Exclusion]);
}

#[test]
fn the_log_itself_may_not_start_two_runs_of_an_exclusive_job() {
    assert_breaks(good(), |history| history.events.swap(6, 7), &[Promise::Exclusion]);
}

#[test]
fn fences_must_rise() {
    let swap_fences = |history: &mut History| {
        history.executions.truncate(1);
        history.acks.clear();
        for (index, fence) in [(4, 3), (6, 3), (7, 2), (8, 2)] {
            let event = &mut history.events[index].event;
            event.fence = fence;
            if event.r#type() == Type::RunSucceeded {
                event.set_type(Type::RunFailed);
            }
        }
    };
    assert_breaks(good(), swap_fences, &[Promise::FencesRise]);
}

#[test]
fn a_lost_attempts_result_must_be_refused() {
    let stale = &[Promise::StaleResultsRefused];
    let accept = |history: &mut History| {
        let result =
            api::AttemptResult { outcome: Outcome::Succeeded.into(), ..Default::default() };
        history.reports.push(Report { fence: 1, result });
        history.acks[0].accepted = true;
    };
    assert_breaks(good(), accept, stale);
    assert_breaks(good(), |history| history.executions[1].succeeded = false, stale);
}

#[test]
fn declaring_again_may_change_nothing() {
    use api::schedule_job_response::Change;
    let mut history = good();
    history.calls.push(declaration(Change::Unchanged, |_| {}));
    let harm = &[Promise::RedeclaringIsHarmless];
    let logged = |history: &mut History| history.events.push(event(23, Type::JobScheduled, 0, 0));
    assert_breaks(history.clone(), logged, harm);
    assert_breaks(history, |history| history.calls[1] = declaration(Change::Updated, |_| {}), harm);
}

#[test]
fn a_request_id_makes_one_run_whether_or_not_it_is_answered() {
    let twice = &[Promise::RequestsActOnce];
    for answer in [Answer::Ok("a"), Answer::Unknown] {
        let mut history = good();
        enqueue(&mut history, "a", answer);
        assert_breaks(history.clone(), |history| enqueue(history, "b", Answer::Ok("b")), twice);
        assert_breaks(history, |history| enqueue(history, "b", Answer::Unknown), twice);
    }
}

#[test]
fn a_child_must_be_made() {
    let with_child =
        |history: &mut History| *history = good_with(|job| job.on_success.push("next".into()));
    assert_breaks(good(), with_child, &[Promise::NothingLost]);
}

#[test]
fn every_run_must_finish_once_it_is_calm() {
    assert_breaks(good(), |history| drop(history.events.pop()), &[Promise::EverythingFinishes]);
}
