//! How an error reaches the user: one message, and an exit code by its kind.

use std::{io, process::ExitCode};

use belfry_client::Error;
use belfry_runner::FileError;

use crate::text;

const FAILED: u8 = 1;
const BAD_INPUT: u8 = 2;
const NOT_FOUND: u8 = 3;
const NO_SERVER: u8 = 4;
const NO_ACCESS: u8 = 5;

/// A mistake in the arguments that the parser of options cannot see.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);

pub fn report(result: anyhow::Result<()>) -> ExitCode {
    let Err(error) = result else { return ExitCode::SUCCESS };
    let broken_pipe = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    if error.downcast_ref().is_some_and(broken_pipe) {
        // The reader has had all that it wanted, as with `| head`.
        return ExitCode::SUCCESS;
    }
    let (code, message) = match error.downcast_ref::<clap::Error>() {
        Some(usage) => (BAD_INPUT, usage.to_string()),
        None => (code(&error), format!("error: {error:#}")),
    };
    text::remark(&message);
    code.into()
}

fn code(error: &anyhow::Error) -> u8 {
    match error.chain().find_map(|cause| cause.downcast_ref()) {
        Some(Error::InvalidArgument { .. }) => BAD_INPUT,
        Some(Error::NotFound { .. }) => NOT_FOUND,
        Some(Error::Unavailable { .. } | Error::Tls { .. }) => NO_SERVER,
        Some(Error::Unauthenticated { .. } | Error::PermissionDenied { .. }) => NO_ACCESS,
        _ if error.chain().any(|cause| cause.is::<FileError>() || cause.is::<BadInput>()) => {
            BAD_INPUT
        }
        _ => FAILED,
    }
}
