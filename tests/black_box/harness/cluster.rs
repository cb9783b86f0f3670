//! Several nodes, on a PostgreSQL server of their own.

use belfry_test_postgres::Postgres;
use futures_util::future::join_all;

use super::*;

pub struct Cluster {
    pub nodes: Vec<Server>,
    /// What each node reaches the database through. They stand still while a test that has only
    /// one thread waits for `database`.
    pub links: Vec<Proxy>,
    /// It has every node's address.
    pub client: Client,
    pub folder: Folder,
    pub standby: Option<Postgres>,
    pub database: Postgres,
}

impl Cluster {
    pub async fn start(nodes: usize) -> Self {
        Self::launch(Postgres::start(), None, nodes, &["serve"], &[]).await
    }

    /// Starts all the nodes at once.
    pub async fn launch(
        database: Postgres,
        standby: Option<Postgres>,
        nodes: usize,
        arguments: &[&str],
        variables: &[(&str, &str)],
    ) -> Self {
        let hosts = [&database].into_iter().chain(&standby).map(|host| host.address.to_string());
        let hosts = hosts.collect::<Vec<_>>().join(",");
        let links = join_all((0..nodes).map(|_| Proxy::to_each(&hosts))).await;
        let start = async |link: &Proxy| {
            let url = format!("postgres://postgres@{}/postgres", link.address);
            Server::launch_node(&url, Folder::new(), arguments, variables).await
        };
        let nodes = join_all(links.iter().map(start)).await;
        let client = Client::new(addresses(&nodes)).unwrap();
        Self { nodes, links, client, folder: Folder::new(), standby, database }
    }

    /// With commas between them.
    pub fn addresses(&self) -> String {
        addresses(&self.nodes)
    }

    /// The number of the node that owns a namespace, once one does.
    pub async fn owner_of(&self, namespace: &str) -> usize {
        eventually("an owner", async || {
            let nodes = self.client.get_cluster().await.ok()?.nodes;
            let owner =
                nodes.iter().find(|node| node.namespaces.iter().any(|it| it == namespace))?;
            self.nodes.iter().position(|node| owner.address.ends_with(&node.address))
        })
        .await
    }

    /// The owner of `default`, and another node.
    pub async fn owner_and_other(&self) -> (usize, usize) {
        let owner = self.owner_of("default").await;
        (owner, (owner + 1) % self.nodes.len())
    }

    /// Waits for `default` to belong to any node but this one, which is not asked.
    pub async fn await_takeover_from(&self, node: usize) {
        let other = &self.nodes[(node + 1) % self.nodes.len()];
        let has_it = |it: &proto::Node| it.namespaces.iter().any(|name| name == "default");
        until("a takeover", async || {
            let nodes = other.client.get_cluster().await.unwrap_or_default().nodes;
            nodes.iter().any(|it| has_it(it) && !it.address.ends_with(&self.nodes[node].address))
        })
        .await;
    }

    pub async fn await_nodes(&self, count: usize) {
        let counted = async || self.client.get_cluster().await.unwrap_or_default().nodes.len();
        until(&format!("{count} nodes"), async || counted().await == count).await;
    }
}

fn addresses(nodes: &[Server]) -> String {
    nodes.iter().map(|node| &*node.address).collect::<Vec<_>>().join(",")
}
