//! Finds and signals a command's processes, through Linux's `/proc`.
//!
//! A command is everything in its supervisor's session. That is wider than its process group,
//! which `timeout` and shells with job control leave. A [`Session`] looks through every process on
//! the machine, so it is for commands whose supervisor is gone.

use std::{collections::HashSet, fs, io, thread, time::Duration};

use nix::unistd::getsid;
use rustix::process::{Pid, Signal, kill_process_group};
use serde::{Deserialize, Serialize};

use super::protocol::now;

/// How often to look for processes that are expected to end.
pub const POLL_PERIOD: Duration = Duration::from_millis(20);
const LONGEST_POLL_PERIOD: Duration = Duration::from_millis(500);

/// Asks a process to end, and wakes it if it is stopped so that it can.
pub const TERMINATE: &[Signal] = &[Signal::TERM, Signal::CONT];

/// Tells a process from any other that has had its id since the machine started.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Identity {
    pub pid: i32,
    pub start_ticks: u64,
}

#[derive(Debug)]
pub struct Process {
    pub identity: Identity,
    group: i32,
    session: i32,
    /// False for a zombie, which may stay for ever under an init that does not reap.
    alive: bool,
}

impl Process {
    /// `None` if there is no such process, or it is hidden from this user.
    pub fn find(pid: i32) -> io::Result<Option<Self>> {
        use rustix::io::Errno;
        match fs::read(format!("/proc/{pid}/stat")) {
            Ok(stat) => Ok(Self::parse(pid, &String::from_utf8_lossy(&stat))),
            Err(error) => match Errno::from_io_error(&error) {
                Some(Errno::NOENT | Errno::SRCH | Errno::ACCESS | Errno::PERM) => Ok(None),
                _ => Err(error),
            },
        }
    }

    fn parse(pid: i32, stat: &str) -> Option<Self> {
        // Fields are numbered as in proc_pid_stat(5). The second is a name that may hold anything.
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let field = |number: usize| fields.get(number - 3).copied();
        let has_other_threads = field(20)?.parse::<u32>().ok()? > 1;
        Some(Self {
            identity: Identity { pid, start_ticks: field(22)?.parse().ok()? },
            group: field(5)?.parse().ok()?,
            session: field(6)?.parse().ok()?,
            alive: !matches!(field(3)?, "Z" | "X") || has_other_threads,
        })
    }

    pub fn is_alive(&self) -> bool {
        self.alive
    }

    pub fn is_in(&self, session: Session) -> bool {
        self.session == session.0
    }

    /// Whether the environment that the process started with holds `text`.
    pub fn was_given(&self, text: &str) -> bool {
        let environment = fs::read(format!("/proc/{}/environ", self.identity.pid));
        environment.is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text))
    }
}

/// The session that the process with this id leads, or led.
#[derive(Clone, Copy)]
pub struct Session(pub i32);

impl Session {
    /// Its live processes, apart from the caller.
    pub fn members(self) -> io::Result<Vec<Process>> {
        let caller = rustix::process::getpid().as_raw_pid();
        let mut members = Vec::new();
        for entry in fs::read_dir("/proc")? {
            if let Some(pid) = entry?.file_name().to_str().and_then(|name| name.parse().ok())
                && pid != caller
                // Far cheaper than reading a file for each process.
                && !getsid(Some(nix::unistd::Pid::from_raw(pid))).is_ok_and(|id| id.as_raw() != self.0)
                && let Some(process) = Process::find(pid)?
                && process.is_in(self)
                && process.alive
            {
                members.push(process);
            }
        }
        Ok(members)
    }

    /// False when in doubt. It looks twice, since one pass can miss a process that forks and exits.
    pub fn is_empty(self) -> bool {
        (0..2).all(|_| self.members().is_ok_and(|members| members.is_empty()))
    }

    /// `SIGTERM` now and `SIGKILL` from `kill_time`, until it is empty or `give_up_time` comes.
    /// Returns whether it is empty.
    pub fn stop(self, kill_time: Duration, give_up_time: Duration) -> bool {
        let signal = |signals| signal_groups(&self.members().unwrap_or_default(), signals);
        signal(TERMINATE);
        let mut period = POLL_PERIOD;
        while !self.is_empty() {
            if now() >= give_up_time {
                return false;
            }
            // Hundreds of these may run at once, so each looks less and less often.
            let until_kill = kill_time.checked_sub(now());
            thread::sleep(until_kill.map_or(period, |left| left.min(period)));
            period = LONGEST_POLL_PERIOD.min(period * 2);
            if now() >= kill_time {
                signal(&[Signal::KILL]);
            }
        }
        true
    }
}

/// Signals the whole group of each process, which no fork can slip past.
pub fn signal_groups(processes: &[Process], signals: &[Signal]) {
    let groups: HashSet<_> = processes.iter().map(|process| process.group).collect();
    for group in groups.into_iter().filter(|&group| group > 1).filter_map(Pid::from_raw) {
        for &signal in signals {
            let _ = kill_process_group(group, signal);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stat(name: &str, state: char, threads: u32) -> Process {
        let stat =
            format!("7 ({name}) {state} 1 8 9 0 -1 0 0 0 0 0 0 0 0 0 20 0 {threads} 0 555 0");
        Process::parse(7, &stat).unwrap()
    }

    #[test]
    fn a_name_cannot_pass_for_other_fields() {
        let process = stat("x) Z 1 2 3", 'S', 1);
        assert_eq!((process.group, process.session, process.identity.start_ticks), (8, 9, 555));
        assert!(process.alive);
    }

    #[test]
    fn a_zombie_is_dead_unless_it_has_other_threads() {
        assert!(!stat("sh", 'Z', 1).alive);
        assert!(stat("sh", 'Z', 2).alive);
    }
}
