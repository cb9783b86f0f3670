//! An attempt's private files, and the variables that tell the command about its run.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    io::{self, Read, Seek, SeekFrom, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, chown, fchown},
    path::{Path, PathBuf},
};

use belfry_client::{
    Payload,
    limits::{MAX_PAYLOAD_BYTES, MAX_VARIABLE_BYTES},
    proto::Firing,
};
use belfry_proto::trace::TraceContext;
use jiff::Timestamp;
use rustix::{
    fs::{Mode, OFlags},
    process::geteuid,
};
use tracing::Span;
use uuid::Uuid;

use crate::supervisor::protocol::Credentials;

const PAYLOAD: &str = "payload";
const DATA: &str = "data";
const PARENT_OUTPUT: &str = "parent-output";
const WRITABLE: &str = "out";
const RESULT: &str = "out/result.json";
const PROGRESS: &str = "out/progress";

/// Room for the largest data and output, even if JSON spends six bytes on each of theirs.
const MAX_RESULT_BYTES: u64 = 13 * MAX_PAYLOAD_BYTES as u64;
/// How much of the end of the progress file is read.
const MAX_PROGRESS_BYTES: u64 = 4096;

/// The variables that are set, or unset, for each run.
pub const RUN_VARIABLES: [&str; 20] = [
    "BELFRY_JOB",
    "BELFRY_RUN",
    "BELFRY_TRIGGER",
    "BELFRY_SCHEDULED_TIME",
    "BELFRY_ATTEMPT",
    "BELFRY_FENCE",
    "BELFRY_PAYLOAD",
    "BELFRY_DATA",
    "BELFRY_DATA_FILE",
    "BELFRY_SHARD_INDEX",
    "BELFRY_SHARD_COUNT",
    "BELFRY_PARENT_RUN",
    "BELFRY_PARENT_JOB",
    "BELFRY_PARENT_ERROR",
    "BELFRY_PARENT_OUTPUT",
    "BELFRY_PARENT_OUTPUT_FILE",
    "BELFRY_PROGRESS",
    "BELFRY_RESULT",
    "TRACEPARENT",
    "TRACESTATE",
];

/// The supervisor makes and removes the folder. The command's user owns the files but not the folder,
/// and so cannot make a worker that is root open some other file.
pub struct Workspace {
    folder: PathBuf,
    credentials: Option<Credentials>,
}

impl Workspace {
    /// Picks a name in `parent`, and makes nothing.
    pub fn new(parent: &Path, credentials: Option<Credentials>) -> io::Result<Self> {
        let folder = parent.join(format!("belfry-{}", Uuid::new_v4().simple()));
        Ok(Self { folder: std::path::absolute(folder)?, credentials })
    }

    /// Writes the files, once the folder is there.
    pub fn fill(&self, firing: &Firing) -> io::Result<()> {
        let (uid, gid) = self.credentials.as_ref().map(|user| (user.uid, user.gid)).unzip();
        let path = |name| self.folder.join(name);

        DirBuilder::new().mode(0o700).create(path(WRITABLE))?;
        let files = [(PAYLOAD, &firing.payload), (DATA, &firing.data), (RESULT, &None)];
        let of_parent = firing.parent.as_ref().map(|parent| (PARENT_OUTPUT, &parent.output));
        for (name, content) in files.into_iter().chain(of_parent) {
            let mut file =
                File::options().write(true).create_new(true).mode(0o600).open(path(name))?;
            file.write_all(content.as_ref().map_or(&[], Payload::as_bytes))?;
            fchown(&file, uid, gid)?;
        }
        if self.credentials.is_some() {
            chown(path(WRITABLE), uid, gid)?;
            fs::set_permissions(&self.folder, Permissions::from_mode(0o711))?;
        }
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.folder
    }

    pub fn stdin(&self) -> PathBuf {
        self.path().join(PAYLOAD)
    }

    /// The values of [`RUN_VARIABLES`]; `None` for one that must not be inherited.
    pub fn variables(&self, firing: &Firing) -> impl Iterator<Item = (String, Option<String>)> {
        let given = |text: &String| (!text.is_empty()).then(|| text.clone());
        let path = |name| Some(self.path().join(name).to_string_lossy().into_owned());
        let time =
            firing.scheduled_time.and_then(|time| Timestamp::new(time.seconds, time.nanos).ok());
        let trace = match TraceContext::of(&Span::current()) {
            own if own.is_empty() => [firing.traceparent.clone(), firing.tracestate.clone()],
            own => [own.traceparent, own.tracestate],
        };
        let parent = firing.parent.as_ref();
        let values: [_; RUN_VARIABLES.len()] = [
            given(&firing.job),
            given(&firing.run),
            given(&firing.trigger),
            time.map(|time| time.to_string()),
            Some(firing.attempt_number.to_string()),
            Some(firing.fence.to_string()),
            firing.payload.as_ref().and_then(as_variable),
            firing.data.as_ref().and_then(as_variable),
            path(DATA),
            firing.shard.map(|shard| shard.index.to_string()),
            firing.shard.map(|shard| shard.count.to_string()),
            parent.map(|parent| parent.run.clone()),
            parent.map(|parent| parent.job.clone()),
            parent.and_then(|parent| given(&parent.error.replace('\0', "\u{fffd}"))),
            parent.and_then(|parent| as_variable(parent.output.as_ref()?)),
            parent.and(path(PARENT_OUTPUT)),
            path(PROGRESS),
            path(RESULT),
            given(&trace[0]),
            given(&trace[1]),
        ];
        RUN_VARIABLES.into_iter().map(String::from).zip(values)
    }

