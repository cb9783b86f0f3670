//! A command job that shows from outside whether two of its attempts ever ran at once.
//!
//! A background child of the command writes the attempt's fence to `ticks` ten times a second, so
//! the file is in order unless an attempt outlived its turn. It ends when the file `done` appears.

use std::fs;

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
      echo "$$ $!" >> attempts
      wait
    {keys}
"#
    )
}

/// Waits until the job's attempt with this number, counted across runs, is ticking.
pub async fn await_attempt(folder: &Folder, number: usize) -> Attempt {
    let line = &folder.await_lines("attempts", number).await[number - 1];
    until("a tick", async || fences(folder).len() >= number).await;
    Attempt { processes: line.split(' ').map(String::from).collect() }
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

/// An attempt's shell and its child.
pub struct Attempt {
    processes: Vec<String>,
}

impl Attempt {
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
