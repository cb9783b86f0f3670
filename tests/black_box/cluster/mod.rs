//! Several nodes on one real PostgreSQL server. `faults::cluster` has them under load.

mod backups;
mod database;
mod forwarding;
mod losses;
mod manual;
mod owners;
mod scenarios;
