//! Starts a command's shell.

use std::{
    fs::File,
    io,
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
};

use nix::unistd::{Gid, Uid, setgid, setgroups, setuid};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::protocol::{Credentials, Launch};

/// Starts it in a process group of its own, so that its `kill 0` spares the supervisor.
pub fn shell(launch: &Launch) -> io::Result<Child> {
    let (program, arguments) = launch.argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let about = |subject: String| move |error| io::Error::other(format!("{subject}: {error}"));
    if let Some(dir) = &launch.dir {
        std::env::set_current_dir(dir).map_err(about(format!("dir {}", dir.display())))?;
    }
    let limit = Rlimit { current: launch.open_files, ..getrlimit(Resource::Nofile) };
    setrlimit(Resource::Nofile, limit)?;
    // Belfry's allocator turns them off, which the command would inherit.
    nix::sys::prctl::set_thp_disable(false).ok();

    let mut command = Command::new(program);
    command.args(arguments).process_group(0).stdin(File::open(&launch.stdin)?);
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    for (name, value) in &launch.env {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    if let Some(credentials) = &launch.credentials {
        run_as(&mut command, credentials);
    }
    command.spawn().map_err(about(format!("shell {program}")))
}

#[allow(unsafe_code, reason = "std has no stable way to give a child supplementary groups")]
fn run_as(command: &mut Command, credentials: &Credentials) {
    let (uid, gid) = (Uid::from_raw(credentials.uid), Gid::from_raw(credentials.gid));
    let groups: Vec<_> = credentials.groups.iter().copied().map(Gid::from_raw).collect();
    let switch = move || {
        setgroups(&groups)?;
        setgid(gid)?;
        Ok(setuid(uid)?)
    };
    // SAFETY: the closure makes three system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(switch) };
}
