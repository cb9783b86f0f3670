use std::sync::atomic::AtomicUsize;

use prost::Message;

use super::*;
use crate::{
    limits::{MAX_LOG_BYTES, MAX_LOG_LINE_BYTES},
    proto::{NewLogLine, Progress, log_source::Kind as Source},
};

impl Rig {
    fn running(ids: &[&str]) -> Self {
        let mut rig = Self::joined(1000);
        rig.receive(firings(ids));
        rig
    }

    fn log(&self, id: &str, text: &str) {
        self.session.updates().log(id, &AtomicUsize::new(0), Source::Stdout, text);
    }

    /// Logs far more than a run may keep, in lines that count for 1 KiB each.
    fn flood(&self, id: &str) {
        self.log(id, &format!("{}\n", "x".repeat(1024 - 32)).repeat(2000));
    }

    /// All that the session will send without hearing from the server.
    fn all_sent(&mut self) -> Vec<WorkRequest> {
        let mut sent = Vec::new();
        while self.session.has_request() {
            sent.extend(self.session.poll_request(self.now));
        }
        sent
    }

    /// All that it will send to a server that keeps pinging.
    fn all_sent_with_pings(&mut self) -> Vec<WorkRequest> {
        let mut sent = Vec::new();
        for _ in 0..200 {
            self.receive(ping());
            sent.extend(self.all_sent());
        }
        sent
    }
}

fn lines<'a>(sent: &'a [WorkRequest], id: &str) -> Vec<&'a NewLogLine> {
    let updates = sent.iter().flat_map(|request| &request.updates);
    updates.filter(|update| update.attempt == id).flat_map(|update| &update.lines).collect()
}

fn texts<'a>(sent: &'a [WorkRequest], id: &str) -> Vec<&'a str> {
    lines(sent, id).iter().map(|line| line.text.as_str()).collect()
}

#[test]
fn text_becomes_lines_and_a_long_one_is_cut_between_characters() {
    let mut rig = Rig::running(&["a"]);
    rig.log("a", "one\r\n\ntwo\n");
    rig.log("a", "");
    rig.log("a", &"€".repeat(MAX_LOG_LINE_BYTES));
    rig.end("a");
    let sent = [rig.sent()];
    assert_eq!(texts(&sent, "a"), ["one", "", "two", "", &"€".repeat(MAX_LOG_LINE_BYTES / 3)]);
    assert_eq!(lines(&sent, "a")[0].source(), Source::Stdout);
    assert_eq!(outcomes(&sent[0]), [("a", Outcome::Succeeded)], "a short log delays no result");
}

#[test]
fn only_the_latest_progress_is_sent_and_always_within_range() {
    let mut rig = Rig::running(&["a"]);
    for (given, percent) in [(40.5, 40.5), (101.0, 100.0), (-1.0, 0.0), (f64::NAN, 0.0)] {
        rig.session.updates().progress("a", 1.0, "earlier");
        rig.session.updates().progress("a", given, &"m".repeat(300));
        let sent: Vec<_> = rig.sent().updates.into_iter().map(|update| update.progress).collect();
        assert_eq!(sent, [Some(Progress { percent, message: "m".repeat(255) })]);
        assert!(!rig.session.has_request());
    }
}

#[test]
fn a_log_stops_one_line_past_the_limit_and_all_of_it_goes_before_the_result() {
    let mut rig = Rig::running(&["a"]);
    rig.flood("a");
    rig.end("a");
    let sent = rig.all_sent();
    assert_eq!(lines(&sent, "a").len(), MAX_LOG_BYTES / 1024 + 1);
    assert_eq!(sent.iter().position(|request| !request.results.is_empty()), Some(sent.len() - 1));
}

#[test]
fn little_log_is_ever_ahead_of_a_pong() {
    let ids = ["a", "b", "c", "d"];
    let mut rig = Rig::running(&ids);
    ids.iter().for_each(|id| rig.flood(id));
    let mut sent = rig.all_sent();
    assert!(sent.iter().all(|request| request.encoded_len() < 70 << 10));
    assert!(sent.iter().map(Message::encoded_len).sum::<usize>() < 1100 << 10);
    assert!(ids.iter().all(|id| !lines(&sent, id).is_empty()), "they take turns");

    rig.receive(ping());
    let pong = rig.all_sent();
    assert!(matches!(&pong[..], [only] if only.pong.is_some() && only.updates.is_empty()));
    sent.extend(rig.all_sent_with_pings());
    assert!(ids.iter().all(|id| lines(&sent, id).len() == 1025));
}

#[test]
fn results_wait_for_no_ping_however_much_log_there_is() {
    let mut rig = Rig::running(&["a", "b", "c", "d", "e", "quiet"]);
    ["a", "b", "c", "d", "e"].iter().for_each(|id| rig.flood(id));
    let mut sent = rig.all_sent();
    ["b", "c", "d", "e", "quiet"].iter().for_each(|id| rig.end(id));
    let mut ended = Vec::new();
    while let batch @ [_, ..] = &rig.all_sent()[..] {
        for request in batch {
            sent.push(request.clone());
            for result in &request.results {
                ended.push((result.attempt.clone(), lines(&sent, &result.attempt).len()));
                rig.receive(ack(&result.attempt));
            }
        }
    }
    let expected = [("quiet", 0), ("b", 1025), ("c", 1025), ("d", 1025), ("e", 1025)];
    assert_eq!(ended, expected.map(|(id, lines)| (id.to_owned(), lines)));
}

#[test]
fn a_new_stream_gets_the_rest_of_a_log_and_then_its_result_once() {
    let mut rig = Rig::running(&["a"]);
    rig.flood("a");
    rig.end("a");
    let mut sent = vec![rig.sent()];
    rig.break_stream();
    assert_eq!(rig.hello().updates, []);
    rig.receive(welcome("w1"));
    sent.extend(rig.all_sent());
    assert_eq!(lines(&sent, "a").len(), 1025);
    assert_eq!(sent.iter().flat_map(outcomes).count(), 1);
    assert_eq!(outcomes(sent.last().unwrap()).len(), 1);
}

#[test]
fn a_worker_that_holds_too_much_log_says_in_place_how_many_lines_it_dropped() {
    let mut rig = Rig::running(&["a"]);
    rig.log("a", "before");
    let line = "x".repeat(MAX_LOG_LINE_BYTES);
    (0..4200).for_each(|other| rig.log(&(other % 70).to_string(), &line));
    (0..3).for_each(|_| rig.log("a", &line));
    rig.log("a", "short enough");
    rig.log("a", &line);
    let sent = rig.all_sent_with_pings();
    let notice = |n| format!("{n} line(s) dropped: the worker had too much log waiting to be sent");
    assert_eq!(texts(&sent, "a"), ["before", &notice(3), "short enough", &notice(1)]);
    assert_eq!(lines(&sent, "a")[1].source(), Source::Belfry);

    rig.log("a", &line);
    assert_eq!(texts(&rig.all_sent(), "a"), [line], "sending makes room again");
}
