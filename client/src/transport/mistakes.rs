//! Names the usual mistakes in setting up TLS. Some show only in a connection's first read, and
//! reach a call as no more than "connection closed".

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use parking_lot::Mutex;
use rustls::{AlertDescription as Alert, CertificateError, Error};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

/// How a TLS alert begins. As HTTP/2 it would be a first frame of over a megabyte.
const TLS_ALERT: [u8; 2] = [0x15, 0x03];

/// The latest mistake, until a connection gets further or fails for another reason.
#[derive(Clone, Default)]
pub(super) struct Mistakes(Arc<Mutex<Option<String>>>);

impl Mistakes {
    pub fn latest(&self) -> Option<String> {
        self.0.lock().clone()
    }

    pub fn clear(&self) {
        *self.0.lock() = None;
    }

    pub fn note(&self, error: &io::Error) {
        *self.0.lock() = error.get_ref().and_then(|error| error.downcast_ref()).map(explain);
    }

    pub fn watch<T>(&self, io: T) -> Watched<T> {
        Watched { io, until_first_read: Some(self.clone()) }
    }
}

fn explain(error: &Error) -> String {
    match error {
        Error::InvalidMessage(_) => "it does not speak TLS; use http:// in its address".into(),
        Error::InvalidCertificate(CertificateError::UnknownIssuer) => {
            "its certificate is from an unknown authority; name that authority's certificate with \
             --tls-ca or BELFRY_TLS_CA"
                .into()
        }
        Error::InvalidCertificate(cause @ CertificateError::NotValidForNameContext { .. }) => {
            format!("its address must be a name that its certificate has: {cause}")
        }
        Error::AlertReceived(Alert::CertificateRequired) => {
            "it needs a client certificate; give one with --tls-client-cert and --tls-client-key"
                .into()
        }
        Error::AlertReceived(Alert::UnknownCA) => {
            "it does not know the authority of the client certificate".into()
        }
        Error::AlertReceived(alert) => {
            format!("it refused the TLS handshake or the client certificate: {alert:?}")
        }
        error => format!("TLS failed: {}", belfry_proto::pem::explain(error)),
    }
}

/// A connection whose first read is looked at.
pub(super) struct Watched<T> {
    io: T,
    until_first_read: Option<Mistakes>,
}

impl<T: AsyncRead + Unpin> AsyncRead for Watched<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = ready!(Pin::new(&mut self.io).poll_read(context, buffer));
        match (self.until_first_read.take(), &read) {
            (None, _) => {}
            (Some(mistakes), Err(error)) => mistakes.note(error),
            (Some(mistakes), Ok(())) => {
                let is_tls = buffer.filled().starts_with(&TLS_ALERT);
                *mistakes.0.lock() =
                    is_tls.then(|| "it speaks TLS; use https:// in its address".into());
            }
        }
        Poll::Ready(read)
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for Watched<T> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(context)
    }
}
