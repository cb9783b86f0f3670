//! Small real file systems for tests to fill, or cut the power of. They need Linux and root.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
    process::Command,
};

use tempfile::TempDir;

/// A file system that is mounted in a temporary folder until this is dropped.
pub struct Disk(TempDir);

impl Disk {
    /// An empty ext4 image on a loop device.
    pub fn ext4(bytes: u64) -> Self {
        let disk = Self::unmounted();
        File::create(disk.image()).unwrap().set_len(bytes).unwrap();
        // Nothing may write to the image in the background.
        let options = ["-q", "-b", "4096", "-E", "lazy_itable_init=0,lazy_journal_init=0"];
        run(Command::new("mkfs.ext4").args(options).arg(disk.image()));
        disk.mount_image()
    }

    /// An empty file system in memory.
    pub fn tmpfs(bytes: u64) -> Self {
        let (disk, size) = (Self::unmounted(), format!("size={bytes}"));
        run(Command::new("mount").args(["-t", "tmpfs", "-o", &size, "tmpfs"]).arg(disk.root()));
        disk
    }

    /// A place on it for a data folder.
    pub fn data(&self) -> PathBuf {
        self.root().join("data")
    }

    /// What an ext4 disk would hold after a power cut now: a copy of its image, which has only what
    /// has reached the device. Whatever writes to it must have been killed.
    pub fn after_power_cut(&self) -> Self {
        let copy = Self::unmounted();
        run(Command::new("cp").arg("--sparse=always").arg(self.image()).arg(copy.image()));
        copy.mount_image()
    }

    /// Takes every byte that is left, as another program might.
    pub fn fill(&self) {
        let mut file = File::options().create(true).append(true).open(self.filler()).unwrap();
        for size in [1 << 20, 4096, 1] {
            let error = loop {
                if let Err(error) = file.write_all(&vec![0; size]) {
                    break error;
                }
            };
            assert_eq!(error.kind(), io::ErrorKind::StorageFull, "{error}");
            // ext4 then gives back what it had set aside in case of need.
            file.sync_all().unwrap();
        }
    }

    /// Gives back what [`fill`](Self::fill) took.
    pub fn unfill(&self) {
        fs::remove_file(self.filler()).unwrap();
    }

    fn unmounted() -> Self {
        let disk = Self(tempfile::tempdir().unwrap());
        fs::create_dir(disk.root()).unwrap();
        disk
    }

    fn mount_image(self) -> Self {
        // A long journal interval, so that only syncs bring anything to the image.
        let options = ["-o", "loop,commit=300"];
        run(Command::new("mount").args(options).arg(self.image()).arg(self.root()));
        self
    }

    fn image(&self) -> PathBuf {
        self.0.path().join("image")
    }

    fn root(&self) -> PathBuf {
        self.0.path().join("root")
    }

    fn filler(&self) -> PathBuf {
        self.root().join("filler")
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(self.root()).status();
    }
}

fn run(command: &mut Command) {
    let status = command.status().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(status.success(), "{command:?}: {status}");
}
