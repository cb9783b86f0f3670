//! What the calls about tokens do to the catalog. No caller can reach beyond its own namespaces.

use std::{collections::HashMap, ops::Bound};

use belfry_engine::{Invalid, api_time, page_size};
use belfry_proto::{
    limits,
    v1::{self as api, token::Role},
};
use prost::Message;
use tonic::Status;

use super::{check_name, namespaces};
use crate::{
    access::Caller,
    catalog::{Contents, NamespaceId, Scope, TokenRecord},
    driver::wall_time,
    service::{invalid, pages},
};

pub(super) fn create(
    contents: &mut Contents,
    caller: &Caller,
    request: &api::CreateTokenRequest,
    hash: Vec<u8>,
) -> Result<api::Token, Status> {
    let (name, role) = (&request.name, request.role());
    if role == Role::Unspecified {
        return Err(invalid(Invalid::new("role", "expected ADMIN, SUBMIT, WORKER or READ")));
    }
    let scope = scope(contents, caller, request)?;
    if !(contents.head.needs_tokens || role == Role::Admin && scope.all) {
        return Err(Status::failed_precondition(
            "from the first token on, every call needs one, so the first must be an admin's for \
             all namespaces",
        ));
    }
    if contents.tokens.contains_key(name) {
        return Err(Status::already_exists(format!("there is already a token {name:?}")));
    }
    if contents.tokens.len() >= limits::MAX_TOKENS {
        return Err(Status::resource_exhausted(format!(
            "there are {} tokens, which is the most allowed; revoke one first",
            limits::MAX_TOKENS
        )));
    }
    let is_full = |id| {
        let tokens = contents.tokens.values().filter(|token| token.scope.ids.contains(id));
        tokens.count() >= limits::MAX_NAMESPACE_TOKENS
    };
    if scope.ids.iter().any(is_full) {
        return Err(Status::resource_exhausted(format!(
            "a namespace may be named by at most {} tokens; revoke one first",
            limits::MAX_NAMESPACE_TOKENS
        )));
    }
    let (hashes, created, creator) = (vec![hash], wall_time(), caller.name().into());
    let token = TokenRecord { role: role.into(), scope, hashes, created, creator };
    let shown = LiveNames::of(contents).show(name, &token);
    contents.tokens.insert(name.clone(), token);
    contents.head.needs_tokens = true;
    Ok(shown)
}

fn scope(
    contents: &Contents,
    caller: &Caller,
    request: &api::CreateTokenRequest,
) -> Result<Scope, Status> {
    let beyond = |what: &str| {
        let name = caller.name();
        Status::permission_denied(format!("the token {name:?} has no access to {what} to give"))
    };
    match (request.all_namespaces, request.namespaces.len()) {
        (true, 0) if caller.scope.all => return Ok(Scope::ALL),
        (true, 0) => return Err(beyond("all namespaces")),
        (false, 1..=limits::MAX_TOKEN_NAMESPACES) => {}
        _ => {
            let most = limits::MAX_TOKEN_NAMESPACES;
            let message = format!("expected either from 1 to {most}, or none and all_namespaces");
            return Err(invalid(Invalid::new("namespaces", message)));
        }
    }
    let mut ids = Vec::new();
    for name in &request.namespaces {
        check_name("namespaces", name)?;
        match contents.namespace_id(name).filter(|&id| caller.scope.has(id)) {
            Some(id) if ids.contains(&id) => {}
            Some(id) => ids.push(id),
            None if caller.scope.all => return Err(namespaces::not_found(name)),
            None => return Err(beyond(&format!("the namespace {name:?}"))),
        }
    }
    Ok(Scope { all: false, ids })
}

pub(super) fn rotate(
    contents: &mut Contents,
    caller: &Caller,
    name: &str,
    hash: Vec<u8>,
) -> Result<(), Status> {
    let hashes = &mut find(contents, caller, name)?.hashes;
    if hashes.len() >= limits::MAX_TOKEN_SECRETS {
        return Err(Status::resource_exhausted(format!(
            "the token {name:?} has {} secrets, which is the most allowed; revoke the old ones first",
            hashes.len()
        )));
    }
    hashes.push(hash);
    Ok(())
}

