//! The gRPC API of the Belfry job scheduler: package `belfry.v1`.
//!
//! The `grpc` feature adds the service stubs, trace propagation and the reading of TLS files.

pub mod limits;
mod payload;
#[cfg(feature = "grpc")]
pub mod pem;
mod secret;
#[cfg(feature = "grpc")]
pub mod trace;
pub mod variables;
#[cfg(feature = "grpc")]
pub mod verifier;

pub use prost_types::{Duration, Timestamp};
pub use secret::Secret;

/// The generated messages and services.
#[allow(
    missing_docs,
    clippy::doc_lazy_continuation,
    clippy::doc_overindented_list_items,
    clippy::large_enum_variant,
    reason = "generated code"
)]
pub mod v1 {
    include!(concat!(env!("OUT_DIR"), "/belfry.v1.rs"));
}

/// The API's encoded `FileDescriptorSet`, with its comments, for reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The request header that names a namespace.
pub const NAMESPACE_HEADER: &str = "belfry-namespace";

/// The name of the namespace, queue or trigger that is meant when none is given.
pub const DEFAULT_NAME: &str = "default";

/// The `domain` in an error's `ErrorInfo` detail.
pub const ERROR_DOMAIN: &str = "belfry";

/// The `reason` in the `ErrorInfo` detail of a call that was shed: it may be sent again after a pause.
pub const OVERLOADED_REASON: &str = "OVERLOADED";

/// What events call a server's own process, such as the worker of `belfry up`, in place of a token.
pub const LOCAL_CALLER: &str = "@local";
