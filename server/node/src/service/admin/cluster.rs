//! The calls about a cluster.

use belfry_engine::api_time;
use belfry_proto::v1 as api;
use tonic::Status;

use crate::{
    Failure,
    catalog::{self, Catalog},
    cluster::Cluster,
};

pub(super) async fn describe(
    cluster: &Cluster,
    catalog: &Catalog,
) -> Result<api::GetClusterResponse, Status> {
    let store = cluster.store.clone();
    let losses = catalog::blocking(move || Ok(store.losses()?)).await.map_err(failed)?;
    let pulse = cluster.next_pulse().await;
    let (roster, view) = (cluster.roster(), catalog.view());
    let owned_by = |node| {
        let names = view.contents.live_namespaces().map(|(name, _)| name);
        names.filter(|name| roster.settled_owner(name) == node).map(String::from).collect()
    };
    let nodes = pulse.nodes.into_iter().map(|node| api::Node {
        namespaces: owned_by(Some(node.member.id)),
        answering: node.member.id == cluster.me.id,
        address: node.member.address,
        release: node.member.release,
        silence: node.silent_for.try_into().ok(),
    });
    let losses = losses.into_iter().map(|loss| api::Loss {
        time: Some(api_time(loss.time)),
        node: loss.node,
        description: loss.description,
    });
    Ok(api::GetClusterResponse {
        nodes: nodes.collect(),
        unowned_namespaces: owned_by(None),
        losses: losses.collect(),
    })
}

pub(super) async fn rebalance(cluster: &Cluster) -> Result<api::RebalanceResponse, Status> {
    Ok(api::RebalanceResponse { moved_namespaces: cluster.rebalance().await.map_err(failed)? })
}

fn failed(failure: Failure) -> Status {
    Status::unavailable(failure.to_string())
}
