//! `kill -9` and power cuts: at random, during start-up and during checkpoints.

use std::time::Instant;

use belfry_test_disks::Disk;

use super::rig::Rig;
use crate::harness::*;

/// Aiming can miss, so a short test may take this many more kills until it has hit everything.
const MAX_EXTRA_KILLS: usize = 200;

#[derive(Debug, Default)]
struct Kills {
    all: usize,
    /// It had begun to open its store, and had not said that it listens.
    during_start_up: usize,
    /// A later start found a checkpoint's slices without its manifest.
    during_checkpoints: usize,
}

impl Kills {
    /// On a disk of the rig's own, each kill is a power cut.
    fn kill(&mut self, rig: &mut Rig) {
        rig.server.process.kill();
        let (output, log) = (rig.server.process.stdout(), rig.server.process.stderr());
        self.all += 1;
        self.during_start_up += usize::from(!output.contains("listening"));
        self.during_checkpoints += log.matches("discarded an unfinished checkpoint").count();
        if rig.disk.is_some() {
            rig.cut_power();
        }
    }
}

async fn kill_again_and_again(mut rig: Rig, count: usize) {
    let (mut kills, mut start_up) = (Kills::default(), millis(20));
    for round in 0.. {
        let has_hit_everything = kills.during_start_up > 0 && kills.during_checkpoints > 0;
        if kills.all >= count && has_hit_everything {
            break;
        }
        assert!(kills.all < count + MAX_EXTRA_KILLS, "{kills:?}");

        rig.await_progress().await;
        if round % 8 == 0 || kills.all >= count {
            rig.await_checkpoint().await;
        } else {
            rig.dawdle(millis(30)).await;
        }
        kills.kill(&mut rig);
        if round % 3 == 0 {
            rig.server.process = Process::start(&mut rig.server.revival());
            rig.await_log("opening the", 0).await;
            rig.dawdle(start_up).await;
            kills.kill(&mut rig);
        }
        let start = Instant::now();
        rig.server.revive().await;
        start_up = start.elapsed();
    }
    until("the log to be trimmed", async || rig.has_trimmed().await).await;
    println!("{kills:?}");
    rig.judge().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_few_kills_break_no_promise() {
    kill_again_and_again(Rig::start().await, 10).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "takes minutes"]
async fn soak_of_1000_kills() {
    kill_again_and_again(Rig::start().await, 1000).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "takes a minute, and needs root, loop devices and mkfs.ext4"]
async fn soak_of_100_power_cuts_as_root() {
    kill_again_and_again(Rig::start_on(|| Some(Disk::ext4(256 << 20))).await, 100).await;
}
