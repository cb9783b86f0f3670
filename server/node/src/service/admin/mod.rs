//! The calls of the `Admin` service.

mod cluster;
mod namespaces;
mod tokens;

use std::{sync::Arc, time::Duration};

use belfry_engine::{Invalid, RequestId, api_time};
use belfry_proto::{
    limits,
    v1::{self as api, admin_server::Admin, change::Type},
};
use tokio::sync::{Semaphore, watch};
use tonic::{Request, Response, Status};

use super::{Reply, ResponseStream, invalid, request_id};
use crate::{
    access::{Admission, Caller, new_secret},
    backup,
    catalog::{self, Catalog, Change, Contents},
    cluster::Cluster,
    driver::{unavailable, wall_time},
    namespaces::Running,
};

/// How long a call waits for a namespace to start or to be erased. Less than a client's patience.
const SETTLING_TIME: Duration = Duration::from_secs(15);

pub(crate) struct AdminService {
    catalog: Arc<Catalog>,
    running: watch::Receiver<Running>,
    cluster: Option<Arc<Cluster>>,
    /// One at a time, so that trimming gets a turn between them.
    backups: Arc<Semaphore>,
}

/// A change that a caller asks for.
struct Asked {
    caller: Arc<Caller>,
    kind: Type,
    name: String,
    request: Option<RequestId>,
}

impl Asked {
    fn new(caller: Arc<Caller>, kind: Type, name: &str, request: &str) -> Result<Self, Status> {
        check_name("name", name)?;
        let request = request_id(&[kind.as_str_name(), caller.name(), name], request)?;
        Ok(Self { caller, kind, name: name.into(), request })
    }

    fn to_change(&self) -> Change {
        let (name, caller) = (self.name.clone(), self.caller.name().into());
        let shown = api::Change {
            time: Some(api_time(wall_time())),
            r#type: self.kind.into(),
            name,
            caller,
        };
        Change { shown, request: self.request, share: self.caller.scope.ids.first().copied() }
    }
}

impl AdminService {
    pub fn new(
        catalog: Arc<Catalog>,
        running: watch::Receiver<Running>,
        cluster: Option<Arc<Cluster>>,
    ) -> Self {
        Self { catalog, running, cluster, backups: Arc::new(Semaphore::new(1)) }
    }

    fn cluster(&self) -> Result<&Cluster, Status> {
        self.cluster.as_deref().ok_or_else(|| {
            Status::failed_precondition(
                "this server has a data folder, and is in no cluster; that takes `belfry serve \
                 --postgres URL`",
            )
        })
    }

    /// Makes a change and records who made it. Nothing if the call is a repeat. On return, every
    /// node enforces it.
    async fn change<T: Send + 'static>(
        &self,
        asked: Asked,
        decide: impl Fn(&mut Contents, &Caller, &str) -> Result<T, Status> + Send + 'static,
    ) -> Result<Option<T>, Status> {
        let changed = self.catalog.change(move |contents| {
            // An earlier change in the queue may have revoked it.
            asked.caller.check()?;
            if contents.is_repeat(asked.request) {
                return Ok::<_, Status>(None);
            }
            let answer = decide(contents, &asked.caller, &asked.name)?;
            contents.record(asked.to_change());
            Ok(Some(answer))
        });
        let answer = changed.await.map_err(|failure| {
            Status::unavailable(format!("the change may or may not have been stored: {failure}"))
        })??;
        if let Some(cluster) = &self.cluster {
            let late = "the change has been stored, but has yet to reach every node";
            in_time(late, cluster.spread_catalog()).await?;
        }
        Ok(answer)
    }
}

#[tonic::async_trait]
impl Admin for AdminService {
    async fn create_namespace(
        &self,
        request: Request<api::CreateNamespaceRequest>,
    ) -> Reply<api::CreateNamespaceResponse> {
        let (caller, api::CreateNamespaceRequest { name, request_id }) = open(request)?;
        let asked = Asked::new(caller, Type::NamespaceCreated, &name, &request_id)?;
        self.change(asked, namespaces::create).await?;
        // In a cluster, a call waits at the gate for its namespace's load.
        if let (Some(id), None) = (self.catalog.view().contents.namespace_id(&name), &self.cluster)
        {
            let late = "the namespace has been created, but has yet to start";
            settle(self.running.clone(), late, |running| running.get(id).is_some()).await?;
        }
        Ok(Response::new(api::CreateNamespaceResponse {}))
    }

    async fn list_namespaces(
        &self,
        request: Request<api::ListNamespacesRequest>,
    ) -> Reply<api::ListNamespacesResponse> {
        let (caller, api::ListNamespacesRequest {}) = open(request)?;
        let namespaces = namespaces::list(&self.catalog.view().contents, &caller);
        Ok(Response::new(api::ListNamespacesResponse { namespaces }))
    }

    async fn delete_namespace(
        &self,
        request: Request<api::DeleteNamespaceRequest>,
    ) -> Reply<api::DeleteNamespaceResponse> {
        let (caller, api::DeleteNamespaceRequest { name, request_id }) = open(request)?;
        let asked = Asked::new(caller, Type::NamespaceDeleted, &name, &request_id)?;
        self.change(asked, |contents, _, name| namespaces::delete(contents, name)).await?;
        let late = "the namespace has been deleted, and is still being erased";
        settle(self.catalog.watch(), late, |view| {
            view.contents.namespaces.get(&name).is_none_or(|record| !record.is_deleted)
        })
        .await?;
        Ok(Response::new(api::DeleteNamespaceResponse {}))
    }

