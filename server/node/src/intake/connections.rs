//! Keeps the number of connections within the limit, and within the files that may be open.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::{Arc, LazyLock},
    task::{Context, Poll},
    time::{Duration, Instant},
};

use belfry_proto::limits;
use rustix::process::{Resource, getrlimit};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    sync::{OwnedSemaphorePermit, Semaphore},
};

/// Left for the store, which must never fail because of a crowd of callers.
const SPARE_FILES: u64 = 128;
const WARNING_PERIOD: Duration = Duration::from_secs(10);

/// The most connections, and their places. All the process's ports share its files.
static PLACES: LazyLock<(usize, Arc<Semaphore>)> = LazyLock::new(|| {
    let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let most = (files - SPARE_FILES.min(files / 2)).min(limits::MAX_CONNECTIONS as u64) as usize;
    (most, Arc::new(Semaphore::new(most)))
});

#[derive(Default)]
pub(crate) struct Connections {
    warned: Option<Instant>,
}

impl Connections {
    /// Closes the connection if there are too many.
    pub fn admit(&mut self, stream: TcpStream) -> Option<Counted> {
        let (most, places) = &*PLACES;
        let place = places.clone().try_acquire_owned().ok();
        if place.is_none() && self.warned.is_none_or(|warned| warned.elapsed() > WARNING_PERIOD) {
            self.warned = Some(Instant::now());
            let advice = if *most < limits::MAX_CONNECTIONS { "; raise `ulimit -n`" } else { "" };
            tracing::warn!("{most} connections are open, so new ones are closed{advice}");
        }
        Some(Counted { stream, _place: place? })
    }
}

pub(crate) struct Counted {
    stream: TcpStream,
    _place: OwnedSemaphorePermit,
}

impl Counted {
    pub fn socket(&self) -> &TcpStream {
        &self.stream
    }

    fn stream(self: Pin<&mut Self>) -> Pin<&mut TcpStream> {
        Pin::new(&mut self.get_mut().stream)
    }
}

type Polled<T> = Poll<io::Result<T>>;

impl AsyncRead for Counted {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Polled<()> {
        self.stream().poll_read(context, buffer)
    }
}

impl AsyncWrite for Counted {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Polled<usize> {
        self.stream().poll_write(context, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Polled<usize> {
        self.stream().poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context) -> Polled<()> {
        self.stream().poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Polled<()> {
        self.stream().poll_shutdown(context)
    }
}
