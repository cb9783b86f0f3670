//! A test's own folder, in which its programs run.

use std::{
    env,
    ffi::OsStr,
    fs,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    path::PathBuf,
    process::Command,
};

use tempfile::TempDir;

use super::eventually;

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The options for its store: `data`, or a schema of its own on the database that tests share.
    pub fn store(&self) -> String {
        let schema = BuildHasherDefault::<DefaultHasher>::default().hash_one(self.0.path());
        match env::var(belfry_test_postgres::SHARED_URL) {
            Ok(url) => format!("--postgres {url}?schema=test_{schema}"),
            Err(_) => "--data-dir data".into(),
        }
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    /// The file's whole lines; none if there is no such file yet.
    pub fn lines(&self, name: &str) -> Vec<String> {
        whole_lines(&fs::read_to_string(self.path(name)).unwrap_or_default())
    }

    pub async fn await_lines(&self, name: &str, count: usize) -> Vec<String> {
        let enough = async || Some(self.lines(name)).filter(|lines| lines.len() >= count);
        eventually(&format!("{count} lines in {name}"), enough).await
    }

    /// A command that runs here, and takes no server, proxy or collector from the environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.0).env_clear().env("PATH", env::var_os("PATH").unwrap());
        command.env("TZ", "UTC").env("TMPDIR", self.0.path()).env("HOME", self.0.path());
        command
    }
}

/// Leaves out a last line that is still being written.
pub(super) fn whole_lines(text: &str) -> Vec<String> {
    let lines = text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
    lines.map(String::from).collect()
}
