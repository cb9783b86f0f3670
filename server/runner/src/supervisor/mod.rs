//! The small process that stands between the worker and each command.
//!
//! It leads a session of its own, so it outlives a worker that is killed or frozen, and it stops
//! the command when told to, when the worker dies, or before the deadline that it was last given.
//! For the same reason it is the one that makes and removes the attempt's folder.

mod family;
pub(crate) mod folder;
pub(crate) mod protocol;
pub(crate) mod record;
mod relay;
pub(crate) mod session;
mod spawn;
pub(crate) mod timers;

use std::{
    io::{self, BufRead, BufReader, Write},
    os::{fd::AsFd, unix::net::UnixStream},
    process::Child,
    thread,
    time::Duration,
};

use rustix::{
    io::retry_on_intr,
    process::{Pid, WaitOptions},
};
use serde::de::DeserializeOwned;

use self::{
    family::Family,
    protocol::{Cause, Ending, Launch, Order, Report, encode, now},
    record::Record,
    session::{POLL_PERIOD, Process, Session},
    timers::Timers,
};

/// The worker starts its own program with this argument, and `main` must then call [`supervise`].
pub const SUBCOMMAND: &str = "supervise";

/// How long background processes may go on after the shell: enough for a `tee` to finish.
const LINGER: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(60);

enum Event {
    Order(Order),
    WorkerDied,
    ShellExited(i32),
}

/// Supervises one command for the worker whose socket is this process's standard input.
pub fn supervise() -> io::Result<()> {
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    socket.local_addr().map_err(|_| io::Error::other("only a worker can start a supervisor"))?;
    let mut orders = BufReader::new(socket.try_clone()?);
    let launch: Launch = receive(&mut orders).ok_or(io::ErrorKind::UnexpectedEof)?;

    let mut record = None;
    let ending = run(&launch, &mut record, &mut socket, orders);
    let ending = ending.unwrap_or_else(|error| Ending::NotStarted(error.to_string()));
    let _ = socket.write_all(&encode(&Report::Ended(ending))?);
    // The worker hangs up when it has read the command's result, or by dying.
    let _ = io::copy(&mut socket, &mut io::sink());
    folder::remove(&launch);
    Ok(())
}

/// An error means that the command never started.
fn run(
    launch: &Launch,
    record: &mut Option<Record>,
    socket: &mut UnixStream,
    mut orders: BufReader<UnixStream>,
) -> io::Result<Ending> {
    let leader = rustix::process::setsid()?;
    // Orphans come here to be reaped, since a container's init may never do it.
    rustix::process::set_child_subreaper(Some(leader))?;
    let me = Process::find(leader.as_raw_pid())?.ok_or(io::Error::other("/proc is not mounted"))?;
    if let Some(path) = &launch.record {
        *record = Some(Record::create(path, me.identity, &launch.workspace)?);
    }
    folder::create(launch)?;

    socket.write_all(&encode(&Report::Ready)?)?;
    let order = receive(&mut orders).ok_or(io::ErrorKind::UnexpectedEof)?;
    let timeout_time = launch.timeout.map(|timeout| now() + timeout);
    let timers = Timers { lease: launch.lease, timeout_time, order };
    if let (time, cause) = timers.term_time()
        && time <= now()
    {
        return Ok(Ending::Stopped(cause));
    }

    let (finished, finish) = io::pipe()?;
    let mut shell = spawn::shell(launch)?;
    if let (Some(record), Ok(Some(shell))) = (record, Process::find(shell.id() as i32)) {
        // Without this line the command can still be recognised by its environment.
        let _ = record.add_shell(shell.identity);
    }
    let (stdout, stderr) = (shell.stdout.take(), shell.stderr.take());
    let family =
        Family { session: Session(leader.as_raw_pid()), shell_group: Pid::from_child(&shell) };
    let events = listen(orders, shell);
    Ok(thread::scope(|scope| {
        scope.spawn(|| stdout.map(|from| relay::copy(from.into(), io::stdout(), &finished)));
        scope.spawn(|| stderr.map(|from| relay::copy(from.into(), io::stderr(), &finished)));
        // A panic here must not leave the process waiting for the relays with nobody on watch.
        let _finish = finish;
        let ending = watch(&family, timers, &events);
        // Not left until the relays end, since a frozen worker holds them up.
        folder::remove_inputs(launch);
        ending
    }))
}

fn receive<T: DeserializeOwned>(socket: &mut impl BufRead) -> Option<T> {
    serde_json::from_str(&socket.lines().next()?.ok()?).ok()
}

fn listen(mut orders: BufReader<UnixStream>, shell: Child) -> flume::Receiver<Event> {
    let (sender, events) = flume::bounded(16);
    let reaper = sender.clone();
    thread::spawn(move || {
        while let Some(order) = receive(&mut orders) {
            let _ = sender.send(Event::Order(order));
        }
        sender.send(Event::WorkerDied)
    });
    thread::spawn(move || {
        while let Ok(Some((pid, status))) =
            retry_on_intr(|| rustix::process::wait(WaitOptions::empty()))
        {
            if pid.as_raw_pid() == shell.id() as i32 {
                let _ = reaper.send(Event::ShellExited(status.as_raw()));
            }
        }
    });
    events
}

/// Returns once the shell has exited and nothing of the command is left.
fn watch(family: &Family, mut timers: Timers, events: &flume::Receiver<Event>) -> Ending {
    let mut worker_died = false;
    let mut exit: Option<(i32, Duration)> = None;
    let mut terminated: Option<Duration> = None;
    let mut cut_short = None;
    loop {
        if let Some((status, _)) = exit
            && family.is_gone()
        {
            let exited = Ending::Exited { status, stopped_leftovers: terminated.is_some() };
            return cut_short.map_or(exited, Ending::Stopped);
        }

        let (mut term_time, cause) =
            if worker_died { (Duration::ZERO, Cause::WorkerDied) } else { timers.term_time() };
        if let Some((_, exit_time)) = exit {
            term_time = term_time.min(exit_time + LINGER);
        }
        if terminated.is_none() && now() >= term_time {
            family.terminate();
            terminated = Some(now());
            cut_short = exit.is_none().then_some(cause);
        }
        let kill_time =
            terminated.map(|time| timers::kill_time(time, timers.order.deadline, timers.lease));
        let mut wait = kill_time.unwrap_or(term_time).saturating_sub(now()).min(LONGEST_WAIT);
        if kill_time.is_some() && wait.is_zero() {
            family.kill();
            wait = POLL_PERIOD;
        } else if exit.is_some() {
            wait = wait.min(POLL_PERIOD);
        }

        if events.is_disconnected() {
            thread::sleep(wait);
        }
        for event in events.recv_timeout(wait).into_iter().chain(events.try_iter()) {
            match event {
                Event::Order(order) => timers.order = order,
                Event::WorkerDied => worker_died = true,
                Event::ShellExited(status) => exit = exit.or(Some((status, now()))),
            }
        }
    }
}
