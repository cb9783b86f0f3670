//! Conveniences for [`Payload`].

use prost::bytes::Bytes;

use crate::v1::{Payload, payload::Content};

impl Payload {
    /// A text payload.
    pub fn text(text: impl Into<String>) -> Self {
        Self { content: Some(Content::Text(text.into())) }
    }

    /// A binary payload.
    pub fn binary(bytes: impl Into<Bytes>) -> Self {
        Self { content: Some(Content::Binary(bytes.into())) }
    }

    /// The content, whichever kind it is.
    pub fn as_bytes(&self) -> &[u8] {
        match &self.content {
            Some(Content::Text(text)) => text.as_bytes(),
            Some(Content::Binary(bytes)) => bytes,
            None => &[],
        }
    }
}
