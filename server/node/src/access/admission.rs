//! Deciding from a call's headers who is calling, whether they may, and where the call goes.

use std::sync::Arc;

use belfry_proto::{DEFAULT_NAME, LOCAL_CALLER, NAMESPACE_HEADER, v1::token::Role};
use http::{header::AUTHORIZATION, request::Parts};
use tokio::sync::watch;
use tonic::Status;

use super::{
    Caller,
    rules::{Length, Who, rule},
};
use crate::{
    catalog::{Catalog, Contents, NamespaceId},
    cluster::{CALLER_HEADER, Cluster, Contact, KEY_HEADER, Peer, Route},
    driver::{Namespace, Tenure},
    listener::Origin,
    namespaces::Running,
};

/// What the gate has found out, for the layers and the service behind it.
#[derive(Clone)]
pub(crate) struct Admission {
    pub caller: Arc<Caller>,
    pub length: Length,
    target: Target,
}

#[derive(Clone)]
enum Target {
    Server,
    Namespace(Namespace),
    Owner(Arc<Peer>),
}

impl Admission {
    /// As on a server that needs no token.
    #[cfg(feature = "simulation")]
    pub fn to(namespace: Namespace) -> Self {
        let (caller, target) = (Caller::server_admin(None), Target::Namespace(namespace));
        Self { caller, length: Length::Brief, target }
    }

    /// Checks the caller again, since a request's message can come long after its headers.
    pub fn of<T>(request: &tonic::Request<T>) -> Result<&Self, Status> {
        let admission: &Self = request.extensions().get().ok_or_else(wrong_row)?;
        admission.caller.check().map(|()| admission)
    }

    pub fn tenure(&self) -> Result<Arc<Tenure>, Status> {
        let Target::Namespace(namespace) = &self.target else { return Err(wrong_row()) };
        namespace.tenure()
    }

    /// The other node that the call is for, if it is for one.
    pub fn owner(&self) -> Option<&Arc<Peer>> {
        if let Target::Owner(peer) = &self.target { Some(peer) } else { None }
    }
}

fn wrong_row() -> Status {
    Status::internal("the call's access rule does not fit it")
}

pub(super) enum Verdict {
    /// The call needs no token.
    Open,
    Yes(Admission),
    No(Status),
    /// The cluster is changing, and the answer may soon be another.
    NotYet(Status),
}

pub(crate) struct Judge {
    catalog: Arc<Catalog>,
    running: watch::Receiver<Running>,
    cluster: Option<Arc<Cluster>>,
    local: Arc<Caller>,
}

impl Judge {
    pub fn new(
        catalog: Arc<Catalog>,
        running: watch::Receiver<Running>,
        cluster: Option<Arc<Cluster>>,
    ) -> Self {
        Self { catalog, running, cluster, local: Caller::server_admin(Some(LOCAL_CALLER)) }
    }

    pub(super) fn judge(&self, head: &Parts) -> Result<Verdict, Status> {
        let (path, from_node) = (head.uri.path(), self.check_node_key(head)?);
        let rule = rule(path);
        if let Some((Who::Anyone, _)) = rule {
            from_node.inspect(|cluster| cluster.nudge());
            return Ok(Verdict::Open);
        }
        // Other nodes count on one that is out of touch to let in no token, as it may be revoked.
        match self.cluster.as_deref().map(Cluster::contact) {
            None | Some(Contact::Fresh) => {}
            Some(Contact::Stale) => return Ok(not_yet("this node is catching up".into())),
            Some(Contact::Lost(cause)) => return Err(Status::unavailable(cause)),
        }

        let view = self.catalog.view();
        let vouched = from_node.and(head.headers.get(CALLER_HEADER));
        let caller = match (head.extensions.get(), vouched.and_then(|name| name.to_str().ok())) {
            (Some(Origin::ThisProcess), _) => self.local.clone(),
            (_, Some(name)) => Caller::server_admin(Some(name)),
            _ => view.keyring.recognise(head.headers.get(AUTHORIZATION))?,
        };
        let (who, length) =
            rule.ok_or_else(|| Status::unimplemented(format!("there is no call {path:.200}")))?;
        check_role(&caller, who, path)?;
        let Who::InNamespace(_) = who else {
            return Ok(Verdict::Yes(Admission { caller, length, target: Target::Server }));
        };
        let header = head.headers.get(NAMESPACE_HEADER).filter(|name| !name.is_empty());
        let name =
            header.map_or(DEFAULT_NAME.into(), |name| String::from_utf8_lossy(name.as_bytes()));
        let id = check_scope(&caller, &name, &view.contents)?;
        Ok(match self.target(&name, id, from_node.is_some())? {
            Some(target) => Verdict::Yes(Admission { caller, length, target }),
            None => not_yet(format!("the namespace {name:?} is on its way to another owner")),
        })
    }

