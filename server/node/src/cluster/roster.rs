//! The nodes that are alive and what each owns, as this node last saw them.

use std::{collections::BTreeMap, sync::Arc};

use belfry_store::postgres::{Member, NodeId, Owners};

use super::Peer;
use crate::tls::Tls;

pub(crate) struct Roster {
    me: NodeId,
    /// This one too, in the order of their addresses.
    pub(super) alive: Vec<NodeId>,
    peers: BTreeMap<NodeId, Arc<Peer>>,
    pub(super) owners: Owners,
}

/// Where a namespace's calls go.
pub(crate) enum Route {
    Here,
    There(Arc<Peer>),
    /// It is between owners.
    Nowhere,
}

impl Roster {
    pub(super) fn empty(me: NodeId) -> Self {
        Self { me, alive: Vec::new(), peers: BTreeMap::new(), owners: Owners::default() }
    }

    /// The next roster, if it differs. Calls that were forwarded to a node that it leaves out end.
    pub(super) fn updated(
        &self,
        alive: &[&Member],
        owners: Option<Owners>,
        tls: Option<&Tls>,
    ) -> Option<Self> {
        let ids: Vec<NodeId> = alive.iter().map(|member| member.id).collect();
        if owners.is_none() && ids == self.alive {
            return None;
        }
        self.peers.iter().filter(|(id, _)| !ids.contains(id)).for_each(|(_, peer)| peer.forget());
        let peers = alive.iter().filter(|member| member.id != self.me).map(|member| {
            let known = self.peers.get(&member.id).cloned();
            (member.id, known.unwrap_or_else(|| Peer::new(member, tls)))
        });
        let owners = owners.unwrap_or_else(|| self.owners.clone());
        Some(Self { me: self.me, alive: ids, peers: peers.collect(), owners })
    }

    pub fn peers(&self) -> impl Iterator<Item = &Arc<Peer>> {
        self.peers.values()
    }

    /// A namespace's owner, unless it is about to have another.
    pub fn settled_owner(&self, namespace: &str) -> Option<NodeId> {
        self.owners.of.get(namespace).filter(|owner| !owner.must_move).map(|owner| owner.node)
    }

    pub fn is_ours(&self, namespace: &str) -> bool {
        self.settled_owner(namespace) == Some(self.me)
    }

    pub fn route(&self, namespace: &str) -> Route {
        match self.settled_owner(namespace) {
            Some(owner) if owner == self.me => Route::Here,
            Some(owner) if let Some(peer) = self.peers.get(&owner) => Route::There(peer.clone()),
            _ => Route::Nowhere,
        }
    }

    /// This node's namespaces that it has been asked to give up.
    pub fn to_give_up(&self) -> impl Iterator<Item = &String> {
        let owned = self.owners.of.iter();
        owned.filter(|(_, owner)| owner.node == self.me && owner.must_move).map(|(name, _)| name)
    }
}
