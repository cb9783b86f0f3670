//! Steps of the server's wall clock, made with libfaketime. Its steady clock is left alone.

use std::{fs, time::SystemTime};

use belfry_client::proto::{Event, StreamEventsRequest, stream_events_request::Start};

use crate::harness::*;

const DAY: i64 = 24 * 3600;

fn set_offset(folder: &Folder, seconds: i64) {
    // The server must never read half of it.
    folder.write("next offset", &format!("{seconds:+}\n"));
    fs::rename(folder.path("next offset"), folder.path("offset")).unwrap();
}

/// A server whose job has begun to fire, and its worker.
async fn firing_server() -> (Server, impl Sized) {
    let folder = Folder::new();
    let library = faketime_library(&folder).await;
    set_offset(&folder, 0);
    let variables = [
        ("LD_PRELOAD", &*library),
        ("FAKETIME_TIMESTAMP_FILE", "offset"),
        ("FAKETIME_NO_CACHE", "1"),
        ("DONT_FAKE_MONOTONIC", "1"),
    ];
    let server = Server::launch(folder, &["serve"], &variables).await;
    let worker = server.rust_worker().lease(SHORT_LEASE).handle("h", async |_, (): ()| ());
    let worker = start_worker(worker);
    server.schedule(Job::new("job", "h").trigger(Trigger::every(millis(200)))).await;
    server.await_successes("job", 2).await;
    (server, worker)
}

/// Steps the clock by `seconds` to `offset`, and waits for the server to say so.
async fn step(server: &Server, seconds: i64, offset: i64) {
    let types = vec![Type::ClockStepped.into()];
    let mut steps = server.client.events(StreamEventsRequest { types, ..Default::default() });
    steps.ready().await.unwrap();
    set_offset(&server.folder, offset);
    let told = in_time("the step's event", steps.try_next()).await.unwrap().unwrap();
    assert!(told.clock_step.unwrap().seconds.abs_diff(seconds) <= 1, "{told:?}");
}

/// The events up to the creation of a new run, whatever their times.
async fn history(server: &Server) -> Vec<Event> {
    let last = server.enqueue().await;
    let request = StreamEventsRequest { start: Some(Start::FromStart(true)), ..Default::default() };
    let is_earlier = |event: &Event| std::future::ready(Ok(event.run != last));
    server.client.events(request).try_take_while(is_earlier).try_collect().await.unwrap()
}

async fn assert_fires_again_with_no_repeat_or_loss(server: &Server) {
    let count = server.runs("job").await.len();
    let runs = server.await_successes("job", count + 3).await;
    let mut slots: Vec<_> = runs.iter().map(|run| time(run.scheduled_time)).collect();
    slots.sort();
    assert!(slots.is_sorted_by(|a, b| a < b), "a slot ran twice: {slots:?}");
    assert!(history(server).await.iter().all(|event| event.r#type() != Type::WorkerLeft));
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn after_the_clock_goes_back_and_is_restored_firing_resumes() {
    let (server, _worker) = firing_server().await;
    step(&server, -DAY, -DAY).await;
    let count = server.runs("job").await.len();
    server.await_state(&server.enqueue().await, State::Succeeded).await;
    let_pass(SystemTime::now() + SHORT_LEASE).await;
    assert_eq!(server.runs("job").await.len(), count);
    step(&server, DAY, 0).await;
    assert_fires_again_with_no_repeat_or_loss(&server).await;
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_jump_ahead_makes_no_burst_and_one_command_undoes_it() {
    let (mut server, _worker) = firing_server().await;
    let (month, start) = (30 * DAY, SystemTime::now());
    step(&server, month, month).await;
    let is_ahead = |run: &proto::Run| time(run.scheduled_time) > start + HOUR;
    until("a run", async || server.runs("job").await.iter().any(is_ahead)).await;
    step(&server, -month, 0).await;
    let slots_of_real_time = start.elapsed().unwrap().as_millis() as usize / 200;
    let runs = server.runs("job").await;
    assert!(runs.iter().filter(|run| is_ahead(run)).count() <= slots_of_real_time + 3, "{runs:?}");
    let mut skips = history(&server).await.into_iter().filter_map(|event| event.skipped);
    assert!(skips.any(|slots| slots.reason() == Skip::Misfire));
    server.crash_and_revive().await;

    assert_has(&server.belfry("why job").await.success(), "replan");
    assert_has(&server.belfry("replan --dry-run").await.success(), "Would bring 1 trigger");
    assert_has(&server.belfry("replan").await.success(), "Brought 1 trigger");
    assert_fires_again_with_no_repeat_or_loss(&server).await;
}
