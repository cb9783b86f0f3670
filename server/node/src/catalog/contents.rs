//! What the catalog holds, and how that is laid out in the store.
//!
//! | Key | Value |
//! |---|---|
//! | `c`, number | a [`Change`] |
//! | `h` | the [`Head`] |
//! | `n`, name | a [`NamespaceRecord`] |
//! | `t`, name | a [`TokenRecord`] |
//!
//! The values are the stored format, as protobuf: never change a tag's meaning or use it again.

use std::{cmp::Reverse, collections::BTreeMap};

use belfry_engine::{Micros, RequestId};
use belfry_journal::JournalError;
use belfry_proto::{DEFAULT_NAME, limits, v1 as api};
use belfry_store::Store;
use prost::Message;

use super::SPACE;

const FORMAT: u32 = 1;
pub(crate) const HEAD: &[u8] = b"h";

/// Tells a namespace from earlier and later ones of the same name. `default` has 0.
pub(crate) type NamespaceId = u64;

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Head {
    #[prost(uint32, tag = 1)]
    pub format: u32,
    /// Rises with every write, so that one read tells whether a copy is current.
    #[prost(uint64, tag = 2)]
    pub revision: u64,
    /// A server on this store has had a token. Nothing clears this.
    #[prost(bool, tag = 3)]
    pub needs_tokens: bool,
}

/// Its journal is in the store under its name.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct NamespaceRecord {
    #[prost(uint64, tag = 1)]
    pub id: NamespaceId,
    #[prost(sfixed64, optional, tag = 2)]
    pub created: Option<Micros>,
    #[prost(string, tag = 3)]
    pub creator: String,
    /// It has been deleted, and keeps its name only until its data is erased.
    #[prost(bool, tag = 4)]
    pub is_deleted: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct TokenRecord {
    #[prost(enumeration = "api::token::Role", tag = 1)]
    pub role: i32,
    #[prost(message, required, tag = 2)]
    pub scope: Scope,
    /// The SHA-256 of each of its secrets, oldest first.
    #[prost(bytes = "vec", repeated, tag = 3)]
    pub hashes: Vec<Vec<u8>>,
    #[prost(sfixed64, tag = 4)]
    pub created: Micros,
    #[prost(string, tag = 5)]
    pub creator: String,
}

/// The namespaces that a token may use.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Scope {
    #[prost(bool, tag = 1)]
    pub all: bool,
    #[prost(uint64, repeated, tag = 2)]
    pub ids: Vec<NamespaceId>,
}

impl Scope {
    pub const ALL: Self = Self { all: true, ids: Vec::new() };

    pub fn has(&self, namespace: NamespaceId) -> bool {
        self.all || self.ids.contains(&namespace)
    }
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Change {
    #[prost(message, required, tag = 1)]
    pub shown: api::Change,
    #[prost(message, optional, tag = 2)]
    pub request: Option<RequestId>,
    /// The first of its caller's namespaces; none for a server admin.
    #[prost(uint64, optional, tag = 3)]
    pub share: Option<NamespaceId>,
}

/// A server's namespaces and tokens at one moment.
#[derive(Clone, PartialEq)]
pub struct Contents {
    pub(crate) head: Head,
    pub(crate) namespaces: BTreeMap<String, NamespaceRecord>,
    pub(crate) tokens: BTreeMap<String, TokenRecord>,
    pub(crate) changes: BTreeMap<u64, Change>,
}

impl Default for Contents {
    fn default() -> Self {
        Self {
            head: Head { format: FORMAT, ..Head::default() },
            namespaces: [(DEFAULT_NAME.into(), NamespaceRecord::default())].into(),
            tokens: BTreeMap::new(),
            changes: BTreeMap::new(),
        }
    }
}

impl Contents {
    /// Reads the catalog in one scan. A store that has none has only `default`, and no tokens.
    pub fn read(store: &dyn Store) -> Result<Self, JournalError> {
        let entries = store.scan(SPACE, super::all_keys(), usize::MAX)?;
        Self::from_entries(&entries.into_iter().collect())
    }

    /// Whether these are the contents whose stored head is `head`.
    pub(super) fn has_head(&self, head: Option<&[u8]>) -> Result<bool, JournalError> {
        Ok(Head::decode(head.unwrap_or_default())?.revision == self.head.revision)
    }