    /// What the command left in `BELFRY_RESULT`.
    pub fn result(&self) -> io::Result<Vec<u8>> {
        let Some((file, size)) = self.open_written(RESULT)? else { return Ok(Vec::new()) };
        if size > MAX_RESULT_BYTES {
            let message = format!("expected at most {MAX_RESULT_BYTES} bytes, got {size}");
            return Err(io::Error::other(message));
        }
        let mut bytes = Vec::new();
        file.take(MAX_RESULT_BYTES).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// The end of what the command has written to `BELFRY_PROGRESS`.
    pub fn progress(&self) -> io::Result<String> {
        let mut bytes = Vec::new();
        if let Some((mut file, size)) = self.open_written(PROGRESS)? {
            file.seek(SeekFrom::Start(size.saturating_sub(MAX_PROGRESS_BYTES)))?;
            file.take(MAX_PROGRESS_BYTES).read_to_end(&mut bytes)?;
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// A file that the command may have written or replaced, and its size.
    fn open_written(&self, name: &str) -> io::Result<Option<(File, u64)>> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = match rustix::fs::open(self.path().join(name), flags, Mode::empty()) {
            Err(rustix::io::Errno::NOENT) => return Ok(None),
            other => File::from(other?),
        };
        let metadata = file.metadata()?;
        let owner = self.credentials.as_ref().map_or(geteuid().as_raw(), |user| user.uid);
        if !metadata.is_file() || metadata.uid() != owner {
            return Err(io::Error::other("expected a plain file that the command's user owns"));
        }
        Ok(Some((file, metadata.len())))
    }
}

fn as_variable(payload: &Payload) -> Option<String> {
    let text = str::from_utf8(payload.as_bytes()).ok()?;
    (text.len() <= MAX_VARIABLE_BYTES && !text.contains('\0')).then(|| text.to_owned())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use belfry_client::proto::{Parent, Shard};

    use super::*;

    fn filled(firing: &Firing) -> (Workspace, tempfile::TempDir) {
        let parent = tempfile::tempdir().unwrap();
        let workspace = Workspace::new(parent.path(), None).unwrap();
        fs::create_dir(workspace.path()).unwrap();
        workspace.fill(firing).unwrap();
        (workspace, parent)
    }

    #[test]
    fn a_payload_that_no_variable_can_hold_is_only_on_standard_input() {
        let too_long = vec![b'x'; MAX_VARIABLE_BYTES + 1];
        for (bytes, variable) in
            [(&b"$(x)"[..], Some("$(x)")), (b"a\0b", None), (b"\xff", None), (&too_long, None)]
        {
            let firing =
                Firing { payload: Some(Payload::binary(bytes.to_vec())), ..Firing::default() };
            let (workspace, _parent) = filled(&firing);
            let variables: BTreeMap<_, _> = workspace.variables(&firing).collect();
            assert_eq!(variables["BELFRY_PAYLOAD"].as_deref(), variable);
            assert_eq!(fs::read(workspace.stdin()).unwrap(), bytes);
        }
    }

    #[test]
    fn a_child_learns_of_its_parent_and_other_runs_inherit_none() {
        let (output, error) = (Some(Payload::binary(vec![255])), "a\0b".into());
        let parent = Some(Parent { run: "7".into(), job: "dump".into(), output, error });
        let child = Firing {
            parent: parent.map(Box::new),
            shard: Some(Shard { index: 0, count: 4 }),
            ..Firing::default()
        };
        let (workspace, _parent) = filled(&child);
        let variables: BTreeMap<_, _> = workspace.variables(&child).collect();
        let value = |name: &str| variables[&format!("BELFRY_{name}")].as_deref();
        assert_eq!(
            ["PARENT_RUN", "PARENT_JOB", "PARENT_ERROR", "PARENT_OUTPUT"].map(value),
            [Some("7"), Some("dump"), Some("a\u{fffd}b"), None]
        );
        assert_eq!(["SHARD_INDEX", "SHARD_COUNT"].map(value), [Some("0"), Some("4")]);
        assert_eq!(fs::read(value("PARENT_OUTPUT_FILE").unwrap()).unwrap(), [255]);

        for (name, value) in workspace.variables(&Firing::default()) {
            assert!(value.is_none() || !(name.contains("PARENT_") || name.contains("SHARD")));
        }
    }

    #[test]
    fn a_link_in_place_of_the_result_is_not_followed() {
        let (workspace, _parent) = filled(&Firing::default());
        fs::remove_file(workspace.path().join(RESULT)).unwrap();
        std::os::unix::fs::symlink(workspace.stdin(), workspace.path().join(RESULT)).unwrap();
        assert!(workspace.result().is_err());
    }
}
