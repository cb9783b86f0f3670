//! Every stored format keeps opening, whole. `tests/fixtures/README.md` says how to add one.

use std::{fs, path::Path};

use belfry_client::proto::{AttemptResult, Hello, StreamEventsRequest, attempt_result::Outcome};
use serde_json::{Value, json};

use belfry_test_postgres::Postgres;

use crate::harness::*;

const JOBS: &str = r#"
time_zone: Europe/Paris
calendars:
  - {name: holidays, annual: [01-01, 12-25]}
queues:
  - {name: mail, rate: 10/min, concurrency: 5}
jobs:
  - name: reports/daily
    handler: h
    payload: input
    timeout: 800000h
    on_success: child
    triggers:
      - {name: cron, cron: "0 9 * * MON", start: 2090-01-01T00:00:00Z, calendars: holidays, count: 9}
      - {name: every, every: 1h, start: 2090-01-01T00:00:00Z, jitter: 1m}
      - {name: once, at: 2091-01-01T00:00:00Z}
  - {name: child, handler: absent, queue: mail}
  - {name: sharded, handler: h, shards: 2, on_lost: hold}
"#;

/// Fields that follow the store's tag or the present, and so differ after a restore.
const UNSETTLED: [&str; 4] = ["cursor", "workerId", "waitReason", "nextPageToken"];

/// The replies to one call.
async fn call(server: &Server, headers: &[String], method: &str, request: Value) -> Vec<Value> {
    let mut grpcurl = server.command("grpcurl");
    grpcurl.args(headers.iter().flat_map(|header| ["-H", header]));
    let (request, method) = (request.to_string(), format!("belfry.v1.{method}"));
    grpcurl.args(["-plaintext", "-d", &request, &server.address, &method]);
    let replies = Process::run(&mut grpcurl).await.success();
    serde_json::Deserializer::from_str(&replies).into_iter().map(Result::unwrap).collect()
}

/// All that the API shows of a server.
async fn contents(server: &Server, secret: &str) -> Value {
    let token = [format!("authorization: Bearer {secret}")];
    let mut all = json!({});
    for method in ["Admin/ListNamespaces", "Admin/ListTokens", "Admin/ListChanges"] {
        all[method] = call(server, &token, method, json!({})).await.into();
    }
    for namespace in ["default", "team"] {
        let headers = [token[0].clone(), format!("belfry-namespace: {namespace}")];
        let ask = async |method: &str, request| {
            call(server, &headers, &format!("Scheduler/{method}"), request).await
        };
        let items = |replies: Vec<Value>, list: &str| -> Vec<Value> {
            replies.iter().filter_map(|reply| reply[list].as_array()).flatten().cloned().collect()
        };
        let mut shown = Vec::new();
        for method in ["ListCalendars", "ListQueues"] {
            shown.extend(ask(method, json!({})).await);
        }
        for listed in items(ask("ListJobs", json!({})).await, "jobs") {
            shown.extend(ask("GetJob", json!({"name": listed["job"]["name"]})).await);
        }
        for run in items(ask("ListRuns", json!({})).await, "runs") {
            shown.extend(ask("GetRun", json!({"id": run["id"]})).await);
            shown.extend(items(ask("StreamRunLog", json!({"id": run["id"]})).await, "lines"));
        }
        let old = json!({"fromStart": true, "until": "2025-07-01T00:00:00Z"});
        shown.extend(items(ask("StreamEvents", old).await, "events"));
        all[namespace] = shown.into();
    }
    all
}

