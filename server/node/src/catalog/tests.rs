//! The catalog and the keeper, on a store whose commits can be made to fail.

use std::{sync::Arc, time::Duration};

use belfry_journal::JournalError;
use belfry_proto::limits;
use belfry_proto::v1::{
    self as api, admin_client::AdminClient, scheduler_client::SchedulerClient, token::Role,
};
use belfry_store::{Batch, Failure, MemoryStore, Store};
use tonic::{Code, Request, Status, transport::Channel};

use super::{Catalog, Contents, SPACE, all_keys};
use crate::{Config, Node};

const FAILURES: [Failure; 2] = [Failure::BeforeLanding, Failure::AfterLanding];

struct Rig {
    node: Node,
    channel: Channel,
}

impl Rig {
    async fn start(store: &Arc<MemoryStore>) -> Self {
        let config = Config { listen: ([127, 0, 0, 1], 0).into(), ..Config::default() };
        let node = Node::start_on(store.clone(), &config).await.unwrap();
        let endpoint = Channel::from_shared(format!("http://{}", node.address())).unwrap();
        Self { node, channel: endpoint.connect().await.unwrap() }
    }

    fn admin(&self) -> AdminClient<Channel> {
        AdminClient::new(self.channel.clone())
    }

    async fn create(&self, name: &str) -> Result<(), Status> {
        let request = api::CreateNamespaceRequest { name: name.into(), request_id: name.into() };
        self.admin().create_namespace(request).await.map(drop)
    }

    /// Each run has a payload that takes a key of its own.
    async fn enqueue(&self, namespace: &str, count: usize) -> Result<(), Status> {
        let payload = Some(api::Payload::binary(vec![0; 1000]));
        let run = api::NewRun { handler: "h".into(), payload, ..Default::default() };
        let mut request =
            Request::new(api::EnqueueRequest { runs: vec![run; count], ..Default::default() });
        request.metadata_mut().insert("belfry-namespace", namespace.parse().unwrap());
        SchedulerClient::new(self.channel.clone()).enqueue(request).await.map(drop)
    }
}

async fn until(mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait).await.unwrap();
}

#[tokio::test]
async fn whichever_commit_of_a_creation_fails_every_namespace_and_the_catalog_recover() {
    // The first commit is the catalog's, and the second the new journal's.
    for (nth, failure) in [1, 2].into_iter().flat_map(|nth| FAILURES.map(|how| (nth, how))) {
        let store = Arc::new(MemoryStore::default());
        let rig = Rig::start(&store).await;
        rig.create("old").await.unwrap();
        store.fail_commit(nth, failure);
        until(async || rig.create("new").await.is_ok()).await;
        for namespace in ["default", "old", "new"] {
            until(async || rig.enqueue(namespace, 1).await.is_ok()).await;
        }
        assert_eq!(Contents::read(&*store).unwrap().changes.len(), 2);
        rig.node.stop().await;
    }
}

#[tokio::test]
async fn a_change_that_was_in_doubt_and_landed_takes_effect_with_no_further_call() {
    let store = Arc::new(MemoryStore::default());
    let rig = Rig::start(&store).await;
    store.fail_commit(1, Failure::AfterLanding);
    let (name, role) = ("first".into(), Role::Admin.into());
    let first = api::CreateTokenRequest { name, role, all_namespaces: true, ..Default::default() };
    assert_eq!(rig.admin().create_token(first).await.unwrap_err().code(), Code::Unavailable);
    until(async || {
        let listed = rig.admin().list_namespaces(api::ListNamespacesRequest {}).await;
        listed.is_err_and(|status| status.code() == Code::Unauthenticated)
    })
    .await;
    rig.node.stop().await;
}

#[tokio::test]
async fn a_deletion_that_is_cut_short_at_any_commit_is_finished_by_the_next_server() {
    // The catalog's mark, three commits of erasing, and the catalog again.
    for (nth, failure) in (2..=5).flat_map(|nth| FAILURES.map(|how| (nth, how))) {
        let store = Arc::new(MemoryStore::default());
        let rig = Rig::start(&store).await;
        rig.create("doomed").await.unwrap();
        rig.enqueue("doomed", 300).await.unwrap();
        let fails_at = store.commits() + nth;
        store.fail_commit(nth, failure);
        let (mut admin, name) = (rig.admin(), "doomed".into());
        let delete = api::DeleteNamespaceRequest { name, ..Default::default() };
        let deleting = tokio::spawn(async move { admin.delete_namespace(delete).await });
        until(async || store.commits() >= fails_at).await;
        deleting.abort();
        rig.node.stop().await;

        let rig = Rig::start(&store).await;
        assert_eq!(rig.enqueue("doomed", 1).await.unwrap_err().code(), Code::NotFound);
        until(async || Contents::read(&*store).unwrap().namespaces.len() == 1).await;
        assert!(store.keys("doomed", all_keys(), 1).unwrap().is_empty());
        rig.node.stop().await;
    }
}

#[tokio::test]
async fn two_writers_on_one_store_lose_none_of_each_others_changes() {
    let store = Arc::new(MemoryStore::default());
    let open = async || Catalog::open(store.clone(), None).await.unwrap();
    let (one, other) = (open().await, open().await);
    for (catalog, name) in [(&one, "a"), (&other, "b"), (&one, "c")] {
        let add =
            |contents: &mut Contents| drop(contents.tokens.insert(name.into(), <_>::default()));
        catalog.update(add).await.unwrap();
    }
    assert!(Contents::read(&*store).unwrap().tokens.keys().eq(["a", "b", "c"]));
    assert!(one.view().contents == Contents::read(&*store).unwrap());
}

#[test]
fn a_newer_or_damaged_catalog_is_refused() {
    let read = |key: &[u8], value: Vec<u8>| {
        let (store, mut batch) = (MemoryStore::default(), Batch::default());
        batch.put(key.to_vec(), value);
        store.commit(SPACE, store.acquire(SPACE).unwrap(), batch).unwrap();
        Contents::read(&store).err()
    };
    let mut newer = Contents::default();
    newer.head.format += 1;
    let head = newer.entries().remove(&b"h"[..]).unwrap();
    assert!(matches!(read(b"h", head), Some(JournalError::NewerFormat { .. })));
    assert!(matches!(read(b"h", vec![0xff]), Some(JournalError::Damaged(_))));
    assert!(matches!(read(b"tname", Vec::new()), Some(JournalError::Damaged(_))));
}

#[test]
fn only_the_latest_changes_are_kept() {
    let mut contents = Contents::default();
    for revision in 0..=limits::MAX_KEPT_CHANGES as u64 {
        contents.head.revision = revision;
        contents.record(Default::default());
    }
    assert!(contents.changes.keys().copied().eq(1..=limits::MAX_KEPT_CHANGES as u64));
}
