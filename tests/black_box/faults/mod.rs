//! The real binary under faults. Most of these tests put it under one load, the [`rig`], and have
//! the checker judge all that its clients and workers saw.
//!
//! Ignored tests with `soak` in their names are long, and those with `as_root` mount file systems.
//! `tests/run --full` runs both. They print their counts with `--nocapture`.

mod cluster;
mod damage;
mod freezes;
mod full_disk;
mod kills;
mod rig;
mod sigterm;

use crate::harness::Payload;

/// A payload that does not compress.
fn noise(random: &mut fastrand::Rng, bytes: usize) -> Payload {
    let mut noise = vec![0; bytes];
    random.fill(&mut noise);
    Payload::binary(noise)
}
