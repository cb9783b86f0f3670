//! The real server and worker protocol under seeded faults, in simulated time. See docs/testing.md.

mod clients;
mod coverage;
mod printer;
mod races;
mod server;
mod simulation;
mod swarm;
mod workers;
mod world;

use std::{collections::BTreeSet, env, ops::Range, thread};

use belfry_proto::v1 as api;
use simulation::{Outcome, simulate};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// What CI runs.
const FIXED_SEEDS: Range<u64> = 0..400;
/// A sweep stops after this many failures, which are likely to have one cause.
const MAX_FAILURES: usize = 10;

#[test]
fn fixed_seeds_keep_every_promise_and_meet_every_fault_and_feature() {
    let mut met = BTreeSet::new();
    sweep(FIXED_SEEDS, |outcome| met.extend(coverage::met_in(outcome)));
    let missed: Vec<_> = coverage::expected().filter(|wanted| !met.contains(wanted)).collect();
    assert!(missed.is_empty(), "no seed met these: {missed:?}");
}

#[test]
fn a_seed_repeats_exactly() {
    for seed in FIXED_SEEDS.take(30) {
        // Another thread has other hash seeds and other addresses.
        let again = thread::spawn(move || simulate(seed, false)).join().unwrap();
        assert!(simulate(seed, false) == again, "seed {seed} went two ways");
    }
}

/// `BELFRY_SEEDS` may give another range, such as `0..100000`. One seed alone prints its trace.
#[test]
#[ignore = "takes minutes"]
fn soak() {
    let seeds = env::var("BELFRY_SEEDS").unwrap_or("0..20000".into());
    let number = |text: &str| text.parse().expect("BELFRY_SEEDS is a seed, or FIRST..END");
    let Some((first, end)) = seeds.split_once("..") else {
        let failures = simulate(number(&seeds), true).failures;
        return assert!(failures.is_empty(), "{}", failures.join("\n"));
    };
    let (mut faults, mut events, mut executions) = (0, 0, 0);
    sweep(number(first)..number(end), |outcome| {
        faults += outcome.faults.values().sum::<usize>();
        events += outcome.history.events.len();
        executions += outcome.history.executions.len();
    });
    println!("seeds {seeds} passed: {faults} faults, {events} events, {executions} handlers run");
}

fn sweep(seeds: Range<u64>, mut inspect: impl FnMut(&Outcome)) {
    let failures = seeds.filter_map(|seed| {
        let outcome = simulate(seed, false);
        inspect(&outcome);
        let failure = outcome.failures.first()?;
        Some(format!(
            "seed {seed}: {failure}\n    BELFRY_SEEDS={seed} cargo test --workspace --test simulator \
             soak -- --ignored --nocapture"
        ))
    });
    let failures: Vec<_> = failures.take(MAX_FAILURES).collect();
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}
