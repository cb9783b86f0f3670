//! Passes a command's output on to the worker.
//!
//! With a pipe straight to the worker, a command that is cleaning up after the worker's death
//! would die of `SIGPIPE`, and a daemon that it had started could hold the pipe open for ever.

use std::{
    fs::File,
    io::{self, PipeReader, Read, Write},
    os::fd::OwnedFd,
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    io::{ioctl_fionread, retry_on_intr},
};

/// Copies until the output ends, or until `finished` closes and what was written by then is copied.
pub fn copy(from: OwnedFd, mut to: impl Write, finished: &PipeReader) -> io::Result<()> {
    let mut from = File::from(from);
    let mut buffer = [0; 16 * 1024];
    loop {
        let mut ready = [PollFd::new(&from, PollFlags::IN), PollFd::new(finished, PollFlags::IN)];
        retry_on_intr(|| poll(&mut ready, None))?;
        if !ready[1].revents().is_empty() {
            let rest = ioctl_fionread(&from)?;
            return io::copy(&mut from.take(rest), &mut to).and_then(|_| to.flush());
        }
        match from.read(&mut buffer)? {
            0 => return Ok(()),
            // Once the worker is gone, output is read only so that the command can go on writing.
            count => drop(to.write_all(&buffer[..count]).and_then(|()| to.flush())),
        }
    }
}
