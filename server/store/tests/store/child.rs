//! Runs a part of a test in a process of its own: this program again, asked for that one test.

use std::io::{BufRead, BufReader, Lines};
use std::path::{Path, PathBuf};
use std::process::{self, ChildStdout, Command, Stdio};

const FOLDER_VARIABLE: &str = "BELFRY_STORE_TEST_FOLDER";
const REPORT: &str = "report: ";

/// In a child, runs `part` on the parent's folder and exits. Otherwise does nothing.
pub fn in_child(part: impl FnOnce(&Path)) {
    if let Some(folder) = std::env::var_os(FOLDER_VARIABLE) {
        part(&PathBuf::from(folder));
        process::exit(0);
    }
}

/// Sends a number to the parent. It panics if the parent has gone, so no child outlives its test.
pub fn report(number: u64) {
    println!("{REPORT}{number}");
}

pub struct Child {
    process: process::Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Child {
    /// Starts the current test again, which must begin with [`in_child`].
    pub fn start(folder: &Path) -> Child {
        let mut process = Command::new(std::env::current_exe().unwrap())
            .args([
                std::thread::current().name().unwrap(),
                "--exact",
                "--include-ignored",
                "--nocapture",
            ])
            .env(FOLDER_VARIABLE, folder)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(process.stdout.take().unwrap()).lines();
        Child { process, lines }
    }

    /// Sends SIGKILL, without waiting for it to take effect.
    pub fn kill(&mut self) {
        self.process.kill().unwrap();
    }
}

/// The child's reports, until it ends.
impl Iterator for Child {
    type Item = u64;

    fn next(&mut self) -> Option<u64> {
        self.lines.find_map(|line| line.unwrap().split_once(REPORT)?.1.parse().ok())
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
