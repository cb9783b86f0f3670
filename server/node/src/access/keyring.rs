//! Makes secrets, and knows whose each is.

use std::{collections::HashMap, sync::Arc};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use belfry_proto::Secret;
use http::HeaderValue;
use ring::{digest, rand};
use tonic::Status;

use super::Caller;
use crate::catalog::Contents;

/// What events call the admin token that the server was started with. No stored name has an `@`.
pub(super) const SERVER_TOKEN_NAME: &str = "@server";
/// Lets people and scanners tell what a leaked secret is for.
const SECRET_PREFIX: &str = "belfry_";

type Hash = Vec<u8>;

/// A fast hash is enough, since a stored secret is 256 random bits. Looking up by hash also keeps
/// the time that a comparison takes from telling anything about a secret.
fn hash(secret: &[u8]) -> Hash {
    digest::digest(&digest::SHA256, secret).as_ref().to_vec()
}

pub(crate) fn is_same_secret(one: &[u8], other: &[u8]) -> bool {
    hash(one) == hash(other)
}

/// A secret, and the hash to store.
pub(crate) fn new_secret() -> Result<(String, Hash), Status> {
    let random = rand::generate::<[u8; 32]>(&rand::SystemRandom::new());
    let random = random.map_err(|_| Status::internal("the system gave no random numbers"))?;
    let secret = format!("{SECRET_PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(random.expose()));
    let hash = hash(secret.as_bytes());
    Ok((secret, hash))
}

pub(crate) struct Keyring {
    server: Option<(Hash, Arc<Caller>)>,
    stored: HashMap<Hash, Arc<Caller>>,
    /// Every caller, for as long as the server needs no token.
    anyone: Option<Arc<Caller>>,
}

impl Keyring {
    /// One that has yet to [`follow`](Self::follow) a catalog.
    pub fn new(admin: Option<&Secret>) -> Self {
        let server = admin.map(|secret| {
            (hash(secret.expose().as_bytes()), Caller::server_admin(Some(SERVER_TOKEN_NAME)))
        });
        let anyone = server.is_none().then(|| Caller::server_admin(None));
        Self { server, stored: HashMap::new(), anyone }
    }

    /// The keyring for `contents`. Callers of this one that it leaves out are revoked.
    pub fn follow(&self, contents: &Contents) -> Self {
        let mut stored = HashMap::new();
        for (name, token) in &contents.tokens {
            for hash in &token.hashes {
                let new = || Caller::new(Some(name), token.role(), token.scope.clone());
                stored.insert(hash.clone(), self.stored.get(hash).cloned().unwrap_or_else(new));
            }
        }
        let gone = self.stored.iter().filter(|(hash, _)| !stored.contains_key(*hash));
        gone.for_each(|(_, caller)| caller.revoked.cancel());

        let mut anyone = self.anyone.clone();
        if let Some(anyone) = anyone.take_if(|_| contents.head.needs_tokens) {
            anyone.revoked.cancel();
        }
        Self { server: self.server.clone(), stored, anyone }
    }

    /// Who sent this `authorization` header.
    pub fn recognise(&self, header: Option<&HeaderValue>) -> Result<Arc<Caller>, Status> {
        if let Some(anyone) = &self.anyone {
            return Ok(anyone.clone());
        }
        let bearer = header.and_then(|header| header.to_str().ok()?.split_once(' '));
        let Some((_, secret)) = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        else {
            return Err(Status::unauthenticated(
                "this server needs a token: set BELFRY_TOKEN, or send the header \
                 `authorization: Bearer TOKEN`",
            ));
        };
        let hash = hash(secret.trim().as_bytes());
        let server = self.server.as_ref().filter(|(own, _)| *own == hash).map(|(_, admin)| admin);
        server.or_else(|| self.stored.get(&hash)).cloned().ok_or_else(|| {
            Status::unauthenticated("the token is not one of this server's, or has been revoked")
        })
    }
}
