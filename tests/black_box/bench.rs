//! Each benchmark works, and counts what it should. No test looks at a timing.

use serde_json::Value;

use crate::harness::*;

async fn bench(arguments: &str) -> Value {
    let folder = Folder::new();
    let mut command = folder.command(BELFRY);
    command.env("TMPDIR", folder.path("")).arg("bench").args(arguments.split(' '));
    serde_json::from_str(&Process::run(&mut command).await.success()).unwrap()
}

#[tokio::test]
async fn a_burst_under_every_condition_at_once_does_each_run() {
    let conditions = "--workers 3 --names 5 --payload-bytes 300 --readers 2 --blocked 9 --secure";
    assert_eq!(bench(&format!("burst --n 500 --log-lines 1 {conditions}")).await["runs"], 500);
}

#[tokio::test]
async fn serial_runs_never_overlap() {
    assert_eq!(bench("serial --n 50").await["max_concurrent"], 1);
}

#[tokio::test]
async fn held_runs_survive_the_kill() {
    let result = bench("hold --n 2500").await;
    assert_eq!([&result["loaded"], &result["survived"]], [2500, 2500]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_benchmarks_of_a_cluster_leave_nothing_in_its_database() {
    let database = belfry_test_postgres::Postgres::start();
    let on_it = async |workload| bench(&format!("{workload} --postgres {}", database.url())).await;
    assert_eq!(on_it("hold --n 500").await["survived"], 500);
    assert_eq!(on_it("failover --n 500 --secure").await["loaded"], 500);
    assert_eq!(on_it("idle --n 5 --seconds 1").await["namespaces"], 5);
    assert_eq!(database.sql("SELECT count(*) FROM pg_namespace WHERE nspname ~ 'belfry'"), "0");
}

#[tokio::test]
async fn an_option_that_would_be_ignored_is_refused() {
    let folder = Folder::new();
    let finished = Process::run(folder.command(BELFRY).args(["bench", "burst", "--k", "5"])).await;
    assert_has(&finished.failure(2), "--k does not apply");
}

#[tokio::test]
#[ignore = "needs an optimised build, to load in time"]
async fn soak_of_the_other_benchmarks() {
    assert!(bench("submit --seconds 1").await["batch_per_s"].is_u64());
    assert_eq!(bench("steady --k 10 --seconds 2").await["k"], 10);
    assert_eq!(bench("cron --n 100 --seconds 1").await["runs"], 10);
    assert_eq!(bench("calls --n 1000").await["runs"], 1000);
}