    /// The inverse of [`entries`](Self::entries).
    pub fn from_entries(entries: &BTreeMap<Vec<u8>, Vec<u8>>) -> Result<Self, JournalError> {
        let damaged = |what: &str| JournalError::Damaged(format!("the catalog has {what}"));
        let mut contents = Self::default();
        match entries.get(HEAD) {
            Some(head) => contents.head = Head::decode(&head[..])?,
            None if entries.is_empty() => {}
            None => return Err(damaged("lost its head")),
        }
        if contents.head.format > FORMAT {
            let found = contents.head.format;
            return Err(JournalError::NewerFormat { found, supported: FORMAT });
        }
        let name = |bytes: &[u8]| {
            let name = str::from_utf8(bytes).ok().filter(|name| super::is_name(name));
            name.map(String::from).ok_or_else(|| damaged("a malformed name"))
        };
        for (key, value) in entries {
            let value = &value[..];
            match &key[..] {
                HEAD => {}
                [b'n', rest @ ..] => {
                    contents.namespaces.insert(name(rest)?, Message::decode(value)?);
                }
                [b't', rest @ ..] => {
                    contents.tokens.insert(name(rest)?, Message::decode(value)?);
                }
                [b'c', rest @ ..] if let Ok(number) = rest.try_into() => {
                    contents.changes.insert(u64::from_be_bytes(number), Message::decode(value)?);
                }
                _ => return Err(damaged("an unknown key")),
            }
        }
        Ok(contents)
    }

    /// The keys and values that stand for it in the store's namespace [`SPACE`].
    pub fn entries(&self) -> BTreeMap<Vec<u8>, Vec<u8>> {
        fn entry(kind: &[u8], rest: &[u8], value: &impl Message) -> (Vec<u8>, Vec<u8>) {
            ([kind, rest].concat(), value.encode_to_vec())
        }
        let namespaces = self.namespaces.iter().filter(|(name, _)| *name != DEFAULT_NAME);
        std::iter::once(entry(HEAD, &[], &self.head))
            .chain(namespaces.map(|(name, record)| entry(b"n", name.as_bytes(), record)))
            .chain(self.tokens.iter().map(|(name, record)| entry(b"t", name.as_bytes(), record)))
            .chain(self.changes.iter().map(|(at, change)| entry(b"c", &at.to_be_bytes(), change)))
            .collect()
    }

    /// The namespaces that have not been deleted, each with a number that no namespace before or
    /// after it under that name has. Each has a journal in the store under its name.
    pub fn live_namespaces(&self) -> impl Iterator<Item = (&str, u64)> {
        let live = self.namespaces.iter().filter(|(_, record)| !record.is_deleted);
        live.map(|(name, record)| (name.as_str(), record.id))
    }

    pub(crate) fn namespace_id(&self, name: &str) -> Option<NamespaceId> {
        self.namespaces.get(name).filter(|record| !record.is_deleted).map(|record| record.id)
    }

    /// Whether a call with this id has already taken effect.
    pub(crate) fn is_repeat(&self, request: Option<RequestId>) -> bool {
        request.is_some() && self.changes.values().any(|change| change.request == request)
    }

    /// When the list is full, the largest share gives way. So one namespace's admin cannot push
    /// out what others have done.
    pub(crate) fn record(&mut self, change: Change) {
        self.changes.insert(self.head.revision, change);
        if self.changes.len() > limits::MAX_KEPT_CHANGES {
            let mut shares = BTreeMap::new();
            for (&number, change) in &self.changes {
                shares.entry(change.share).or_insert((0, Reverse(number))).0 += 1;
            }
            let oldest_of_largest = shares.into_values().max().map(|(_, Reverse(oldest))| oldest);
            self.changes.retain(|&number, _| Some(number) != oldest_of_largest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_changes_from_one_namespace_pushes_out_only_its_own() {
        let mut contents = Contents::default();
        let flood = std::iter::repeat_n(Some(2), 2 * limits::MAX_KEPT_CHANGES);
        for share in [None, Some(1)].into_iter().chain(flood) {
            contents.head.revision += 1;
            contents.record(Change { share, ..Change::default() });
        }
        let kept: Vec<u64> = contents.changes.keys().copied().collect();
        let oldest_of_flood = contents.head.revision + 3 - limits::MAX_KEPT_CHANGES as u64;
        assert_eq!(
            (kept.len(), &kept[..3]),
            (limits::MAX_KEPT_CHANGES, &[1, 2, oldest_of_flood][..])
        );
    }
}
