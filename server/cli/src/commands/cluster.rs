//! `belfry cluster`

use std::time::Duration;

use belfry_client::proto::{GetClusterResponse, Node};

use crate::{connection::Connection, text};

const MOST_NAMED: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List every namespace with its owner
    Owners,
    /// Spread the namespaces evenly, as onto a new node. Running jobs go on
    Rebalance,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let client = args.connection.open().await?;
    let report = match args.action {
        None => overview(client.get_cluster().await?),
        Some(Action::Owners) => owners(client.get_cluster().await?),
        Some(Action::Rebalance) => {
            let moved = match &client.rebalance().await?[..] {
                [] => "The namespaces are already spread evenly".into(),
                moved => format!("Moved {}", some_of(moved)),
            };
            text::sections([moved, overview(client.get_cluster().await?)])
        }
    };
    Ok(text::print(&report)?)
}

fn overview(
    GetClusterResponse { nodes, unowned_namespaces, losses }: GetClusterResponse,
) -> String {
    let nodes = nodes.into_iter().map(|node| {
        let silence: Duration = node.silence.unwrap_or_default().try_into().unwrap_or_default();
        let heard = format!("{:.1}s ago", silence.as_secs_f64());
        let address =
            format!("{}{}", node.address, if node.answering { " (this one)" } else { "" });
        let count = node.namespaces.len().to_string();
        [address, node.release, heard, count, text::cell(some_of(&node.namespaces))]
    });
    let unowned = match &unowned_namespaces[..] {
        [] => String::new(),
        names => format!("Between owners: {}", some_of(names)),
    };
    let losses =
        losses.into_iter().map(|loss| [text::time_cell(loss.time), loss.node, loss.description]);
    text::sections([
        text::table(["NODE", "RELEASE", "HEARD FROM", "OWNS", "NAMESPACES"], nodes),
        unowned,
        text::table_if_any(["NOTICED", "BY", "THE DATABASE HAS LOST"], losses),
    ])
}

fn owners(cluster: GetClusterResponse) -> String {
    let nobody = Node { namespaces: cluster.unowned_namespaces, ..Node::default() };
    let of_node = |Node { namespaces, address, .. }| {
        namespaces.into_iter().map(move |name| [name, text::cell(address.clone())])
    };
    let mut rows: Vec<_> = cluster.nodes.into_iter().chain([nobody]).flat_map(of_node).collect();
    rows.sort();
    text::table(["NAMESPACE", "OWNER"], rows)
}

fn some_of(names: &[String]) -> String {
    match names.split_at_checked(MOST_NAMED) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
