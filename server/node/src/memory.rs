//! The memory budget: its default, and how namespaces share it.

use std::{
    fs,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use belfry_proto::limits::DEFAULT_MEMORY_BUDGET_BYTES;

const MIB: u64 = 1 << 20;

/// The live state of all namespaces together.
#[derive(Default)]
pub(crate) struct MemoryInUse {
    bytes: AtomicU64,
    namespaces: AtomicU64,
}

/// One namespace's part of that, until it is dropped.
pub(crate) struct Share {
    all: Arc<MemoryInUse>,
    bytes: u64,
}

impl Share {
    pub fn new(all: Arc<MemoryInUse>) -> Self {
        all.namespaces.fetch_add(1, Relaxed);
        Self { all, bytes: 0 }
    }

    /// Notes what the namespace takes, and returns what it may take: what the others leave. However
    /// full they are it keeps a little, and those add up to a quarter of the budget.
    pub fn update(&mut self, bytes: u64, budget: u64) -> u64 {
        let old = std::mem::replace(&mut self.bytes, bytes);
        let others = self.all.bytes.fetch_add(bytes.wrapping_sub(old), Relaxed) - old;
        budget.saturating_sub(others).max(budget / 4 / self.all.namespaces.load(Relaxed))
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.all.bytes.fetch_sub(self.bytes, Relaxed);
        self.all.namespaces.fetch_sub(1, Relaxed);
    }
}

/// The rest is for calls in flight, checkpoints and the store.
pub(crate) fn default_budget() -> u64 {
    let share = available(Path::new("/")).map_or(u64::MAX, |bytes| bytes / 3);
    (share / MIB * MIB).min(DEFAULT_MEMORY_BUDGET_BYTES)
}

/// The least of the machine's memory and the limits of this process's control groups, on Linux.
fn available(root: &Path) -> Option<u64> {
    let read = |path: &Path| fs::read_to_string(root.join(path)).unwrap_or_default();
    let machine = read(Path::new("proc/meminfo")).lines().find_map(|line| {
        let kib = line.strip_prefix("MemTotal:")?.strip_suffix("kB")?;
        kib.trim().parse::<u64>().ok()?.checked_mul(1024)
    });

    let groups = read(Path::new("proc/self/cgroup"));
    let hierarchies = groups.lines().filter_map(|line| {
        let (folder, file) = match line.split(':').nth(1)? {
            "" => ("sys/fs/cgroup", "memory.max"),
            "memory" => ("sys/fs/cgroup/memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        // A container may see its own group as the top one, whatever that is called.
        let groups = Path::new(line.split_once(":/")?.1).ancestors();
        Some(groups.map(move |group| Path::new(folder).join(group).join(file)))
    });
    hierarchies.flatten().filter_map(|file| read(&file).trim().parse().ok()).chain(machine).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        available(root.path())
    }

    #[test]
    fn a_namespace_has_what_the_others_leave_and_never_nothing() {
        let all = Arc::<MemoryInUse>::default();
        let (mut busy, mut quiet) = (Share::new(all.clone()), Share::new(all));
        assert_eq!((busy.update(500, 800), quiet.update(10, 800)), (800, 300));
        assert_eq!((busy.update(900, 800), quiet.update(0, 800)), (790, 100));
        drop(busy);
        assert_eq!(quiet.update(0, 800), 800);
    }

    #[test]
    fn the_tightest_limit_counts() {
        let machine = ("proc/meminfo", "MemTotal:       8 kB\nMemFree: 1 kB\n");
        assert_eq!(with(&[]), None);
        assert_eq!(with(&[machine]), Some(8192));

        let nested = ("proc/self/cgroup", "0::/slice/service\n");
        let unlimited = ("sys/fs/cgroup/slice/service/memory.max", "max\n");
        assert_eq!(with(&[machine, nested, unlimited]), Some(8192));
        let parent = ("sys/fs/cgroup/slice/memory.max", "4096\n");
        assert_eq!(with(&[machine, nested, unlimited, parent]), Some(4096));

        let container = ("proc/self/cgroup", "5:cpu:/other\n4:memory:/docker/1f\n");
        let limit = ("sys/fs/cgroup/memory/memory.limit_in_bytes", "2048\n");
        assert_eq!(with(&[machine, container, limit]), Some(2048));
    }
}
