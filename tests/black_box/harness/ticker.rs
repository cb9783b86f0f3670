//! A command job that shows from outside whether two of its attempts ever ran at once.
//!
//! A background child of the command writes the attempt's fence to `ticks` ten times a second, so
//! the file is in order unless an attempt outlived its turn. It ends when the file `done` appears.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

use super::{Folder, until};

/// A job file with the job `ticker`. `prelude` is shell text, and `keys` are more of the job's keys.
pub fn job_file(prelude: &str, keys: &str) -> String {
    format!(
        r#"
jobs:
  - name: ticker
    command: |
      {prelude}
      for _ in $(seq 1200); do
        echo "$BELFRY_FENCE" >> ticks
        test -e done && break
        sleep 0.1
      done &
      echo "$PPID $$ $!" >> attempts
      wait
    {keys}
"#
    )
}

/// Waits until the job's attempt with this number, counted across runs, is ticking.
pub async fn await_attempt(folder: &Folder, number: usize) -> Attempt {
    let line = &folder.await_lines("attempts", number).await[number - 1];
    until("a tick", async || fences(folder).len() >= number).await;
    let mut ids = line.split(' ').map(|id| id.parse().unwrap());
    Attempt { supervisor: ids.next().unwrap(), processes: ids.collect() }
}

/// Lets this attempt and all later ones succeed.
pub fn release(folder: &Folder) {
    folder.write("done", "");
}

/// Gives an attempt that should be dead the time to show that it is not.
pub async fn assert_no_overlap(folder: &Folder) {
    folder.await_lines("ticks", folder.lines("ticks").len() + 4).await;
    let fences = fences(folder);
    assert!(fences.is_sorted(), "attempts overlapped: {fences:?}");
}

fn fences(folder: &Folder) -> Vec<u64> {
    let mut fences: Vec<_> =
        folder.lines("ticks").iter().map(|line| line.parse().unwrap()).collect();
    fences.dedup();
    fences
}

pub struct Attempt {
    supervisor: i32,
    /// The shell and its child.
    processes: Vec<i32>,
}

impl Attempt {
    pub fn kill_supervisor(&self) {
        assert!(!self.is_gone(), "the supervisor's id may be another process's by now");
        kill_process(Pid::from_raw(self.supervisor).unwrap(), Signal::KILL).unwrap();
    }

    pub fn is_gone(&self) -> bool {
        self.processes.iter().all(|id| {
            // A zombie runs nothing, and in a container it may never be reaped.
            fs::read_to_string(format!("/proc/{id}/stat"))
                .map_or(true, |stat| stat.contains(") Z "))
        })
    }

    pub async fn await_gone(&self) {
        until("the command's processes to end", async || self.is_gone()).await;
    }
}
