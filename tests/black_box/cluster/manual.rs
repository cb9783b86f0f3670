//! The example in `docs/cluster.md`, taken from its text.

use std::fs;

use belfry_test_postgres::Postgres;

use crate::harness::*;

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn two_nodes_on_one_machine_share_the_namespaces() {
    let (database, folder) = (Postgres::start(), Folder::new());
    let page = fs::read_to_string(repository_file("docs/cluster.md")).unwrap();
    // Its ports are free on the database's own loopback address.
    let page = page.replace("127.0.0.1:5432", &database.address.to_string());
    let page = page.replace("127.0.0.1", &database.address.ip().to_string());
    let page = page.replace("\nbelfry ", &format!("\n{BELFRY} "));
    let mut blocks = page.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let shell = |script: &str| Process::start(folder.command("sh").args(["-ec", script]));

    let (export, servers) = blocks.next().unwrap().split_once('\n').unwrap();
    let start = |line: &str| shell(&format!("{export}; exec {}", line.trim_end_matches('&')));
    let mut nodes: Vec<_> = servers.lines().map(start).collect();
    for node in &mut nodes {
        node.await_line("listening").await;
    }
    let report = shell(blocks.next().unwrap()).finish().await.success();
    for namespace in ["default", "billing"] {
        assert_has(&report, &format!(" 1     {namespace}\n"));
    }
}
