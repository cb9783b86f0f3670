//! A cheaply cloned text that can be a field of a stored message.

use std::{borrow::Borrow, fmt, ops::Deref};

use bytes::{Buf, BufMut};
use lean_string::LeanStr;
use prost::{
    DecodeError, Message,
    encoding::{self, DecodeContext, WireType},
};

/// A short text, such as the name of a job, trigger, handler, queue or worker. Up to 16 bytes are
/// held in place, which spares each firing a dozen cache misses and shared counts.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(LeanStr);

impl Name {
    const TEXT_TAG: u32 = 1;
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Name {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl From<&Name> for String {
    fn from(name: &Name) -> Self {
        name.0.as_str().to_owned()
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(&self.0, f)
    }
}

/// Stored like `google.protobuf.StringValue`.
impl Message for Name {
    fn encode_raw(&self, buf: &mut impl BufMut) {
        if !self.is_empty() {
            encoding::encode_key(Self::TEXT_TAG, WireType::LengthDelimited, buf);
            encoding::encode_varint(self.len() as u64, buf);
            buf.put_slice(self.as_bytes());
        }
    }

    fn merge_field(
        &mut self,
        tag: u32,
        wire_type: WireType,
        buf: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        let mut text = String::new();
        text.merge_field(tag, wire_type, buf, context)?;
        self.0 = text.into();
        Ok(())
    }

    fn encoded_len(&self) -> usize {
        match self.len() {
            0 => 0,
            length => {
                encoding::key_len(Self::TEXT_TAG) + prost::length_delimiter_len(length) + length
            }
        }
    }

    fn clear(&mut self) {
        *self = Self::default();
    }
}
