//! The index of finished runs finds all that a filter asks for, and leads to little else.

use super::*;
use crate::contents::Search;

/// Has runs for one handler on each of two queues, mixed, with a time for each.
fn history() -> (Server, Vec<(RunId, &'static str, i64)>) {
    let (mut server, mut all) = (Server::new(KEEP_ALL), Vec::new());
    for round in 0..60 {
        let name =
            |index| if index == 7 && round % 20 == 3 { "rare" } else { ["a", "b"][index % 2] };
        let time = |index| NOW.wall + round * 1000 + index as i64;
        let run = |index| api::NewRun {
            handler: name(index).into(),
            queue: name(index).into(),
            scheduled_time: Some(belfry_engine::api_time(time(index))),
            ..Default::default()
        };
        let request =
            api::EnqueueRequest { runs: (0..150).map(run).collect(), ..Default::default() };
        let answer = server.engine.enqueue(Submission::new(request, None).unwrap()).unwrap();
        for (index, id) in answer.runs().enumerate() {
            server.cancel(id);
            all.push((id, name(index), time(index)));
        }
        server.commit().unwrap();
    }
    server.commit().unwrap();
    (server.reload(), all)
}

fn query(queue: Option<&str>, handler: Option<&str>, times: Option<(i64, i64)>) -> RunQuery {
    let (since, until) = times.map(|(since, until)| (NOW.wall + since, NOW.wall + until)).unzip();
    let (queue, handler) = (queue.map(Into::into), handler.map(Into::into));
    RunQuery { queue, handler, since, until, ..Default::default() }
}

#[test]
fn every_mix_of_filters_agrees_with_a_plain_list() {
    let (server, all) = history();
    let names = [None, Some("a"), Some("b"), Some("rare")];
    for (queue, handler) in names.into_iter().flat_map(|queue| names.map(|other| (queue, other))) {
        for times in [None, Some((3007, 3008)), Some((22_100, 24_050))] {
            let query = query(queue, handler, times);
            let matching = all.iter().rev().filter(|&&(_, name, time)| {
                [queue, handler].iter().flatten().all(|wanted| *wanted == name)
                    && query.overlaps(time, time)
            });
            let expected: Vec<RunId> = matching.map(|(id, ..)| *id).take(200).collect();
            let page = server.journal.finished_runs(&query, RunId::MAX, 200).unwrap();
            assert!(page.runs.keys().rev().eq(&expected), "{query:?}");
        }
    }
}

#[test]
fn only_the_parts_with_a_match_are_read() {
    let (server, _) = history();
    let parts = |query: RunQuery| -> usize {
        let index = server.journal.index.read();
        index.segments().map(|segment| segment.parts_for(&Search::new(&query)).len()).sum()
    };
    assert!(parts(query(None, None, None)) >= 60);
    assert_eq!(parts(query(Some("a"), Some("b"), None)), 0);
    assert_eq!(parts(query(None, Some("rare"), None)), 3);
    assert_eq!(parts(query(None, None, Some((3007, 3008)))), 1);
}
