//! A file for each running command, by which a restarted worker makes sure that it is gone.
//!
//! The supervisor locks the file for as long as it lives and removes it once the command has
//! ended. So a file that is there and unlocked marks a command that may have outlived both.

use std::{
    fs::{self, File, TryLockError},
    io::{self, Write},
    os::unix::fs::MetadataExt,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{
    protocol::{encode, now},
    session::{Identity, POLL_PERIOD, Process, Session},
    timers::KILL_AFTER,
};

/// How long a process may take to go after `SIGKILL`.
const DYING_TIME: Duration = Duration::from_secs(2);

/// A record's first line. The second, once there is a shell, is the shell's [`Identity`].
#[derive(Deserialize, Serialize)]
struct Header {
    origin: Origin,
    supervisor: Identity,
    workspace: PathBuf,
}

/// No command survives a reboot, and a copy of a record speaks of someone else's command.
#[derive(Deserialize, PartialEq, Serialize)]
struct Origin {
    boot: String,
    device: u64,
    inode: u64,
}

impl Origin {
    fn of(file: &File) -> io::Result<Self> {
        let (boot, file) =
            (fs::read_to_string("/proc/sys/kernel/random/boot_id")?, file.metadata()?);
        Ok(Self { boot, device: file.dev(), inode: file.ino() })
    }
}

/// The supervisor's hold on its record. It needs no sync, since a power cut ends the command too.
pub struct Record(File);

impl Record {
    pub fn create(path: &Path, supervisor: Identity, workspace: &Path) -> io::Result<Self> {
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
        file.lock()?;
        let header = Header { origin: Origin::of(&file)?, supervisor, workspace: workspace.into() };
        file.write_all(&encode(&header)?)?;
        Ok(Self(file))
    }

    pub fn add_shell(&mut self, shell: Identity) -> io::Result<()> {
        self.0.write_all(&encode(&shell)?)
    }
}

/// Ends the command of a dead worker's record, which was found at `start_time`. Returns whether
/// the command is known to be gone; if so, the record is too.
pub fn settle(path: &Path, start_time: Duration) -> io::Result<bool> {
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(true),
        other => other?,
    };
    // A live supervisor is already stopping its command. One that takes too long is frozen.
    let unsupervised = lock_by(&file, start_time + KILL_AFTER + DYING_TIME)?;
    if file.metadata()?.nlink() == 0 {
        return Ok(true);
    }
    let text = io::read_to_string(&file).unwrap_or_default();
    let mut lines = text.lines();
    let header = lines.next().and_then(|line| serde_json::from_str::<Header>(line).ok());
    let shell = lines.next().and_then(|line| serde_json::from_str(line).ok());

    // A command starts only after its header is whole.
    let origin = Origin::of(&file)?;
    if let Some(header) = header.as_ref().filter(|header| header.origin.boot != origin.boot) {
        let _ = fs::remove_dir_all(&header.workspace);
    } else if let Some(header) = header.filter(|header| header.origin == origin) {
        let kill_time = start_time + KILL_AFTER;
        let gone = match survivors(&header, shell)? {
            Survivors::None => unsupervised,
            Survivors::Ours => {
                Session(header.supervisor.pid).stop(kill_time, now().max(kill_time) + DYING_TIME)
            }
            Survivors::InDoubt => false,
        };
        if !gone {
            return Ok(false);
        }
        let _ = fs::remove_dir_all(&header.workspace);
    }
    let _ = fs::remove_file(path);
    Ok(true)
}

fn lock_by(file: &File, give_up_time: Duration) -> io::Result<bool> {
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(true),
            Err(TryLockError::WouldBlock) if now() < give_up_time => thread::sleep(POLL_PERIOD),
            Err(TryLockError::WouldBlock) => return Ok(false),
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}

enum Survivors {
    None,
    Ours,
    InDoubt,
}

/// An id is not reused while a session has it, so the session's members are all the command's or
/// all strangers, and one that can be recognised settles it.
fn survivors(header: &Header, shell: Option<Identity>) -> io::Result<Survivors> {
    let leader = Process::find(header.supervisor.pid)?.map(|leader| leader.identity);
    let session = Session(header.supervisor.pid);
    if leader.is_some_and(|leader| leader != header.supervisor) || session.is_empty() {
        return Ok(Survivors::None);
    }
    let workspace = header.workspace.to_string_lossy();
    let is_ours = |member: &Process| Some(member.identity) == shell || member.was_given(&workspace);
    Ok(match session.members()? {
        members if leader.is_some() || members.iter().any(is_ours) => Survivors::Ours,
        _ if session.is_empty() => Survivors::None,
        _ => Survivors::InDoubt,
    })
}

#[cfg(test)]
mod tests {
    use std::process::{Child, Command};

    use super::*;

    /// A session leader, and an unlocked record that names its id.
    struct Scene {
        folder: tempfile::TempDir,
        leader: Child,
    }

    impl Scene {
        fn new(ticks_earlier: u64) -> Self {
            let leader = Command::new("setsid").args(["sleep", "60"]).spawn().unwrap();
            let scene = Self { folder: tempfile::tempdir().unwrap(), leader };
            while scene.session().is_empty() {
                thread::yield_now();
            }
            let mut identity = Process::find(scene.session().0).unwrap().unwrap().identity;
            identity.start_ticks -= ticks_earlier;
            fs::create_dir(scene.path("workspace")).unwrap();
            Record::create(&scene.path("record"), identity, &scene.path("workspace")).unwrap();
            scene
        }

        fn path(&self, name: &str) -> PathBuf {
            self.folder.path().join(name)
        }

        fn session(&self) -> Session {
            Session(self.leader.id() as i32)
        }
    }

    impl Drop for Scene {
        fn drop(&mut self) {
            let _ = self.leader.kill();
            let _ = self.leader.wait();
        }
    }

    #[test]
    fn a_recorded_session_is_ended_even_if_nobody_reaps_it() {
        let scene = Scene::new(0);
        assert!(settle(&scene.path("record"), now()).unwrap());
        assert!(scene.session().is_empty());
        assert!(!scene.path("record").exists() && !scene.path("workspace").exists());
    }

    #[test]
    fn after_a_reboot_the_folder_is_removed_and_nothing_is_signalled() {
        let scene = Scene::new(0);
        let text = fs::read_to_string(scene.path("record")).unwrap();
        fs::write(scene.path("record"), text.replace(r#""boot":""#, r#""boot":"old"#)).unwrap();
        assert!(settle(&scene.path("record"), now()).unwrap());
        assert!(!scene.session().is_empty() && !scene.path("workspace").exists());
    }

    #[test]
    fn a_stranger_that_reused_the_id_is_left_alone() {
        let scene = Scene::new(1);
        assert!(settle(&scene.path("record"), now()).unwrap());
        assert!(!scene.session().is_empty());
    }

    #[test]
    fn a_copied_data_folder_does_not_end_the_originals_commands() {
        let scene = Scene::new(0);
        fs::copy(scene.path("record"), scene.path("copy")).unwrap();
        assert!(settle(&scene.path("copy"), now()).unwrap());
        assert!(!scene.session().is_empty() && scene.path("workspace").exists());
    }
}
