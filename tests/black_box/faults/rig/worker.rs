//! The rig's workers: processes on the client crate, which note in a file what their handlers did.

use std::{
    env,
    fs::{self, File},
    io::Write,
    path::Path,
    sync::Arc,
    time::Duration,
};

use belfry_checker::{Execution, History, Report};
use belfry_client::Outcome;
use prost::Message;

use super::{digest, now};
use crate::harness::*;

pub const LEASE: Duration = secs(2);
/// While this file exists, the jobs' attempts go on until they must stop.
pub const HOLD: &str = "hold";
/// A line with the worker's number, for each attempt of the exclusive job that did so.
pub const HOLDERS: &str = "holders";
const NUMBER_VARIABLE: &str = "RIG_WORKER";

/// Written before the result is sent.
#[derive(Message)]
struct Note {
    #[prost(message, required, tag = 1)]
    firing: proto::Firing,
    #[prost(message, required, tag = 2)]
    result: proto::AttemptResult,
    /// When the handler took its steps, in nanoseconds.
    #[prost(uint64, repeated, tag = 3)]
    steps: Vec<u64>,
}

/// Runs the present test again, which [`become_one_if_asked`] turns into a worker.
pub fn spawn(folder: &Folder, number: usize, server: &str) -> Process {
    let mut command = folder.command(env::current_exe().unwrap());
    command.arg(std::thread::current().name().unwrap());
    command.args(["--exact", "--include-ignored", "--nocapture"]);
    Process::start(command.env(NUMBER_VARIABLE, number.to_string()).env("BELFRY_SERVER", server))
}

pub async fn become_one_if_asked() {
    let Ok(number) = env::var(NUMBER_VARIABLE) else { return };
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL)).unwrap();
    let (number, client) = (Arc::<str>::from(number), Client::from_env().unwrap());
    let handler = move |context| handle(context, number.clone());
    let worker = Worker::new(client).slots(50).lease(LEASE);
    worker.handle_raw("job", handler.clone()).handle_raw("task", handler).run().await.unwrap();
    std::process::exit(0);
}

/// Takes each step only while the runtime allows it, as a handler must if a freeze is to do no harm.
async fn handle(context: Context, worker: Arc<str>) -> Outcome {
    let (mut steps, mut is_holder) = (Vec::new(), false);
    let outcome = loop {
        let time = now().as_nanos() as u64;
        if let Some(reason) = context.stop_reason() {
            break Outcome::abandoned(reason);
        }
        steps.push(time);
        if context.job().is_some() && Path::new(HOLD).exists() {
            if context.job() == Some("exclusive") && !std::mem::replace(&mut is_holder, true) {
                append(HOLDERS, format!("{worker}\n").as_bytes());
            }
        } else if steps.len() > 1 || !context.firing().exclusive {
            break finish(&context);
        }
        tokio::time::sleep(millis(2)).await;
    };
    let mut firing = context.firing().clone();
    digest(&mut firing.payload);
    let note = Note { firing, result: outcome.as_result().clone(), steps };
    append(&notes_file(&worker), &note.encode_length_delimited_to_vec());
    outcome
}

fn finish(context: &Context) -> Outcome {
    match context.job() {
        Some(_) => Outcome::success().data_json(&context.fence()),
        None if context.fence().is_multiple_of(50) => Outcome::failure("as one in fifty does"),
        None => Outcome::success(),
    }
}

fn append(file: &str, bytes: &[u8]) {
    File::options().create(true).append(true).open(file).unwrap().write_all(bytes).unwrap();
}

fn notes_file(worker: &str) -> String {
    format!("notes-{worker}")
}

/// The workers must have exited.
pub fn read_notes(folder: &Folder, workers: usize, history: &mut History) {
    for worker in 0..workers {
        let notes = fs::read(folder.path(&notes_file(&worker.to_string()))).unwrap();
        let mut rest = &notes[..];
        while !rest.is_empty() {
            let Note { firing, result, steps } = Note::decode_length_delimited(&mut rest).unwrap();
            let (run, fence) = (firing.run.clone(), firing.fence);
            if let Some((&first, &last)) = steps.first().zip(steps.last()) {
                let (started, stopped) = (Duration::from_nanos(first), Duration::from_nanos(last));
                let succeeded = result.outcome() == proto::attempt_result::Outcome::Succeeded;
                history.executions.push(Execution { run, fence, started, stopped, succeeded });
            }
            history.reports.push(Report { fence, result });
            history.firings.push(firing);
        }
    }
}
