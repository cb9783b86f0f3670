//! A child process whose output is kept, and shown if the test fails.

use std::{
    fs,
    process::{Child, Command, Stdio},
};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use tempfile::NamedTempFile;

use super::{eventually, folder::whole_lines};

pub struct Process {
    child: Child,
    description: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        let description = format!("{:?} {:?}", command.get_program(), command.get_args());
        let child = command.stdin(Stdio::null()).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot start {description}: {error}"));
        Self { child, description, stdout, stderr }
    }

    pub async fn run(command: &mut Command) -> Finished {
        Self::start(command).finish().await
    }

    pub fn stdout(&self) -> String {
        read(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        read(&self.stderr)
    }

    /// Waits until `count` lines of its standard output have `part` in them, and returns those.
    pub async fn await_lines(&mut self, part: &str, count: usize) -> Vec<String> {
        eventually(&format!("{count} lines with {part:?}"), async || {
            let exit = self.child.try_wait().unwrap();
            let mut lines = whole_lines(&self.stdout());
            lines.retain(|line| line.contains(part));
            assert!(lines.len() >= count || exit.is_none(), "it exited before printing {part:?}");
            (lines.len() >= count).then_some(lines)
        })
        .await
    }

    pub async fn await_line(&mut self, part: &str) -> String {
        self.await_lines(part, 1).await.swap_remove(0)
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn id(&mut self) -> Pid {
        // Once it has been waited for, its id may be another process's.
        assert!(!self.has_exited(), "{} has exited", self.description);
        Pid::from_child(&self.child)
    }

    pub fn signal(&mut self, signal: Signal) {
        let id = self.id();
        kill_process(id, signal).unwrap();
        // Its other threads run on until one of them has taken the signal.
        if signal == Signal::STOP {
            let until = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            waitid(WaitId::Pid(id), until).unwrap();
        }
    }

    /// The bytes under this name in its `/proc` status, such as `VmHWM` for its peak.
    pub fn memory(&mut self, name: &str) -> usize {
        let status =
            fs::read_to_string(format!("/proc/{}/status", self.id().as_raw_pid())).unwrap();
        let line = status.lines().find(|line| line.starts_with(name)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap() * 1024
    }

    /// `kill -9`
    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.child.wait().unwrap();
    }

    /// `SIGTERM`, after which it must exit with success.
    pub async fn terminate(&mut self) -> String {
        self.signal(Signal::TERM);
        self.finish().await.success()
    }

    pub async fn finish(&mut self) -> Finished {
        let what = format!("{} to exit", self.description);
        let status = eventually(&what, async || self.child.try_wait().unwrap()).await;
        Finished { code: status.code(), stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            println!("--- {}\n{}{}", self.description, self.stdout(), self.stderr());
        }
    }
}

impl Finished {
    /// Its standard output, given that it succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{self:?}");
        self.stdout
    }

    /// Its standard error, given that it exited with `code`.
    #[track_caller]
    pub fn failure(self, code: i32) -> String {
        assert_eq!(self.code, Some(code), "{self:?}");
        self.stderr
    }
}

fn read(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned()
}
