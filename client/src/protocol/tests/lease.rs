use super::*;

#[test]
fn the_deadline_counts_from_when_the_proven_message_was_sent() {
    let mut rig = Rig::new(1);
    rig.hello();
    assert_eq!(rig.session.deadline(), None);
    rig.run_to(200);
    rig.receive(welcome("w1"));
    assert_eq!(rig.session.deadline(), Some(ms(950)));

    rig.run_to(250);
    rig.sent();
    assert_eq!(rig.session.deadline(), Some(ms(950)), "sending a pong proves nothing");
    rig.run_to(500);
    rig.receive(firings(&["a"]));
    assert_eq!(rig.session.deadline(), Some(ms(950)), "nor does a firing");
    rig.receive(ping());
    assert_eq!(rig.session.deadline(), Some(ms(1200)));
}

#[test]
fn a_ping_does_not_prove_a_pong_from_an_earlier_stream() {
    let mut rig = Rig::joined(1);
    rig.ping_to(100);
    rig.break_stream();
    rig.hello();
    rig.receive(ping());
    assert_eq!(rig.session.deadline(), Some(ms(950)));
    rig.receive(welcome("w1"));
    assert_eq!(rig.session.deadline(), Some(rig.now + ms(950)));
}

#[test]
fn the_lease_in_the_welcome_is_the_one_in_effect() {
    let mut rig = Rig::new(1);
    rig.hello();
    let mut response = welcome("w1");
    response.welcome.as_mut().unwrap().lease = Some(convert::duration(ms(2000)));
    rig.receive(response);
    assert_eq!(rig.session.deadline(), Some(ms(1900)));
}

#[test]
fn a_renewed_lease_stops_nothing() {
    let mut rig = Rig::joined(1);
    rig.receive(firings(&["x"]));
    rig.actions();
    rig.ping_to(10_000);
    assert_eq!(rig.actions(), []);
}

#[test]
fn only_exclusive_attempts_stop_in_an_outage_and_each_time_with_notice() {
    let mut rig = Rig::joined(2);
    rig.receive(firings(&["a", "x1"]));
    rig.actions();
    let stop = Action::Stop { slot: 1, reason: StopReason::LeaseDeadline };
    assert_eq!(rig.run_until(|action| *action == stop), ms(750));
    rig.end("x1");
    rig.run_to(60_000);
    assert_eq!(rig.work(), NOTHING);

    rig.hello();
    let hello_sent = rig.now;
    rig.receive(WorkResponse { firings: firings(&["x2"]).firings, ..welcome("w1") });
    assert_eq!(rig.run_until(|action| *action == stop), hello_sent + ms(750));
}

#[test]
fn an_exclusive_firing_read_after_a_freeze_waits_until_the_lease_is_proven() {
    let mut rig = Rig::joined(2);
    rig.now = ms(5000);
    rig.receive(WorkResponse { ping: ping().ping, ..firings(&["x", "a"]) });
    assert_eq!(rig.work(), ["start a in 0"]);
    assert_eq!(rig.sent().results, []);
    rig.receive(ping());
    assert_eq!(rig.work(), ["start x in 1"]);
}

#[test]
fn a_new_worker_id_loses_all_that_was_held() {
    let mut rig = Rig::joined(2);
    rig.receive(firings(&["a"]));
    rig.now = ms(5000);
    rig.receive(firings(&["x"]));
    rig.actions();
    rig.hello();
    rig.receive(welcome("w2"));
    assert_eq!(rig.work(), ["stop 0: Lost"]);
    assert_eq!(outcomes(&rig.sent()), [("x", Outcome::Cancelled)]);

    rig.break_stream();
    assert_eq!(rig.hello().hello.unwrap().worker_id, "w2");
}

#[test]
fn a_worker_with_held_attempts_keeps_its_id_and_loses_only_the_others() {
    let mut rig = Rig::joined(3);
    rig.receive(firings(&["held", "x1"]));
    rig.now = ms(5000);
    rig.receive(firings(&["x2"]));
    assert_eq!(rig.work(), ["start held in 0", "start x1 in 1", "stop 1: LeaseDeadline"]);
    rig.hello();
    let cancels = ["x1", "x2"].into_iter().flat_map(|id| cancel(id, Kind::Lost).cancels).collect();
    rig.receive(WorkResponse { cancels, ..welcome("w1") });
    assert_eq!(rig.work(), ["stop 1: Lost"]);
    assert_eq!(outcomes(&rig.sent()), [("x2", Outcome::Cancelled)]);

    rig.receive(cancel("x1", Kind::Lost));
    rig.receive(cancel("held", Kind::Lost));
    assert_eq!(rig.work(), ["stop 0: Lost"]);
}

#[test]
fn a_stream_with_no_ping_for_a_third_of_the_lease_is_replaced() {
    let mut rig = Rig::joined(1);
    rig.run_to(300);
    rig.receive(firings(&["a"]));
    assert_eq!(rig.run_until(|action| *action == Action::Disconnect), ms(1000) / 3);
    assert!(rig.run_until(|action| *action == Action::Connect) < ms(360));
}

#[test]
fn a_connection_that_is_never_welcomed_is_replaced() {
    let mut rig = Rig::new(1);
    rig.hello();
    assert_eq!(rig.run_until(|action| *action == Action::Disconnect), ms(1000) / 3);
    assert_eq!(rig.hello().hello.unwrap().replaces, ["old"]);
}

#[test]
fn tries_at_a_dead_server_stay_within_a_tenth_of_the_lease() {
    let mut rig = Rig::joined(1);
    let gaps = iter::repeat_with(|| {
        let broken = rig.now;
        rig.break_stream();
        rig.run_until(|action| *action == Action::Connect) - broken
    });
    let gaps: Vec<_> = gaps.take(100).collect();
    assert!(gaps.iter().all(|gap| (ms(10)..=ms(101)).contains(gap)), "{gaps:?}");
    assert!(gaps[99] >= ms(49) && gaps[98] != gaps[99], "{gaps:?}");
}
