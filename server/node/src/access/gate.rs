//! The layer that every call passes before any of its messages is read.

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use belfry_proto::{DEFAULT_NAME, LOCAL_CALLER, NAMESPACE_HEADER, v1::token::Role};
use futures_util::future::BoxFuture;
use http::{Request, Response, header::AUTHORIZATION};
use tokio::sync::watch;
use tonic::{Status, body::Body};
use tower::{Layer, Service};

use super::{
    Caller,
    revocation::until_revoked,
    rules::{Length, Who, rule},
};
use crate::{
    catalog::{Catalog, Contents},
    driver::{Namespace, Tenure},
    listener::Origin,
    namespaces::Running,
};

/// What the gate has found out, for the service behind it.
#[derive(Clone)]
pub(crate) struct Admission {
    pub caller: Arc<Caller>,
    namespace: Option<Namespace>,
}

impl Admission {
    /// As on a server that needs no token.
    #[cfg(feature = "simulation")]
    pub fn to(namespace: Namespace) -> Self {
        Self { caller: Caller::server_admin(None), namespace: Some(namespace) }
    }

    /// Checks the caller again, since a request's message can come long after its headers.
    pub fn of<T>(request: &tonic::Request<T>) -> Result<&Self, Status> {
        let admission: &Self = request.extensions().get().ok_or_else(wrong_row)?;
        admission.caller.check().map(|()| admission)
    }

    pub fn tenure(&self) -> Result<Arc<Tenure>, Status> {
        self.namespace.as_ref().ok_or_else(wrong_row)?.tenure()
    }
}

fn wrong_row() -> Status {
    Status::internal("the call's access rule does not fit it")
}

#[derive(Clone)]
pub(crate) struct Gate(Arc<Inner>);

struct Inner {
    catalog: Arc<Catalog>,
    running: watch::Receiver<Running>,
    local: Arc<Caller>,
}

impl Gate {
    pub fn new(catalog: Arc<Catalog>, running: watch::Receiver<Running>) -> Self {
        Self(Arc::new(Inner { catalog, running, local: Caller::server_admin(Some(LOCAL_CALLER)) }))
    }

    /// Nothing for a call that needs no token.
    fn admit(&self, request: &Request<Body>) -> Result<Option<(Admission, Length)>, Status> {
        let path = request.uri().path();
        let rule = rule(path);
        if let Some((Who::Anyone, _)) = rule {
            return Ok(None);
        }
        let view = self.0.catalog.view();
        let caller = match request.extensions().get() {
            Some(Origin::ThisProcess) => self.0.local.clone(),
            _ => view.keyring.recognise(request.headers().get(AUTHORIZATION))?,
        };
        let (who, length) =
            rule.ok_or_else(|| Status::unimplemented(format!("there is no call {path:.200}")))?;
        check_role(&caller, who, path)?;
        let namespace = match who {
            Who::InNamespace(_) => Some(self.namespace(request, &caller, &view.contents)?),
            _ => None,
        };
        Ok(Some((Admission { caller, namespace }, length)))
    }

    fn namespace(
        &self,
        request: &Request<Body>,
        caller: &Caller,
        contents: &Contents,
    ) -> Result<Namespace, Status> {
        let header = request.headers().get(NAMESPACE_HEADER).filter(|name| !name.is_empty());
        let name =
            header.map_or(DEFAULT_NAME.into(), |name| String::from_utf8_lossy(name.as_bytes()));
        match contents.namespace_id(&name).filter(|&id| caller.scope.has(id)) {
            Some(id) => self.0.running.borrow().get(id).ok_or_else(|| {
                Status::unavailable(format!("the namespace {name:?} is not loaded; try again"))
            }),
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

impl<S> Layer<S> for Gate {
    type Service = Gated<S>;

    fn layer(&self, inner: S) -> Gated<S> {
        Gated { gate: self.clone(), inner }
    }
}

#[derive(Clone)]
pub(crate) struct Gated<S> {
    gate: Gate,
    inner: S,
}

impl<S> Service<Request<Body>> for Gated<S>
where
    S: Service<Request<Body>, Response = Response<Body>>,
    S::Future: Send + 'static,
{
    type Response = Response<Body>;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Response<Body>, S::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, mut request: Request<Body>) -> Self::Future {
        let (admission, length) = match self.gate.admit(&request) {
            Ok(Some(admitted)) => admitted,
            Ok(None) => return Box::pin(self.inner.call(request)),
            Err(status) => return Box::pin(async { Ok(status.into_http()) }),
        };
        let caller = admission.caller.clone();
        request.extensions_mut().insert(admission);
        let mut call = |request| caller.serve(self.inner.call(request));
        match length {
            Length::Brief => Box::pin(call(request)),
            Length::Lasting => until_revoked(caller.clone(), request, call),
        }
    }
}
