//! The gRPC services. They check requests, ask the engine or the catalog, and read history.

mod admin;
mod bulk;
mod events;
mod pages;
mod runs;
mod scheduler;
mod worker_inbound;
mod worker_outbound;
mod workers;

use std::{pin::Pin, sync::Arc};

pub(crate) use admin::AdminService;
use belfry_engine::{Engine, Invalid, Refusal, RequestId};
use belfry_journal::JournalError;
use futures_util::Stream;
use tonic::{Code, Request, Response, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::{access::Admission, driver::Tenure};

type Reply<T> = Result<Response<T>, Status>;
type ResponseStream<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;

/// `Scheduler` and `Workers`, for whichever namespace the gate has let a call into.
pub(crate) struct Service;

impl Service {
    /// The namespace that a request is for, and its message.
    fn open<T>(&self, request: Request<T>) -> Result<(Arc<Tenure>, T), Status> {
        Ok((Admission::of(&request)?.tenure()?, request.into_inner()))
    }

    /// Like [`Service::open`], for a call that waits or follows. To its caller a full disk is an
    /// outage to ride out.
    fn open_to_wait<T>(&self, request: Request<T>) -> Result<(Arc<Tenure>, T), Status> {
        self.open(request).map_err(|status| match status.code() {
            Code::ResourceExhausted => Status::unavailable(status.message()),
            _ => status,
        })
    }
}

/// Makes a call that the engine may refuse.
async fn decide<T: Send + 'static>(
    tenure: &Tenure,
    call: impl FnOnce(&mut Engine) -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Status> {
    tenure.call(call).await?.map_err(refused)
}

fn request_id(scope: &[&str], text: &str) -> Result<Option<RequestId>, Status> {
    RequestId::new(scope, text).map_err(invalid)
}

fn invalid(fault: Invalid) -> Status {
    let message = fault.to_string();
    let details = ErrorDetails::with_bad_request_violation(fault.field, fault.message);
    Status::with_error_details(Code::InvalidArgument, message, details)
}

fn refused(refusal: Refusal) -> Status {
    match refusal {
        Refusal::Invalid(fault) => invalid(fault),
        Refusal::NotFound(message) => Status::not_found(message),
        Refusal::WrongState(message) => Status::failed_precondition(message),
        Refusal::Full(message) => Status::resource_exhausted(message),
        Refusal::Conflict(message) => Status::aborted(message),
    }
}

/// Nothing for a record that is gone or damaged, where failing on it would fail again each time.
fn unless_unreadable<T>(read: Result<T, JournalError>) -> Result<Option<T>, JournalError> {
    match read {
        Err(JournalError::Trimmed) => Ok(None),
        Err(error) if !error.is_transient() => {
            tracing::error!(%error, "passing over a record that cannot be read");
            Ok(None)
        }
        read => read.map(Some),
    }
}

/// Makes a query that the engine may refuse.
async fn look_up<T: Send + 'static>(
    tenure: &Tenure,
    query: impl FnOnce(&Engine) -> Result<T, Refusal> + Send + 'static,
) -> Result<T, Status> {
    tenure.look(query).await?.map_err(refused)
}
