//! The worker's side of a supervisor.

use std::{
    convert::Infallible,
    io,
    os::{fd::OwnedFd, unix::net::UnixStream as StdUnixStream},
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use belfry_client::{Context, proto::log_source::Kind as Source};
use belfry_proto::variables;
use rustix::process::{Pid, Signal, kill_process};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::{
        UnixStream,
        unix::{ReadHalf, WriteHalf},
    },
    process::Command,
    task::spawn_blocking,
    time::sleep,
};

use super::{
    output, progress,
    result_file::{self, Returned},
    workspace::Workspace,
};
use crate::{
    Screen,
    supervisor::{
        SUBCOMMAND, folder,
        protocol::{Cause, Ending, Launch, Order, Report, encode, now, on_shared_clock},
        session::Session,
        timers::{self, ORDER_PERIOD},
    },
};

/// The running program, even if an upgrade has since replaced or removed its file.
const THIS_PROGRAM: &str = "/proc/self/exe";
const DIED_EARLY: &str = "its supervisor died";

/// A command of which nothing is left, not even its folder.
pub struct Finished {
    pub ending: Ending,
    /// The tail of its standard error.
    pub stderr: String,
    /// Its result file, or what is wrong with that.
    pub returned: Result<Returned, String>,
}

/// Runs a command. If this future is dropped, the supervisor stops the command.
pub async fn run(
    launch: &Launch,
    workspace: &Arc<Workspace>,
    context: &Context,
    job: &str,
    screen: &Screen,
) -> io::Result<Finished> {
    // Until it has a session of its own, a supervisor gets the worker's Ctrl-C. Nothing has run by
    // then, so it is safe to start another.
    let supervise = || supervise(launch, workspace, context, job, screen);
    match supervise().await? {
        Finished { ending: Ending::NotStarted(why), .. } if why == DIED_EARLY => supervise().await,
        finished => Ok(finished),
    }
}

async fn supervise(
    launch: &Launch,
    workspace: &Arc<Workspace>,
    context: &Context,
    job: &str,
    screen: &Screen,
) -> io::Result<Finished> {
    let message = encode(launch)?;
    let (socket, far_end) = StdUnixStream::pair()?;
    socket.set_nonblocking(true)?;
    let mut socket = UnixStream::from_std(socket)?;
    let mut command = Command::new(THIS_PROGRAM);
    // The command inherits the supervisor's environment, and could read it anyway.
    for name in variables::CREDENTIALS {
        command.env_remove(name);
    }
    let mut supervisor = command
        .arg0("belfry")
        .args([SUBCOMMAND, "--", job])
        .stdin(OwnedFd::from(far_end))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    // It holds the far end open, which would hide the supervisor's death.
    drop(command);
    let pid = supervisor.id().and_then(|pid| Pid::from_raw(pid as i32));
    let (Some(pid), Some(stdout), Some(stderr)) =
        (pid, supervisor.stdout.take(), supervisor.stderr.take())
    else {
        return Err(io::Error::other("the supervisor has no id or no pipes"));
    };

    let command = async {
        let ending = async {
            let ending = converse(&mut socket, &message, workspace, context).await;
            if ending == Ending::Stopped(Cause::SupervisorDied) {
                take_over(pid, timers::kill_time(now(), deadline(context), launch.lease)).await;
            }
            ending
        };
        let ending = progress::follow(ending, workspace, context).await;
        let workspace = Arc::clone(workspace);
        let read = move || result_file::parse(&workspace.result().map_err(|e| e.to_string())?);
        let returned = spawn_blocking(read).await;
        // Lets the supervisor remove the folder and exit, which ends the output.
        drop(socket);
        (ending, returned)
    };
    let stdout = output::show(stdout, job, screen, |line| context.log_from(Source::Stdout, line));
    let stderr = output::show(stderr, job, screen, |line| context.log_from(Source::Stderr, line));
    let ((ending, returned), _, stderr) = tokio::select! {
        all = async { tokio::join!(command, stdout, stderr) } => all,
        never = keep_awake(pid) => match never {},
    };
    // Reaped last, so that until now no other process could be given its id.
    if !supervisor.wait().await.is_ok_and(|status| status.success()) {
        let launch = launch.clone();
        spawn_blocking(move || folder::remove(&launch)).await?;
    }
    Ok(Finished { ending, stderr, returned: returned? })
}

/// Everything that is said to the supervisor, from the launch until the command ends.
async fn converse(
    socket: &mut UnixStream,
    launch: &[u8],
    workspace: &Arc<Workspace>,
    context: &Context,
) -> Ending {
    let (reports, mut orders) = socket.split();
    let mut reports = BufReader::new(reports).lines();
    // A supervisor that has gone is noticed by the reader.
    let _ = orders.write_all(launch).await;
    match receive(&mut reports).await {
        Some(Report::Ready) => {}
        Some(Report::Ended(ending)) => return ending,
        None => return Ending::NotStarted(DIED_EARLY.into()),
    }
    let (workspace, firing) = (Arc::clone(workspace), context.firing().clone());
    let filled = spawn_blocking(move || workspace.fill(&firing)).await;
    if let Err(error) = filled.unwrap_or_else(|error| Err(error.into())) {
        return Ending::NotStarted(format!("TMPDIR: {error}"));
    }
    tokio::select! {
        report = receive(&mut reports) => match report {
            Some(Report::Ended(ending)) => ending,
            _ => Ending::Stopped(Cause::SupervisorDied),
        },
        never = give_orders(&mut orders, context) => match never {},
    }
}

async fn receive(reports: &mut Lines<BufReader<ReadHalf<'_>>>) -> Option<Report> {
    serde_json::from_str(&reports.next_line().await.ok()??).ok()
}

async fn give_orders(socket: &mut WriteHalf<'_>, context: &Context) -> Infallible {
    let mut renewals = context.lease_deadline();
    loop {
        let order = Order { stop: context.stop_reason().is_some(), deadline: deadline(context) };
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
async fn take_over(supervisor: Pid, kill_time: Duration) {
    let _ = kill_process(supervisor, Signal::KILL);
    let session = Session(supervisor.as_raw_pid());
    let _ = spawn_blocking(move || session.stop(kill_time, Duration::MAX)).await;
}
