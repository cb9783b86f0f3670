//! Calls about namespaces, tokens and the cluster.

use super::{Listing, new_id, or_new_id};
use crate::{Client, Error, proto, proto::admin_client::AdminClient};

impl Client {
    /// Creates an empty namespace, for [`with_namespace`](Self::with_namespace).
    pub async fn create_namespace(&self, name: impl Into<String>) -> Result<(), Error> {
        let request = proto::CreateNamespaceRequest { name: name.into(), request_id: new_id() };
        call!(self, AdminClient<_>, create_namespace, request).await.map(drop)
    }

    /// The namespaces that this client's token may use, in the order of their names.
    pub async fn list_namespaces(&self) -> Result<Vec<proto::Namespace>, Error> {
        let request = proto::ListNamespacesRequest {};
        Ok(call!(self, AdminClient<_>, list_namespaces, request).await?.namespaces)
    }

    /// Erases a namespace and all that is in it.
    pub async fn delete_namespace(&self, name: impl Into<String>) -> Result<(), Error> {
        let request = proto::DeleteNamespaceRequest { name: name.into(), request_id: new_id() };
        let client = self.patient();
        call!(client, AdminClient<_>, delete_namespace, request).await.map(drop)
    }

    /// Creates a token and returns its secret, which cannot be had again.
    pub async fn create_token(&self, request: proto::CreateTokenRequest) -> Result<String, Error> {
        let request_id = or_new_id(request.request_id);
        let request = proto::CreateTokenRequest { request_id, ..request };
        Ok(call!(self, AdminClient<_>, create_token, request).await?.secret)
    }

    /// Lists the tokens that this client's token may manage, in the order of their names.
    pub fn list_tokens(&self) -> Listing<proto::Token> {
        self.pages(String::new(), |client, page_token| async move {
            let request = proto::ListTokensRequest { page_token, ..Default::default() };
            let page = call!(client, AdminClient<_>, list_tokens, request).await?;
            Ok((page.tokens, page.next_page_token))
        })
    }

    /// Gives a token a new secret. The older ones work until
    /// [`revoke_old_secrets`](Self::revoke_old_secrets).
    pub async fn rotate_token(&self, name: impl Into<String>) -> Result<String, Error> {
        let request = proto::RotateTokenRequest { name: name.into(), request_id: new_id() };
        Ok(call!(self, AdminClient<_>, rotate_token, request).await?.secret)
    }

    /// Ends all of a token's secrets but the newest, and their open streams.
    pub async fn revoke_old_secrets(&self, name: impl Into<String>) -> Result<(), Error> {
        self.revoke(name.into(), true).await
    }

    /// Removes a token, and ends its open streams.
    pub async fn revoke_token(&self, name: impl Into<String>) -> Result<(), Error> {
        self.revoke(name.into(), false).await
    }

    async fn revoke(&self, name: String, old_secrets_only: bool) -> Result<(), Error> {
        let request = proto::RevokeTokenRequest { name, old_secrets_only, request_id: new_id() };
        call!(self, AdminClient<_>, revoke_token, request).await.map(drop)
    }

    /// A cluster's nodes, and what each owns.
    pub async fn get_cluster(&self) -> Result<proto::GetClusterResponse, Error> {
        call!(self, AdminClient<_>, get_cluster, proto::GetClusterRequest {}).await
    }

    /// Spreads a cluster's namespaces evenly over its nodes, and returns those that have moved.
    pub async fn rebalance(&self) -> Result<Vec<String>, Error> {
        let client = self.patient();
        let moved = call!(client, AdminClient<_>, rebalance, proto::RebalanceRequest {}).await?;
        Ok(moved.moved_namespaces)
    }

    /// The last 1,000 changes to namespaces and tokens, with who made them, oldest first.
    pub async fn list_changes(&self) -> Result<Vec<proto::Change>, Error> {
        Ok(call!(self, AdminClient<_>, list_changes, proto::ListChangesRequest {}).await?.changes)
    }
}
