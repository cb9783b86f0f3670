//! The subcommands, a file each.

pub mod apply;
pub mod job;
pub mod run;
pub mod serve;
pub mod up;
pub mod worker;
