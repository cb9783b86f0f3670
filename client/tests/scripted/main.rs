//! The client and the worker runtime, against a server on loopback that each test plays by hand.

mod calls;
mod events;
mod handlers;
mod harness;
mod merging;
mod runs;
mod server;
mod stopping;
mod trace;
mod worker;
