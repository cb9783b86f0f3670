//! A supervisor's hold on its command, at a cost that depends on that command alone.
//!
//! When a worker freezes, all its supervisors act in the same few milliseconds, so none can afford
//! to look through the machine's processes. Nor need it: as a subreaper it is the ancestor of all
//! that the command starts.

use std::{collections::HashSet, fs, io};

use rustix::{
    io::Errno,
    process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid},
};

use super::session::{Process, Session, TERMINATE, signal_groups};

/// The calling process's descendants, less those that have left the session which it leads.
pub struct Family {
    pub session: Session,
    pub shell_group: Pid,
}

impl Family {
    /// Looks before it signals, so that what a trap starts in order to clean up is spared.
    pub fn terminate(&self) {
        signal_groups(&self.members(), TERMINATE);
    }

    /// Kills the shell's group, which is usually everything, before it looks for more.
    pub fn kill(&self) {
        // While a child is in the group, its id cannot have passed to a stranger.
        if has_child(WaitId::Pgid(Some(self.shell_group))) {
            let _ = kill_process_group(self.shell_group, Signal::KILL);
        }
        signal_groups(&self.members(), &[Signal::KILL]);
    }

    /// Having no child proves it. Only a daemon, which stays a child, makes it a matter of looking,
    /// and then twice, since one pass can miss a process that forks and exits.
    pub fn is_gone(&self) -> bool {
        let only_daemons = |_| match descendants(self.session.0) {
            Ok(found) => !found.is_empty() && !found.iter().any(|one| one.is_in(self.session)),
            Err(_) => self.session.is_empty(),
        };
        !has_child(WaitId::All) || (0..2).all(only_daemons)
    }

    /// A kernel can be built without lists of children, and must stop commands all the same.
    fn members(&self) -> Vec<Process> {
        let found = descendants(self.session.0).or_else(|_| self.session.members());
        found.into_iter().flatten().filter(|one| one.is_in(self.session)).collect()
    }
}

fn has_child(which: WaitId<'_>) -> bool {
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    !matches!(waitid(which, peek), Err(Errno::CHILD))
}

/// The live descendants of a subreaper.
fn descendants(root: i32) -> io::Result<Vec<Process>> {
    let (mut seen, mut found) = (HashSet::new(), Vec::new());
    // The second pass finds those whose parent died during the first.
    for _ in 0..2 {
        // The main thread starts the shell, and is the one that orphans are given to.
        let mut pending = children_of_thread(root, root)?;
        while let Some(pid) = pending.pop() {
            if seen.insert(pid) {
                found.extend(Process::find(pid)?.filter(Process::is_alive));
                pending.extend(children(pid));
            }
        }
    }
    Ok(found)
}

/// None, if the process has just gone.
fn children(pid: i32) -> impl Iterator<Item = i32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten();
    let threads = threads.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    threads.flat_map(move |thread| children_of_thread(pid, thread).unwrap_or_default())
}

fn children_of_thread(pid: i32, thread: i32) -> io::Result<Vec<i32>> {
    let list = fs::read_to_string(format!("/proc/{pid}/task/{thread}/children"))?;
    Ok(list.split_whitespace().filter_map(|child| child.parse().ok()).collect())
}
