//! `belfry queue`

use belfry_client::{Client, Target, proto};
use belfry_runner::spelling;
use futures_util::{TryStreamExt, future::ready};

use crate::{connection::Connection, text, values};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the queues that have limits, a pause or unfinished runs
    List,
    /// Replace all of a queue's limits. With no option, remove them
    Set {
        #[arg(value_parser = values::name)]
        name: String,
        /// The most attempts at once, over all workers
        #[arg(long, value_name = "N")]
        concurrency: Option<u32>,
        /// How fast attempts may start, such as 10/s, 100/min or 5/10s
        #[arg(long, value_parser = spelling::rate)]
        rate: Option<proto::RateLimit>,
    },
    /// Start nothing on a queue. Its runs gather
    Pause {
        #[arg(value_parser = values::name)]
        name: String,
        /// Why, for whoever finds it paused
        #[arg(long)]
        note: Option<String>,
    },
    /// Let a queue's runs start again
    Resume {
        #[arg(value_parser = values::name)]
        name: String,
    },
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let client = args.connection.open().await?;
    let report = match args.action {
        Action::List => list(&client).await?,
        Action::Set { name, concurrency, rate } => {
            let queue = proto::Queue { name, concurrency, rate };
            let now = if client.set_queue(queue.clone()).await? { "now" } else { "already" };
            format!("The queue {} {now} has {}", queue.name, limits(&queue))
        }
        Action::Pause { name, note } => {
            client.pause(Target::queue(&name).note(note.unwrap_or_default())).await?;
            format!("Paused the queue {name}")
        }
        Action::Resume { name } => {
            // Any name is a queue, so the server cannot tell of a misspelt one.
            let is_paused = |listed: proto::ListedQueue| {
                ready(
                    listed.queue.is_some_and(|queue| queue.name == name)
                        && listed.status.is_some_and(|status| status.paused),
                )
            };
            let was_paused = client.list_queues().try_any(is_paused).await?;
            client.resume(Target::queue(&name)).await?;
            match was_paused {
                true => format!("Resumed the queue {name}"),
                false => format!("The queue {name} was not paused"),
            }
        }
    };
    Ok(text::print(&report)?)
}

async fn list(client: &Client) -> anyhow::Result<String> {
    let rows = client.list_queues().map_ok(|listed| {
        let (queue, status) = (listed.queue.unwrap_or_default(), listed.status.unwrap_or_default());
        let state = if status.paused { text::paused(&status.pause_note) } else { "open".into() };
        let limits = limits(&queue);
        [queue.name, limits, status.running.to_string(), status.unfinished.to_string(), state]
    });
    let header = ["QUEUE", "LIMITS", "RUNNING", "UNFINISHED", "STATE"];
    let table = text::table(header, rows.try_collect::<Vec<_>>().await?);
    let pause = client.namespace_pause().await?;
    let pause = pause.map(|note| format!("The whole namespace is {}", text::paused(&note)));
    Ok(text::sections([table, text::given(pause)]))
}

pub fn limits(queue: &proto::Queue) -> String {
    let at_once = queue.concurrency.map(|most| format!("{most} at once"));
    let rate = queue.rate.map(|rate| {
        format!("{} in {}", text::count(rate.starts.into(), "start"), text::duration(rate.per))
    });
    let limits = at_once.into_iter().chain(rate).reduce(|first, second| first + ", " + &second);
    limits.unwrap_or_else(|| "no limits".into())
}