    /// The cluster, if the call is from another of its nodes.
    fn check_node_key(&self, head: &Parts) -> Result<Option<&Cluster>, Status> {
        let Some(key) = head.headers.get(KEY_HEADER) else { return Ok(None) };
        let cluster = self.cluster.as_deref().filter(|cluster| cluster.is_own_key(key.as_bytes()));
        cluster.map(Some).ok_or_else(|| {
            Status::unavailable(
                "another process answers at the address of the namespace's owner; if that lasts, \
                 give each node an --advertise address of its own",
            )
        })
    }

    fn target(
        &self,
        name: &str,
        id: NamespaceId,
        is_forwarded: bool,
    ) -> Result<Option<Target>, Status> {
        let here = || self.running.borrow().get(id);
        let not_here =
            || Status::unavailable(format!("the namespace {name:?} is not loaded; try again"));
        let Some(cluster) = &self.cluster else {
            return here().map(|namespace| Some(Target::Namespace(namespace))).ok_or_else(not_here);
        };
        if self.running.borrow().is_stopping {
            return Err(crate::driver::unavailable());
        }
        match cluster.roster().route(name) {
            Route::Here => Ok(here().filter(|it| !it.is_loading()).map(Target::Namespace)),
            Route::There(_) if is_forwarded => {
                cluster.nudge();
                Err(not_here())
            }
            Route::There(peer) => Ok(Some(Target::Owner(peer))),
            Route::Nowhere => Ok(None),
        }
    }
}

fn not_yet(why: String) -> Verdict {
    Verdict::NotYet(Status::unavailable(format!("{why}; try again")))
}

fn check_scope(caller: &Caller, name: &str, contents: &Contents) -> Result<NamespaceId, Status> {
    match contents.namespace_id(name).filter(|&id| caller.scope.has(id)) {
        Some(id) => Ok(id),
        None if caller.scope.all => Err(Status::not_found(format!(
            "there is no namespace {name:?}; `belfry namespace list` shows those that there are"
        ))),
        // Whether it exists is not this caller's business.
        None => Err(Status::permission_denied(format!(
            "the token {:?} has no access to the namespace {name:?}; `belfry namespace list` \
             shows its own",
            caller.name()
        ))),
    }
}

fn check_role(caller: &Caller, who: Who, path: &str) -> Result<(), Status> {
    let word = |role: &Role| role.as_str_name().to_lowercase();
    let needed = match who {
        Who::InNamespace(roles) | Who::Anywhere(roles) if !roles.contains(&caller.role) => {
            let roles: Vec<_> = roles.iter().map(word).collect();
            format!("the role {}, and it has {}", roles.join(" or "), word(&caller.role))
        }
        Who::ServerAdmin if caller.role != Role::Admin || !caller.scope.all => {
            "an admin of all namespaces".to_owned()
        }
        _ => return Ok(()),
    };
    let (name, method) = (caller.name(), path.rsplit('/').next().unwrap_or(path));
    Err(Status::permission_denied(format!(
        "the token {name:?} may not call {method}: that needs {needed}"
    )))
}
