use prost::Message;

use super::*;
use crate::{Payload, limits};

#[test]
fn a_new_stream_lists_what_is_held_and_resends_unacknowledged_results() {
    let mut rig = Rig::joined(3);
    rig.receive(firings(&["acked", "ended", "running"]));
    rig.end("acked");
    rig.end("ended");
    assert_eq!(rig.sent().results, [result("acked"), result("ended")]);
    rig.receive(ack("acked"));

    rig.break_stream();
    let mut hello = rig.hello().hello.unwrap();
    hello.holding.sort();
    assert_eq!(hello.worker_id, "w1");
    assert_eq!(hello.holding, ["ended", "running"]);
    assert_eq!(hello.replaces, NOTHING);
    rig.receive(welcome("w1"));
    assert_eq!(rig.sent().results, [result("ended")]);
    assert!(!rig.session.has_request());
}

#[test]
fn a_repeated_firing_is_ignored() {
    let mut rig = Rig::joined(3);
    rig.receive(firings(&["a", "b", "a"]));
    rig.end("b");
    rig.receive(WorkResponse { acks: ack("b").acks, ..firings(&["a", "b"]) });
    assert_eq!(rig.work(), ["start a in 0", "start b in 1"]);
}

#[test]
fn no_more_run_at_once_than_there_are_slots() {
    let mut rig = Rig::joined(1);
    rig.receive(firings(&["a", "b"]));
    assert_eq!(rig.work(), ["start a in 0"]);
    rig.end("a");
    assert_eq!(rig.work(), ["start b in 0"]);
}

#[test]
fn a_cancel_signals_once_and_reports_nothing_until_the_attempt_ends() {
    let mut rig = Rig::joined(1);
    rig.receive(firings(&["a"]));
    rig.receive(cancel("a", Kind::Timeout));
    rig.receive(cancel("a", Kind::Cancelled));
    rig.receive(cancel("unknown", Kind::Cancelled));
    assert_eq!(rig.work(), ["start a in 0", "stop 0: Timeout"]);
    assert!(!rig.session.has_request());
}

#[test]
fn a_cancel_that_crosses_a_result_spares_the_next_attempt_in_that_slot() {
    let mut rig = Rig::joined(1);
    rig.receive(firings(&["a", "b"]));
    rig.end("a");
    rig.actions();
    rig.receive(cancel("a", Kind::Cancelled));
    assert_eq!(rig.work(), NOTHING);
}

#[test]
fn a_firing_that_comes_with_its_cancel_never_starts() {
    let mut rig = Rig::joined(1);
    rig.receive(WorkResponse { firings: firings(&["a"]).firings, ..cancel("a", Kind::JobDeleted) });
    assert_eq!(rig.work(), NOTHING);
    assert_eq!(outcomes(&rig.sent()), [("a", Outcome::Cancelled)]);
}

#[test]
fn a_refused_result_is_noted_and_forgotten() {
    let mut rig = Rig::joined(1);
    rig.receive(firings(&["a"]));
    rig.end("a");
    rig.actions();
    let refusal = Ack { attempt: "a".into(), accepted: false, note: "stale".into() };
    rig.receive(WorkResponse { acks: vec![refusal.clone()], ..Default::default() });
    assert_eq!(rig.actions(), [Action::Note(refusal)]);
    rig.break_stream();
    assert_eq!(rig.hello().hello.unwrap().holding, NOTHING);
}

/// The messages that carry `count` results, each with `output`.
fn messages(count: usize, output: &Payload) -> Vec<WorkRequest> {
    let mut rig = Rig::joined(limits::MAX_SLOTS);
    for id in (0..count).map(|n| n.to_string()) {
        rig.receive(firings(&[&id]));
        rig.end_with(AttemptResult { output: Some(output.clone()), ..result(&id) });
    }
    iter::from_fn(|| rig.session.poll_request(rig.now)).collect()
}

#[test]
fn messages_are_bounded_by_count() {
    let sizes: Vec<_> =
        messages(10_001, &Payload::default()).iter().map(|m| m.results.len()).collect();
    assert_eq!(sizes, [10_000, 1]);
}

#[test]
fn messages_are_bounded_by_bytes() {
    let messages = messages(40, &Payload::binary(vec![0; limits::MAX_PAYLOAD_BYTES]));
    assert_eq!(messages.iter().map(|message| message.results.len()).sum::<usize>(), 40);
    assert!(messages.iter().all(|message| message.encoded_len() < 4 << 20));
}
