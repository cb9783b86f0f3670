//! A message that many records hold without copying it.

use std::{
    cmp::Ordering,
    hash::{Hash, Hasher},
    ops::Deref,
    sync::Arc,
};

use bytes::{Buf, BufMut};
use prost::{
    DecodeError, Message,
    encoding::{DecodeContext, WireType},
};

/// A message that many records hold without copying it. Stored like the message itself.
#[derive(Clone, Debug, Default)]
pub struct Shared<T>(Arc<Measured<T>>);

#[derive(Clone, Debug, Default)]
struct Measured<T> {
    value: T,
    /// Kept because prost asks for it at each level of nesting, in every record that holds the
    /// value. Unknown for one that was decoded.
    encoded_len: Option<u32>,
}

impl<T: Message + Clone> Shared<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Arc::new(Measured { encoded_len: value.encoded_len().try_into().ok(), value }))
    }

    /// Whether one is a clone of the other, which is quicker to tell than whether they are equal.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Equal for clones, and for nothing else while one lives.
    pub(crate) fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    fn value_mut(&mut self) -> &mut T {
        let own = Arc::make_mut(&mut self.0);
        own.encoded_len = None;
        &mut own.value
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.value
    }
}

impl<T: Eq> Eq for Shared<T> {}

impl<T: PartialEq> PartialEq for Shared<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || **self == **other
    }
}

impl<T: Ord> Ord for Shared<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        T::cmp(self, other)
    }
}

impl<T: Ord> PartialOrd for Shared<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T: Hash> Hash for Shared<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        T::hash(self, state);
    }
}

impl<T: Message + Clone> Message for Shared<T> {
    fn encode_raw(&self, buf: &mut impl BufMut) {
        self.0.value.encode_raw(buf);
    }

    fn merge_field(
        &mut self,
        tag: u32,
        wire_type: WireType,
        buf: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        self.value_mut().merge_field(tag, wire_type, buf, context)
    }

    fn encoded_len(&self) -> usize {
        self.0.encoded_len.map_or_else(|| self.0.value.encoded_len(), |known| known as usize)
    }

    fn clear(&mut self) {
        self.value_mut().clear();
    }
}
