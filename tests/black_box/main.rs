//! Black-box tests of the `belfry` binary. The `belfry` package names this file as a test, so Cargo
//! always builds the binary first.
//!
//! The tests mostly wait, so more threads than cores help:
//! `cargo test --test black_box -- --test-threads 8`. They check order and exclusion, and never how
//! soon something happens.

// Commands run only on Linux, and the harness uses its /proc and its many loopback addresses.
#![cfg(target_os = "linux")]

mod harness;

mod calls;
mod cli;
mod commands;
mod crashes;
mod events;
mod examples;
mod grpcurl;
mod leases;
mod overlap;
mod preview;
mod protocol;
mod readme;
mod refusals;
mod serve;
mod stopping;
mod traces;
mod triggers;
