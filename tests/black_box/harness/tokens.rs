//! Servers that need tokens, and callers that have them.

use belfry_client::proto::{CreateTokenRequest, token::Role};
use tonic::Request;

use super::*;

/// The secret that [`Server::locked`] is started with.
pub const ADMIN: &str = "the-secret-of-the-admin-in-tests";

/// Whom a raw call is from, and for which namespace. An empty part is not sent.
#[derive(Clone, Copy, Default)]
pub struct Caller<'a> {
    pub secret: &'a str,
    pub namespace: &'a str,
}

impl<'a> Caller<'a> {
    pub fn with(secret: &'a str) -> Self {
        Self { secret, namespace: "" }
    }

    pub fn request<T>(self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        let headers = request.metadata_mut();
        if !self.secret.is_empty() {
            headers.insert("authorization", format!("Bearer {}", self.secret).parse().unwrap());
        }
        if !self.namespace.is_empty() {
            headers.insert("belfry-namespace", self.namespace.parse().unwrap());
        }
        request
    }
}

/// For these namespaces, or with none named, for all.
pub fn new_token(name: &str, role: Role, namespaces: &[&str]) -> CreateTokenRequest {
    CreateTokenRequest {
        name: name.into(),
        role: role.into(),
        namespaces: namespaces.iter().map(|&name| name.into()).collect(),
        all_namespaces: namespaces.is_empty(),
        request_id: String::new(),
    }
}

impl Server {
    /// A server with the admin token [`ADMIN`], which its `client` has too.
    pub async fn locked() -> Self {
        Self::launch_locked(Folder::new(), &["serve"]).await
    }

    pub async fn launch_locked(folder: Folder, arguments: &[&str]) -> Self {
        let mut server = Self::launch(folder, arguments, &[("BELFRY_TOKEN", ADMIN)]).await;
        server.client = server.client_with(ADMIN);
        server
    }

    pub fn client_with(&self, secret: &str) -> Client {
        Client::new(&self.address).unwrap().with_token(secret).unwrap()
    }

    /// Creates a token, as [`new_token`] describes it, and returns its secret.
    pub async fn token(&self, name: &str, role: Role, namespaces: &[&str]) -> String {
        self.client.create_token(new_token(name, role, namespaces)).await.unwrap()
    }

    /// Creates a namespace, and returns the server's client for it.
    pub async fn namespace(&self, name: &str) -> Client {
        self.client.create_namespace(name).await.unwrap();
        self.client.clone().with_namespace(name)
    }

    /// Like [`Server::spawn`], with `secret` in `BELFRY_TOKEN`.
    pub fn spawn_with(&self, secret: &str, arguments: &str) -> Process {
        Process::start(self.command(BELFRY).env("BELFRY_TOKEN", secret).args(arguments.split(' ')))
    }

    pub async fn belfry_with(&self, secret: &str, arguments: &str) -> Finished {
        self.spawn_with(secret, arguments).finish().await
    }
}
