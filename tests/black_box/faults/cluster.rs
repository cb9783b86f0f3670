//! Three nodes under load, while they and their database fail.

use belfry_test_postgres::Postgres;
use tokio::time::sleep;

use super::rig::Rig;
use crate::harness::*;

type ClusterRig = Rig<Cluster>;

async fn kill_the_owner(rig: &mut ClusterRig, owner: usize) {
    rig.server.nodes[owner].process.kill();
    rig.server.await_takeover_from(owner).await;
    rig.server.nodes[owner].revive().await;
}

async fn freeze_the_owner(rig: &mut ClusterRig, owner: usize) {
    rig.server.nodes[owner].process.signal(Signal::STOP);
    rig.server.await_takeover_from(owner).await;
    rig.dawdle(secs(1)).await;
    rig.server.nodes[owner].process.signal(Signal::CONT);
}

async fn cut_the_owner_off_from_the_database(rig: &mut ClusterRig, owner: usize) {
    rig.await_takeover(async |rig| rig.server.links[owner].drop_traffic()).await;
    rig.server.links[owner].reset();
}

async fn cut_the_owner_off_from_its_workers(rig: &mut ClusterRig, owner: usize) {
    let proxies = || rig.workers.iter().map(|worker| &worker.proxy).chain([&rig.proxy]);
    proxies().for_each(|proxy| proxy.drop_traffic_of(owner));
    sleep(secs(3)).await;
    rig.await_submits().await;
    proxies().for_each(Proxy::reset);
}

async fn restart_the_database(rig: &mut ClusterRig) {
    rig.server.database.stop();
    rig.dawdle(secs(4)).await;
    rig.server.database.revive();
}

async fn restart_each_node(rig: &mut ClusterRig) {
    for node in 0..rig.server.nodes.len() {
        rig.server.nodes[node].process.terminate().await;
        rig.server.nodes[node].revive().await;
    }
}

async fn each_in_turn(rounds: usize) {
    let mut rig = Rig::start_cluster(|| (Postgres::start(), None)).await;
    for fault in (0..6).cycle().take(6 * rounds) {
        let owner = rig.server.owner_of("default").await;
        rig.hold_on().await;
        match fault {
            0 => kill_the_owner(&mut rig, owner).await,
            1 => freeze_the_owner(&mut rig, owner).await,
            2 => cut_the_owner_off_from_the_database(&mut rig, owner).await,
            3 => cut_the_owner_off_from_its_workers(&mut rig, owner).await,
            4 => restart_the_database(&mut rig).await,
            _ => restart_each_node(&mut rig).await,
        }
        rig.await_submits().await;
        rig.let_go().await;
        rig.await_progress().await;
        rig.server.await_nodes(3).await;
    }
    judge(rig).await;
}

async fn judge(rig: ClusterRig) {
    assert_eq!(rig.server.client.get_cluster().await.unwrap().losses, []);
    rig.judge().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn kills_freezes_cuts_and_restarts_break_no_promise() {
    each_in_turn(1).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "takes minutes"]
async fn soak_of_48_faults() {
    each_in_turn(8).await;
}

async fn switch_to_a_synchronous_standby(primary_lives_on: bool) {
    let mut rig = Rig::start_cluster(|| {
        let primary = Postgres::start();
        primary.set("synchronous_commit", "off");
        let standby = primary.standby();
        primary.set("synchronous_standby_names", "standby");
        (primary, Some(standby))
    })
    .await;
    rig.hold_on().await;
    if !primary_lives_on {
        rig.server.database.stop();
    }
    rig.server.standby.as_ref().unwrap().promote();
    rig.await_submits().await;
    rig.let_go().await;
    judge(rig).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn a_switch_to_a_synchronous_standby_loses_nothing() {
    switch_to_a_synchronous_standby(false).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn the_nodes_leave_a_primary_that_lives_on_after_a_switch() {
    switch_to_a_synchronous_standby(true).await;
}

async fn break_connections(times: usize) {
    let mut rig = Rig::start_cluster(|| (Postgres::start(), None)).await;
    let mut old_snapshot = rig.server.database.psql(
        "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM belfry.entries; SELECT pg_sleep(600)",
    );
    let _old_snapshot = Process::start(&mut old_snapshot);
    for _ in 0..times {
        rig.dawdle(millis(600)).await;
        rig.server.links.iter().for_each(Proxy::reset);
        if rig.random.bool() {
            rig.await_progress().await;
        }
    }
    judge(rig).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL"]
async fn broken_connections_and_an_old_open_transaction_leave_nothing_stuck() {
    break_connections(10).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "takes a minute"]
async fn soak_of_50_broken_connections() {
    break_connections(50).await;
}