    async fn create_token(
        &self,
        request: Request<api::CreateTokenRequest>,
    ) -> Reply<api::CreateTokenResponse> {
        let (caller, request) = open(request)?;
        let asked = Asked::new(caller, Type::TokenCreated, &request.name, &request.request_id)?;
        let (secret, hash) = new_secret()?;
        let create = move |contents: &mut _, caller: &_, _: &_| {
            tokens::create(contents, caller, &request, hash.clone())
        };
        let token = self.change(asked, create).await?.ok_or_else(secret_is_lost)?;
        Ok(Response::new(api::CreateTokenResponse { token: Some(token), secret }))
    }

    async fn list_tokens(
        &self,
        request: Request<api::ListTokensRequest>,
    ) -> Reply<api::ListTokensResponse> {
        let (caller, request) = open(request)?;
        tokens::list(&self.catalog.view().contents, &caller, &request).map(Response::new)
    }

    async fn rotate_token(
        &self,
        request: Request<api::RotateTokenRequest>,
    ) -> Reply<api::RotateTokenResponse> {
        let (caller, api::RotateTokenRequest { name, request_id }) = open(request)?;
        let asked = Asked::new(caller, Type::TokenRotated, &name, &request_id)?;
        let (secret, hash) = new_secret()?;
        let rotated = self.change(asked, move |contents, caller, name| {
            tokens::rotate(contents, caller, name, hash.clone())
        });
        rotated.await?.ok_or_else(secret_is_lost)?;
        Ok(Response::new(api::RotateTokenResponse { secret }))
    }

    async fn revoke_token(
        &self,
        request: Request<api::RevokeTokenRequest>,
    ) -> Reply<api::RevokeTokenResponse> {
        let (caller, api::RevokeTokenRequest { name, old_secrets_only, request_id }) =
            open(request)?;
        let asked = |kind| Asked::new(caller, kind, &name, &request_id);
        match old_secrets_only {
            true => {
                self.change(asked(Type::OldSecretsRevoked)?, tokens::revoke_old_secrets).await?
            }
            false => self.change(asked(Type::TokenRevoked)?, tokens::revoke).await?,
        };
        Ok(Response::new(api::RevokeTokenResponse {}))
    }

    type BackupStream = ResponseStream<api::BackupResponse>;

    async fn backup(&self, request: Request<api::BackupRequest>) -> Reply<Self::BackupStream> {
        let (_, api::BackupRequest {}) = open(request)?;
        let turn = self.backups.clone().try_acquire_owned();
        let turn = turn.map_err(|_| Status::resource_exhausted("another backup is being taken"))?;
        let source = match &self.cluster {
            Some(cluster) => backup::Source::Database(cluster.store.clone()),
            None => backup::Source::Journals(self.catalog.view(), self.running.clone()),
        };
        Ok(Response::new(Box::pin(backup::stream(source, turn))))
    }

    async fn get_cluster(
        &self,
        request: Request<api::GetClusterRequest>,
    ) -> Reply<api::GetClusterResponse> {
        let (_, api::GetClusterRequest {}) = open(request)?;
        let description = cluster::describe(self.cluster()?, &self.catalog);
        in_time("the database does not answer", description).await?.map(Response::new)
    }

    async fn rebalance(
        &self,
        request: Request<api::RebalanceRequest>,
    ) -> Reply<api::RebalanceResponse> {
        let (_, api::RebalanceRequest {}) = open(request)?;
        let late = "some namespaces are still on their way";
        in_time(late, cluster::rebalance(self.cluster()?)).await?.map(Response::new)
    }

    async fn list_changes(
        &self,
        request: Request<api::ListChangesRequest>,
    ) -> Reply<api::ListChangesResponse> {
        let (_, api::ListChangesRequest {}) = open(request)?;
        let view = self.catalog.view();
        let changes = view.contents.changes.values().map(|change| change.shown.clone()).collect();
        Ok(Response::new(api::ListChangesResponse { changes }))
    }
}

/// Who makes a request, and its message.
fn open<T>(request: Request<T>) -> Result<(Arc<Caller>, T), Status> {
    Ok((Admission::of(&request)?.caller.clone(), request.into_inner()))
}

/// Waits for what the keeper does about a change.
async fn settle<T>(
    mut state: watch::Receiver<T>,
    late: &str,
    is_done: impl FnMut(&T) -> bool,
) -> Result<(), Status> {
    in_time(late, state.wait_for(is_done)).await?.map(drop).map_err(|_| unavailable())
}

async fn in_time<T>(late: &str, work: impl Future<Output = T>) -> Result<T, Status> {
    tokio::time::timeout(SETTLING_TIME, work).await.map_err(|_| Status::unavailable(late))
}

fn check_name(field: &str, name: &str) -> Result<(), Status> {
    if catalog::is_name(name) {
        return Ok(());
    }
    let most = limits::MAX_ACCESS_NAME_BYTES;
    let start: String = name.chars().take(most + 1).collect();
    let message = format!(
        "expected 1 to {most} lower-case letters, digits, \"-\", \"_\" and \".\", starting with a \
         letter or a digit, got {start:?}"
    );
    Err(invalid(Invalid::new(field, message)))
}

fn secret_is_lost() -> Status {
    Status::already_exists(
        "an earlier try of this call took effect, and its secret cannot be shown again; rotate the \
         token to get another",
    )
}
