//! The subcommands, a file or a folder each.

pub mod apply;
pub mod audit;
pub mod backup;
pub mod calendar;
pub mod cluster;
pub mod events;
pub mod job;
pub mod namespace;
pub mod preview;
pub mod queue;
pub mod replan;
pub mod restore;
pub mod run;
pub mod serve;
pub mod token;
pub mod up;
pub mod verify;
pub mod why;
pub mod worker;
pub mod workers;