/// A later release may show more fields, but none that is different or missing.
fn assert_still_shown(recorded: &Value, shown: &Value, path: &str) {
    match (recorded, shown) {
        (Value::Object(fields), _) => {
            fields.iter().filter(|(name, _)| !UNSETTLED.contains(&name.as_str())).for_each(
                |(name, value)| assert_still_shown(value, &shown[name], &format!("{path}.{name}")),
            )
        }
        (Value::Array(items), Value::Array(now)) if items.len() == now.len() => {
            for (index, (item, now)) in items.iter().zip(now).enumerate() {
                assert_still_shown(item, now, &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(recorded, shown, "at {path}"),
    }
}

async fn copy(folder: &Folder, from: &Path, to: &Path) {
    Process::run(folder.command("cp").arg("-R").args([from, to])).await.success();
}

#[tokio::test]
#[ignore = "needs grpcurl"]
async fn the_store_and_the_backup_of_every_format_open_whole() {
    if let Some(name) = std::env::var_os("BELFRY_NEW_FIXTURE") {
        record(&repository_file("tests/fixtures/formats").join(name)).await;
    }
    let fixtures = fs::read_dir(repository_file("tests/fixtures/formats")).unwrap();
    let mut versions = Vec::new();
    for fixture in fixtures.map(|entry| entry.unwrap().path()) {
        let read = |name| fs::read_to_string(fixture.join(name)).unwrap();
        let recorded: Value = serde_json::from_str(&read("contents.json")).unwrap();
        let (stored, saved) = (Folder::new(), Folder::new());
        copy(&stored, &fixture.join("data"), &stored.path("data")).await;
        Process::run(stored.command(BELFRY).args(["verify", "data"])).await.success();
        let mut restore = saved.command(BELFRY);
        restore.arg("restore").arg(fixture.join("backup")).args(["--data-dir", "data"]);
        Process::run(&mut restore).await.success();
        for folder in [stored, saved] {
            let server = Server::launch(folder, &["serve"], &[]).await;
            let shown = contents(&server, read("test-token").trim()).await;
            assert_still_shown(&recorded, &shown, &fixture.display().to_string());
        }
        versions.push(versions_in(&fixture));
    }

    let server = Server::start().await;
    server.belfry("backup backup").await.success();
    let current = versions_in(&server.folder.path(""));
    assert!(versions.contains(&current), "there is no fixture for {current:?}");
}

/// A schema's fixture is a dump of a restore of the backup that its name ends with.
#[tokio::test]
#[ignore = "needs grpcurl and PostgreSQL"]
async fn the_database_schema_of_every_format_opens_whole() {
    let (database, fixtures) = (Postgres::start(), repository_file("tests/fixtures"));
    let format = "SELECT format FROM belfry.deployment";
    let mut formats = Vec::new();
    for dump in fs::read_dir(fixtures.join("schemas")).unwrap().map(|entry| entry.unwrap().path()) {
        let source = dump.file_stem().unwrap().to_str().unwrap().rsplit('-').next().unwrap();
        let read = |name| fs::read_to_string(fixtures.join("formats").join(source).join(name));
        database.sql("DROP SCHEMA IF EXISTS belfry CASCADE");
        database.sql(&format!(
            "\\i {}",
            database.write("dump", &fs::read_to_string(&dump).unwrap()).display()
        ));
        formats.push(database.sql(format));
        let server = Server::launch_node(&database.url(), Folder::new(), &["serve"], &[]).await;
        let shown = contents(&server, read("test-token").unwrap().trim()).await;
        let recorded = serde_json::from_str(&read("contents.json").unwrap()).unwrap();
        assert_still_shown(&recorded, &shown, &dump.display().to_string());
    }
    assert!(formats.contains(&database.sql(format)), "the present format has no fixture");
}

/// The lines that name the formats of a store and a backup.
fn versions_in(folder: &Path) -> [String; 2] {
    ["data/format", "backup"].map(|name| {
        let bytes = fs::read(folder.join(name)).unwrap();
        String::from_utf8_lossy(&bytes).lines().next().unwrap().to_owned()
    })
}

/// Makes a fixture whose contents do not change as time passes. Its clock is in the past, so that
/// no machine takes the backup for one from the future.
async fn record(fixture: &Path) {
    let folder = Folder::new();
    let library = faketime_library(&folder).await;
    let clock =
        |start| [("LD_PRELOAD", &*library), ("FAKETIME", start), ("DONT_FAKE_MONOTONIC", "1")];
    let hello = Hello { lease: HOUR.try_into().ok(), ..hello(9) };

    // A checkpoint, and runs that have outlived their part of the log.
    let arguments = ["serve", "--retention-age", "1s"];
    let mut server = Server::launch(folder, &arguments, &clock("@2025-06-01 12:00:00")).await;
    server.apply(JOBS).await;
    let worker = RawWorker::join(&server.address, hello.clone()).await;
    server.submit(NewRun::new("h").payload(Payload::text("failed ".repeat(50)))).await;
    let firing = worker.firing().await;
    worker.log(&firing, ["a line"]);
    worker.finish(failure(&firing)).await;
    let last = server.run_job("reports/daily").await;
    let (firing, data) = (worker.firing().await, Some(Payload::text("kept")));
    worker.finish(AttemptResult { output: data.clone(), data, ..success(&firing) }).await;
    let so_far =
        StreamEventsRequest { until: server.run(&last).await.end_time, ..Default::default() };
    let first_event = async || server.client.events(so_far.clone()).try_next().await;
    until("trimming", async || matches!(first_event().await, Ok(None))).await;
    server.process.terminate().await;

    // Events after the checkpoint, and runs in the midst of their work.
    let mut server =
        Server::launch(server.folder, &["serve"], &clock("@2025-06-02 12:00:00")).await;
    let worker = RawWorker::join(&server.address, hello).await;
    server.run_job("sharded").await;
    worker.complete_next().await;
    worker.log(&worker.firing().await, ["still running"]);
    server.enqueue().await;
    let snooze = (HOUR * 800_000).try_into().ok();
    worker
        .finish(AttemptResult { snooze, ..result(&worker.firing().await, Outcome::Snoozed) })
        .await;
    server.belfry("job pause reports/daily --note resting").await.success();
    call(&server, &[], "Admin/CreateNamespace", json!({"name": "team"})).await;
    let run = json!({"handler": "h", "uniqueKey": "one", "concurrency": {"key": "k", "limit": 2},
        "payload": {"text": "waiting ".repeat(50)}});
    let team = ["belfry-namespace: team".into()];
    call(&server, &team, "Scheduler/Enqueue", json!({"runs": [run]})).await;
    let token = json!({"name": "test", "role": "ADMIN", "allNamespaces": true});
    let created = call(&server, &[], "Admin/CreateToken", token).await;
    let secret = created[0]["secret"].as_str().unwrap();

    fs::create_dir(fixture).expect("a fixture is never replaced");
    fs::write(fixture.join("test-token"), format!("{secret}\n")).unwrap();
    let mut backup = server.command(BELFRY);
    Process::run(backup.env("BELFRY_TOKEN", secret).arg("backup").arg(fixture.join("backup")))
        .await
        .success();
    server.process.kill();
    copy(&server.folder, &server.folder.path("data"), &fixture.join("data")).await;
    let server = Server::launch(server.folder, &["serve"], &[]).await;
    let recorded = serde_json::to_string_pretty(&contents(&server, secret).await).unwrap();
    fs::write(fixture.join("contents.json"), recorded + "\n").unwrap();
}