pub(super) fn revoke_old_secrets(
    contents: &mut Contents,
    caller: &Caller,
    name: &str,
) -> Result<(), Status> {
    let hashes = &mut find(contents, caller, name)?.hashes;
    hashes.drain(..hashes.len().saturating_sub(1));
    Ok(())
}

pub(super) fn revoke(contents: &mut Contents, caller: &Caller, name: &str) -> Result<(), Status> {
    find(contents, caller, name)?;
    contents.tokens.remove(name);
    Ok(())
}

pub(super) fn list(
    contents: &Contents,
    caller: &Caller,
    request: &api::ListTokensRequest,
) -> Result<api::ListTokensResponse, Status> {
    let limit = page_size(request.page_size).map_err(invalid)?;
    let after = Bound::Excluded(pages::name_in_token(&request.page_token)?);
    let names = LiveNames::of(contents);
    let rest = contents.tokens.range::<str, _>((after, Bound::Unbounded));
    let (mut page, mut bytes) = (api::ListTokensResponse::default(), 0);
    for (name, token) in rest.filter(|(_, token)| names.may_manage(caller, token)) {
        let is_full = page.tokens.len() >= limit || bytes >= limits::RESPONSE_FULL_BYTES;
        if let Some(last) = page.tokens.last().filter(|_| is_full) {
            page.next_page_token = pages::token_after(&last.name);
            break;
        }
        let token = names.show(name, token);
        bytes += token.encoded_len();
        page.tokens.push(token);
    }
    Ok(page)
}

/// A token that the caller may not manage is not there for it.
fn find<'a>(
    contents: &'a mut Contents,
    caller: &Caller,
    name: &str,
) -> Result<&'a mut TokenRecord, Status> {
    let token = contents.tokens.get(name);
    let may_manage = token.is_some_and(|token| LiveNames::of(contents).may_manage(caller, token));
    contents.tokens.get_mut(name).filter(|_| may_manage).ok_or_else(|| {
        Status::not_found(format!("there is no token {name:?} among those that you manage"))
    })
}

/// The namespaces that have not been deleted.
struct LiveNames<'a>(HashMap<NamespaceId, &'a str>);

impl<'a> LiveNames<'a> {
    fn of(contents: &'a Contents) -> Self {
        Self(contents.live_namespaces().map(|(name, id)| (id, name)).collect())
    }

    fn may_manage(&self, caller: &Caller, token: &TokenRecord) -> bool {
        let mut live = token.scope.ids.iter().filter(|id| self.0.contains_key(id)).peekable();
        caller.scope.all || (live.peek().is_some() && live.all(|&id| caller.scope.has(id)))
    }

    fn show(&self, name: &str, token: &TokenRecord) -> api::Token {
        let namespaces = token.scope.ids.iter().filter_map(|id| self.0.get(id));
        api::Token {
            name: name.into(),
            role: token.role,
            namespaces: namespaces.map(|&name| name.into()).collect(),
            all_namespaces: token.scope.all,
            create_time: Some(api_time(token.created)),
            creator: token.creator.clone(),
            secrets: token.hashes.len() as u32,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_token_past_the_limit_is_refused_and_full_pages_fit_in_a_response() {
        let (mut contents, admin) = (Contents::default(), Caller::server_admin(None));
        let long = |number| format!("{number:0width$}", width = limits::MAX_ACCESS_NAME_BYTES);
        let names: Vec<_> = (0..limits::MAX_TOKEN_NAMESPACES).map(long).collect();
        for name in &names {
            namespaces::create(&mut contents, &admin, name).unwrap();
            contents.head.revision += 1;
        }
        contents.head.needs_tokens = true;
        let role = Role::Read.into();
        let mut request =
            api::CreateTokenRequest { name: long(0), role, namespaces: names, ..<_>::default() };
        create(&mut contents, &admin, &request, Vec::new()).unwrap();
        let token = contents.tokens[&request.name].clone();
        contents.tokens.extend((1..limits::MAX_TOKENS).map(|number| (long(number), token.clone())));

        request.name = "more".into();
        let refused = create(&mut contents, &admin, &request, Vec::new()).unwrap_err();
        assert_eq!(refused.code(), tonic::Code::ResourceExhausted);
        let largest = api::ListTokensRequest { page_size: 1000, ..<_>::default() };
        let page = list(&contents, &admin, &largest).unwrap();
        assert!(page.encoded_len() < 1 << 20 && !page.next_page_token.is_empty());
    }
}
