use super::*;
use crate::proto::Draining;

fn draining() -> WorkResponse {
    WorkResponse { draining: Some(Draining {}), ..Default::default() }
}

fn exit(unacknowledged: usize) -> Action {
    Action::Exit { unacknowledged }
}

fn running_a() -> Rig {
    let mut rig = Rig::joined(2);
    rig.receive(firings(&["a"]));
    rig.actions();
    rig
}

#[test]
fn a_drain_keeps_the_lease_and_closes_only_after_the_last_ack() {
    let mut rig = running_a();
    rig.shut_down(60_000);
    assert!(rig.sent().drain.is_some());
    rig.receive(draining());
    rig.ping_to(10_000);
    rig.end("a");
    assert_eq!(rig.sent(), WorkRequest { results: vec![result("a")], ..Default::default() });
    assert_eq!(rig.actions(), []);
    rig.receive(ack("a"));
    assert_eq!(rig.actions(), [Action::CloseSending]);
    rig.break_stream();
    assert_eq!(rig.actions(), [exit(0)]);
}

#[test]
fn a_firing_that_crosses_the_drain_still_runs() {
    let mut rig = Rig::joined(1);
    rig.shut_down(60_000);
    rig.sent();
    assert_eq!(rig.actions(), [], "firings may be on their way");
    rig.receive(WorkResponse { firings: firings(&["a"]).firings, ..draining() });
    assert_eq!(rig.work(), ["start a in 0"]);
}

#[test]
fn the_end_of_the_grace_stops_attempts_and_a_second_request_brings_it_forward() {
    let mut rig = running_a();
    rig.shut_down(60_000);
    rig.shut_down(200);
    rig.shut_down(60_000);
    let stop = Action::Stop { slot: 0, reason: StopReason::Shutdown };
    assert_eq!(rig.run_until(|action| *action == stop), ms(200));
}

#[test]
fn an_abandoned_result_never_precedes_the_drain() {
    let mut rig = Rig::joined(1);
    rig.shut_down(0);
    rig.receive(firings(&["a"]));
    assert_eq!(rig.work(), NOTHING);
    let message = rig.sent();
    assert!(message.drain.is_some());
    assert_eq!(outcomes(&message), [("a", Outcome::Abandoned)]);
}

#[test]
fn each_new_stream_must_confirm_the_drain_again() {
    let mut rig = running_a();
    rig.shut_down(60_000);
    rig.sent();
    rig.receive(draining());
    rig.break_stream();
    assert!(rig.hello().drain.is_some());
    rig.receive(welcome("w1"));
    rig.end("a");
    rig.receive(ack("a"));
    assert_eq!(rig.actions(), []);
    rig.receive(draining());
    assert_eq!(rig.actions(), [Action::CloseSending]);
}

#[test]
fn an_idle_worker_with_no_server_exits_at_once() {
    let mut rig = Rig::joined(1);
    rig.break_stream();
    rig.shut_down(60_000);
    assert_eq!(rig.actions(), [exit(0)]);
}

#[test]
fn results_wait_for_an_absent_server_until_the_grace_ends() {
    for (grace, expected) in [(20_000, 20_000), (0, 3_000)] {
        let mut rig = running_a();
        rig.break_stream();
        rig.shut_down(grace);
        rig.end("a");
        assert_eq!(rig.run_until(|action| *action == exit(1)), ms(expected));
    }
}

#[test]
fn a_server_that_never_ends_the_stream_does_not_hold_the_worker() {
    let mut rig = Rig::joined(1);
    rig.shut_down(60_000);
    rig.sent();
    rig.receive(draining());
    assert_eq!(rig.run_until(|action| *action == exit(0)), ms(3_000));
}

#[test]
fn a_refused_worker_stops_its_attempts_and_exits_once_they_end() {
    let mut rig = running_a();
    rig.session.handle_refused(rig.now);
    rig.collect();
    rig.run_to(60_000);
    assert_eq!(rig.actions(), [Action::Stop { slot: 0, reason: StopReason::Shutdown }]);
    rig.end("a");
    assert_eq!(rig.actions(), [exit(1)]);
}
