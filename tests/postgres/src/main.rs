//! Runs a command with `BELFRY_TEST_POSTGRES` naming a server that lasts as long as the command.

use std::{
    env,
    process::{Command, ExitCode},
};

use belfry_test_postgres::{Postgres, SHARED_URL};

fn main() -> ExitCode {
    let mut arguments = env::args_os().skip(1);
    let mut command = Command::new(arguments.next().expect("a command to run"));
    let server = Postgres::start();
    let status = command.args(arguments).env(SHARED_URL, server.url()).status().unwrap();
    if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
