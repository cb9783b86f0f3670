//! `belfry workers`

use anyhow::bail;
use belfry_client::{Client, Error, proto};
use futures_util::TryStreamExt;

use crate::{connection::Connection, exit::BadInput, text};

const HEADER: [&str; 8] =
    ["WORKER", "NAME", "STATE", "LOAD", "LAST CONTACT", "QUEUES", "LABELS", "HANDLERS"];
const HANDLERS_NAMED: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the workers that hold a lease or a held attempt
    List {
        /// Name every handler
        #[arg(long)]
        wide: bool,
    },
    /// Give a worker no more runs. It finishes what it has, and stays connected
    Drain {
        /// Its id, or its name if no other worker has that
        worker: String,
        /// Let it have runs again
        #[arg(long)]
        undo: bool,
    },
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let client = args.connection.open().await?;
    let (workers, named) = match args.action {
        Action::List { wide } => {
            let named = if wide { usize::MAX } else { HANDLERS_NAMED };
            (client.list_workers().try_collect().await?, named)
        }
        Action::Drain { worker, undo } => {
            let id = id_of(&worker, &client).await?;
            (vec![client.drain_worker(id, undo).await?], HANDLERS_NAMED)
        }
    };
    let rows = workers.into_iter().map(|worker| row(worker, named));
    Ok(text::print(&text::table(HEADER, rows))?)
}

async fn id_of(wanted: &str, client: &Client) -> anyhow::Result<String> {
    let workers: Vec<_> = client.list_workers().try_collect().await?;
    let fits = |worker: &&proto::Worker| worker.id == wanted || worker.name == wanted;
    let ids: Vec<_> = workers.iter().filter(fits).map(|worker| worker.id.as_str()).collect();
    match ids[..] {
        _ if ids.contains(&wanted) => Ok(wanted.into()),
        [] => bail!(Error::NotFound(format!("no worker has the id or name {wanted:?}"))),
        [only] => Ok(only.into()),
        _ => bail!(BadInput(format!("several workers are named {wanted:?}: {}", ids.join(", ")))),
    }
}

fn row(worker: proto::Worker, named: usize) -> [String; 8] {
    let state = match (worker.connected, worker.draining) {
        (false, _) => "disconnected",
        (true, true) if worker.running == 0 => "drained",
        (true, true) => "draining",
        (true, false) => "ready",
    };
    let (first, rest) = worker.handlers.split_at(named.min(worker.handlers.len()));
    let mut handlers = first.join(", ");
    handlers.extend((!rest.is_empty()).then(|| format!(" and {} more", rest.len())));
    let all = worker.connected && worker.queues.is_empty();
    let queues = if all { "all".into() } else { worker.queues.join(", ") };
    let mut load = worker.running.to_string();
    load.extend(worker.connected.then(|| format!("/{}", worker.slots)));
    let (contact, labels) =
        (text::time_cell(worker.last_contact_time), text::labels(&worker.labels));
    let row = [worker.id, worker.name, state.into(), load, contact, queues, labels, handlers];
    row.map(text::cell)
}
