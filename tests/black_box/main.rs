//! Black-box tests of the `belfry` binary. The `belfry` package names this file as a test, so Cargo
//! always builds the binary first.
//!
//! The tests mostly wait, so more threads than cores help:
//! `cargo test --test black_box -- --test-threads 8`. They check order and exclusion, and never how
//! soon something happens.

// Commands run only on Linux, and the harness uses its /proc and its many loopback addresses.
#![cfg(target_os = "linux")]

mod harness;

mod backfill;
mod backups;
mod bad_input;
mod bench;
mod bulk;
mod calendars;
mod calls;
mod children;
mod cli;
mod clock;
mod cluster;
mod commands;
mod crashes;
mod defaults;
mod dispatch;
mod events;
mod examples;
mod explain;
mod faults;
mod formats;
mod grpcurl;
mod holding;
mod job_files;
mod leases;
mod limits;
mod logs;
mod memory;
mod misfires;
mod namespaces;
mod operating;
mod overlap;
mod overload;
mod pauses;
mod preview;
mod protocol;
mod readme;
mod refusals;
mod retention;
mod retries;
mod roles;
mod serve;
mod shards;
mod stopping;
mod supervision;
mod tls;
mod tokens;
mod traces;
mod triggers;
