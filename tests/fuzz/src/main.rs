//! Fuzz targets for the parsers that are Belfry's own. `tests/fuzz/run` runs them under libFuzzer.
//!
//! A target is a module with `seeds`, which makes some valid inputs, and `run`, which must neither
//! panic nor hang on any. To add one, write such a module and list it in [`TARGETS`].

#![cfg_attr(fuzzing, no_main)]

mod backup;
mod cron;
mod events;
mod ids;
#[cfg(feature = "job-files")]
mod job_file;
mod journal;
mod sample;
mod wire;

use std::{env, fs, sync::LazyLock};

macro_rules! target {
    ($module:ident) => {
        Target { name: stringify!($module), seeds: $module::seeds, run: $module::run }
    };
}

const TARGETS: &[Target] = &[
    target!(cron),
    target!(ids),
    target!(events),
    target!(journal),
    target!(backup),
    #[cfg(feature = "job-files")]
    target!(job_file),
];

struct Target {
    name: &'static str,
    seeds: fn() -> Vec<Vec<u8>>,
    /// Says whether the input was accepted.
    run: fn(&[u8]) -> bool,
}

static CHOSEN: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("BELFRY_FUZZ").unwrap_or_default();
    let target = TARGETS.iter().find(|target| target.name == name);
    let target = target.expect("BELFRY_FUZZ names a target");
    if let Ok(corpus) = env::var("BELFRY_FUZZ_CORPUS") {
        for (number, seed) in (target.seeds)().iter().enumerate() {
            fs::write(format!("{corpus}/seed-{number}"), seed).expect("the corpus is a folder");
        }
    }
    target
});

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(init: LazyLock::force(&CHOSEN), |input: &[u8]| {
    (CHOSEN.run)(input);
});

/// Runs the chosen target on each file that is named.
#[cfg(not(fuzzing))]
fn main() -> std::io::Result<()> {
    for path in env::args().skip(1) {
        let is_accepted = (CHOSEN.run)(&fs::read(&path)?);
        println!("{path}: {}", if is_accepted { "accepted" } else { "refused" });
    }
    Ok(())
}

/// A seed that is refused would leave the fuzzer outside the parser's door.
#[test]
fn every_target_accepts_its_seeds_and_survives_their_damage() {
    for Target { name, seeds, run } in TARGETS {
        let seeds = seeds();
        assert!(!seeds.is_empty(), "{name}");
        for (number, seed) in seeds.iter().enumerate() {
            assert!(run(seed), "{name} refused its seed {number}");
            for place in (0..seed.len()).step_by(seed.len() / 20 + 1) {
                let mut damaged = seed.clone();
                damaged[place] ^= 1 << (place % 8);
                run(&damaged);
                run(&seed[..place]);
            }
        }
    }
}
