//! The API as a user of grpcurl meets it, by reflection alone.

use crate::harness::*;

async fn describe(server: &Server, symbol: &str) -> String {
    let mut grpcurl = server.command("grpcurl");
    Process::run(grpcurl.args(["-plaintext", &server.address, "describe", symbol])).await.success()
}

async fn call(server: &Server, method: &str, request: &str) -> Finished {
    let mut grpcurl = server.command("grpcurl");
    Process::run(grpcurl.args(["-plaintext", "-d", request, &server.address, method])).await
}

#[tokio::test]
#[ignore = "needs grpcurl"]
async fn describe_shows_the_comments() {
    let server = Server::start().await;
    assert_has(&describe(&server, "belfry.v1.Workers").await, "Answer each ping with a pong");
    assert_has(&describe(&server, "belfry.v1.Firing").await, "a good idempotency key");
}

#[tokio::test]
#[ignore = "needs grpcurl"]
async fn health_is_serving() {
    let server = Server::start().await;
    assert_has(&call(&server, "grpc.health.v1.Health/Check", "{}").await.success(), "\"SERVING\"");
}

#[tokio::test]
#[ignore = "needs grpcurl"]
async fn an_error_shows_its_field_in_readable_details() {
    let server = Server::start().await;
    let refused =
        call(&server, "belfry.v1.Scheduler/ScheduleJob", r#"{"job": {"name": "a"}}"#).await;
    assert_has(&refused.stderr, "InvalidArgument");
    assert_has(&refused.stderr, r#""field": "job.handler""#);
}

#[tokio::test]
#[ignore = "needs grpcurl"]
async fn a_whole_job_makes_the_round_trip_in_json() {
    let server = Server::start().await;
    let request = r#"{"job": {
        "name": "db-backup", "handler": "backup", "description": "d", "payload": {"binary": "AP8="},
        "queue": "default", "overlap": "QUEUE_ONE", "onLost": "RETRY", "timeout": "3600s",
        "triggers": [
            {"name": "a", "misfire": "FIRE_ONCE", "startPaused": true,
             "cron": {"expression": "0 59 2 ? * FRI", "timeZone": "Asia/Shanghai", "dialect": "QUARTZ"}},
            {"name": "b", "interval": {"every": "5s"}, "startTime": "2090-01-01T00:00:00Z",
             "endTime": "2091-01-01T00:00:00Z"},
            {"name": "c", "fixedDelay": {"delay": "60s"}},
            {"name": "d", "once": {"time": "2090-01-01T00:00:00Z"}}]}}"#;
    call(&server, "belfry.v1.Scheduler/ScheduleJob", request).await.success();
    let reply = call(&server, "belfry.v1.Scheduler/GetJob", r#"{"name": "db-backup"}"#).await;
    let json = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap();
    assert_eq!(json(&reply.success())["job"], json(request)["job"]);
}
