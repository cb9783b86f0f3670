//! A caller whose secret has been recognised.

use std::sync::Arc;

use belfry_engine::Name;
use belfry_proto::{LOCAL_CALLER, v1::token::Role};
use tokio_util::sync::CancellationToken;
use tonic::Status;

use super::keyring::SERVER_TOKEN_NAME;
use crate::{catalog::Scope, cutoff::Cutoff};

tokio::task_local! {
    static CALLER: Option<Name>;
}

/// The name of the token whose call this task is serving. It reaches the engine this way so that no
/// call can forget to pass it on.
pub(crate) fn current_caller() -> Option<Name> {
    CALLER.try_with(Clone::clone).ok().flatten()
}

pub(crate) struct Caller {
    /// None on a server that needs no token.
    pub name: Option<Name>,
    pub role: Role,
    pub scope: Scope,
    pub(super) revoked: CancellationToken,
}

impl Caller {
    pub(super) fn new(name: Option<&str>, role: Role, scope: Scope) -> Arc<Self> {
        let revoked = CancellationToken::new();
        Arc::new(Self { name: name.map(Name::from), role, scope, revoked })
    }

    pub fn server_admin(name: Option<&str>) -> Arc<Self> {
        Self::new(name, Role::Admin, Scope::ALL)
    }

    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    /// Fails if its secret has been revoked since it was recognised.
    pub fn check(&self) -> Result<(), Status> {
        if self.revoked.is_cancelled() { Err(self.revocation()) } else { Ok(()) }
    }

    /// Its name, if it is one of the server's own callers, which no other node can recognise.
    pub fn own_name(&self) -> Option<&'static str> {
        [SERVER_TOKEN_NAME, LOCAL_CALLER].into_iter().find(|own| *own == self.name())
    }

    /// Ends a call when its secret is revoked.
    pub(super) fn cutoff(&self) -> Cutoff {
        Cutoff { token: self.revoked.clone(), status: self.revocation() }
    }

    fn revocation(&self) -> Status {
        Status::unauthenticated(match &self.name {
            Some(name) => format!("this secret of the token {name:?} has been revoked"),
            None => "this server now needs a token".into(),
        })
    }

    /// Runs a call with this as its [`current_caller`].
    pub(super) fn serve<F: Future>(&self, call: F) -> impl Future<Output = F::Output> + use<F> {
        CALLER.scope(self.name.clone(), call)
    }
}
