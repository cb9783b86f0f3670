//! The worker's side of a supervisor.

use std::{
    convert::Infallible,
    fs, io,
    os::{fd::OwnedFd, unix::net::UnixStream as StdUnixStream},
    process::Stdio,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use belfry_client::{Context, proto::log_source::Kind as Source};
use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::{
        UnixStream,
        unix::{OwnedReadHalf, OwnedWriteHalf},
    },
    process::Command,
    task::spawn_blocking,
    time::sleep,
};

use super::output;
use crate::{
    Screen,
    supervisor::{
        SUBCOMMAND,
        protocol::{Cause, Ending, Launch, Order, Report, encode, now, on_shared_clock},
        session::Session,
        timers::{self, ORDER_PERIOD},
    },
};

/// The running program, even if an upgrade has since replaced or removed its file.
const THIS_PROGRAM: &str = "/proc/self/exe";
const DIED_EARLY: &str = "its supervisor died";

/// Runs a command, and returns once nothing of it is left: how it ended, and the tail of its
/// standard error. If this future is dropped, the supervisor stops the command.
pub async fn run(
    launch: &Launch,
    context: &Context,
    job: &str,
    screen: &Screen,
) -> io::Result<(Ending, String)> {
    // Until it has a session of its own, a supervisor gets the worker's Ctrl-C. Nothing has run by
    // then, so it is safe to start another.
    match supervise(launch, context, job, screen).await? {
        (Ending::NotStarted(why), _) if why == DIED_EARLY => {
            supervise(launch, context, job, screen).await
        }
        ended => Ok(ended),
    }
}

async fn supervise(
    launch: &Launch,
    context: &Context,
    job: &str,
    screen: &Screen,
) -> io::Result<(Ending, String)> {
    let message = encode(launch)?;
    let (socket, far_end) = StdUnixStream::pair()?;
    socket.set_nonblocking(true)?;
    let (reports, mut orders) = UnixStream::from_std(socket)?.into_split();
    let mut supervisor = Command::new(THIS_PROGRAM)
        .arg0("belfry")
        .args([SUBCOMMAND, "--", job])
        .stdin(OwnedFd::from(far_end))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let pid = supervisor.id().and_then(|pid| Pid::from_raw(pid as i32));
    let (Some(pid), Some(stdout), Some(stderr)) =
        (pid, supervisor.stdout.take(), supervisor.stderr.take())
    else {
        return Err(io::Error::other("the supervisor has no id or no pipes"));
    };

    let ready = AtomicBool::new(false);

    let converse = async {
        let mut reports = BufReader::new(reports).lines();
        orders.write_all(&message).await.ok()?;
        let mut report = receive(&mut reports).await?;
        if let Report::Ready = report {
            ready.store(true, Relaxed);
            report = tokio::select! {
                report = receive(&mut reports) => report?,
                never = give_orders(&mut orders, context) => match never {},
            };
        }
        Some(report)
    };
    let ending = async {
        let report = tokio::select! {
            report = converse => report,
            never = keep_awake(pid) => match never {},
        };
        if let Some(Report::Ended(ending)) = report {
            return ending;
        }
        take_over(pid, timers::kill_time(now(), deadline(context), launch.lease), launch).await;
        match ready.load(Relaxed) {
            true => Ending::Stopped(Cause::SupervisorDied),
            false => Ending::NotStarted(DIED_EARLY.into()),
        }
    };
    let stdout = output::show(stdout, job, screen, |line| context.log_from(Source::Stdout, line));
    let stderr = output::show(stderr, job, screen, |line| context.log_from(Source::Stderr, line));
    let (ending, _, stderr) = tokio::join!(ending, stdout, stderr);
    // Reaped last, so that until now no other process could be given its id.
    let _ = supervisor.wait().await;
    Ok((ending, stderr))
}

async fn receive(reports: &mut Lines<BufReader<OwnedReadHalf>>) -> Option<Report> {
    serde_json::from_str(&reports.next_line().await.ok()??).ok()
}

async fn give_orders(socket: &mut OwnedWriteHalf, context: &Context) -> Infallible {
    let mut renewals = context.lease_deadline();
    loop {
        let order = Order { stop: context.stop_reason().is_some(), deadline: deadline(context) };
        // A supervisor that has gone is noticed by the reader.
        if let Ok(line) = encode(&order) {
            let _ = socket.write_all(&line).await;
        }
        tokio::select! {
            _ = context.stopped(), if !order.stop => {}
            Some(()) = async { renewals.as_mut()?.changed().await.ok() } => {}
            () = sleep(ORDER_PERIOD) => {}
        }
    }
}

/// Only an exclusive attempt has one. Any other, as under `on_lost: hold`, outlives its lease.
fn deadline(context: &Context) -> Duration {
    context.lease_deadline().map_or(Duration::MAX, |deadline| on_shared_clock(*deadline.borrow()))
}

/// A supervisor that someone has stopped would leave its command unwatched.
async fn keep_awake(supervisor: Pid) -> Infallible {
    loop {
        sleep(ORDER_PERIOD).await;
        let _ = kill_process(supervisor, Signal::CONT);
    }
}

/// Ends the command of a supervisor that has died.
async fn take_over(supervisor: Pid, kill_time: Duration, launch: &Launch) {
    let _ = kill_process(supervisor, Signal::KILL);
    let record = launch.record.clone();
    let end = move || {
        Session(supervisor.as_raw_pid()).stop(kill_time, Duration::MAX);
        record.map(fs::remove_file)
    };
    let _ = spawn_blocking(end).await;
}
