//! `belfry apply`, `job` and `run`.

use crate::harness::*;

const JOBS: &str = r#"
jobs:
  - name: reports/good
    command: |
      echo '{"data": "kept", "output": "all well"}' > "$BELFRY_RESULT"
    triggers:
      - cron: "0 0 0 1 1 ? 2099"
  - name: bad
    command: echo no disk >&2; exit 7
  - name: elsewhere
    handler: h
"#;

#[tokio::test]
async fn applying_again_changes_only_what_was_edited() {
    let server = Server::start().await;
    assert_eq!(server.apply(JOBS).await.matches("created").count(), 3);
    let history = server.history().await;
    assert_eq!(server.apply(JOBS).await.matches("unchanged").count(), 3);
    assert_eq!(server.history().await, history);
    assert_eq!(server.apply(&JOBS.replace("2099", "2098")).await.matches("updated").count(), 1);
    let job = server.client.get_job("reports/good").await.unwrap().job.unwrap();
    assert_eq!(job.handler, "reports/good");
    assert!(!format!("{job:?}").contains("echo"), "the server never sees a command");
}

#[tokio::test]
async fn a_bad_file_is_refused_whole_with_its_line() {
    let server = Server::start().await;
    let start =
        "jobs:\n  - name: fine\n    command: exit 0\n  - name: second\n    command: exit 0\n";
    for (line_6, complaint) in [
        ("    timout: 1h", "timout"),
        ("    timeout: 60", "timeout"),
        ("    overlap: sometimes", "sometimes"),
        ("    triggers: [{cron: '61 * * * *'}]", "61"),
        ("    triggers: [{cron: '0 0 0 30 2 ?'}]", "never"),
        ("    triggers: [{cron: '@daily', time_zone: Mars}]", "Mars"),
        ("    triggers: [{every: 1ms}]", "every"),
        ("  - {name: fine, command: exit 0}", "fine"),
    ] {
        server.folder.write("bad.yaml", &format!("{start}{line_6}\n"));
        for command in ["apply bad.yaml", "worker bad.yaml", "up bad.yaml --listen 127.0.0.1:0"] {
            let error = server.belfry(command).await.failure(2);
            assert_has(&error, "bad.yaml:6");
            assert_has(&error, complaint);
        }
    }
    assert_has(&server.belfry("apply absent.yaml").await.failure(2), "absent.yaml");
    assert_eq!(server.history().await, []);
    assert!(!server.folder.path("belfry-data").exists());
}

#[tokio::test]
async fn a_cron_with_no_zone_is_refused_on_a_machine_that_is_not_on_utc() {
    let server = Server::start().await;
    server.folder.write("jobs.yaml", JOBS);
    let mut apply = server.command(BELFRY);
    apply.args(["apply", "jobs.yaml"]).env("TZ", "Asia/Shanghai");
    assert_has(&Process::run(&mut apply).await.failure(2), "time_zone: Asia/Shanghai");
}

#[tokio::test]
async fn jobs_are_listed_shown_paused_resumed_and_deleted() {
    let server = Server::up(JOBS).await;
    let belfry = async |arguments: &str| server.belfry(arguments).await.success();
    assert_eq!(belfry("job list").await.lines().count(), 4);
    assert_has(&belfry("job show reports/good").await, "2099-01-01 00:00:00");
    for target in ["reports/good", "reports/good --trigger default", "--group reports"] {
        belfry(&format!("job pause {target}")).await;
        assert_has(&belfry("job list --paused").await, "reports/good");
        belfry(&format!("job resume {target}")).await;
        assert!(!server.status("reports/good").await.triggers[0].paused);
    }
    belfry("job delete bad").await;
    assert_has(&server.belfry("job show bad").await.failure(3), "bad");
}

#[tokio::test]
async fn runs_are_started_listed_shown_and_cancelled() {
    let mut server = Server::up(JOBS).await;
    let belfry = async |arguments: &str| server.belfry(arguments).await.success();
    assert_has(&belfry("job run reports/good --wait").await, "all well");
    assert_eq!(belfry("job show reports/good --data").await, "kept");
    let failed = server.belfry("job run bad --wait").await;
    assert_has(&failed.stdout, "no disk");
    failed.failure(1);

    belfry("job run elsewhere").await;
    let id = &server.runs("elsewhere").await[0].id;
    assert_has(&belfry(&format!("run show {id}")).await, "no connected worker");
    assert_has(&belfry(&format!("run cancel {id}")).await, "cancelled");
    assert_eq!(belfry("run list").await.lines().count(), 4);
    let listed = belfry("run list --state cancelled").await;
    assert!(listed.lines().count() == 2 && listed.contains(id), "{listed}");

    for line in ["reports/good started", "reports/good succeeded", "bad failed"] {
        server.process.await_line(line).await;
    }
}

#[tokio::test]
async fn with_no_server_a_command_says_where_it_looked() {
    let mut server = Server::start().await;
    server.process.terminate().await;
    assert_has(&server.belfry("job list").await.failure(4), &server.address);
}

#[tokio::test]
async fn a_runs_text_cannot_drive_the_terminal() {
    let server = Server::start().await;
    let id = server.client.enqueue(NewRun::new("h").text("a\x1b[2Jb")).await.unwrap();
    let shown = server.belfry(&format!("run show {id}")).await.success();
    assert!(shown.contains("[2Jb") && !shown.contains('\x1b'), "{shown:?}");
}
