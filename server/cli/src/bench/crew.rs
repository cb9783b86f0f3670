//! The workers, whose handlers do nothing but note that they were called.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    time::{Duration, SystemTime},
};

use belfry_client::{Client, Context, Error, Outcome, Worker};
use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, watch},
    task::JoinSet,
};

use super::conditions::Conditions;

/// It does not end until it is told to stop.
pub const HOLDER: &str = "hold";
/// It yields once, which lets a run that overlaps it show itself.
pub const YIELDER: &str = "yield";
pub const FAILER: &str = "fail";
const LOG_LINE: &str = "2030-01-01T00:00:00Z INFO copied 1,000 rows from orders to the archive";

/// One call of a handler.
pub struct Start {
    /// The [`identity`] of its job's name or, if it has no job, of its run's id.
    pub identity: u64,
    pub scheduled: SystemTime,
    pub started: SystemTime,
}

pub fn identity(name: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(name)
}

#[derive(Default)]
pub struct Notes {
    pub starts: Mutex<Vec<Start>>,
    active: AtomicU32,
    /// The most calls of [`YIELDER`] at one time.
    pub most_active: AtomicU32,
}

impl Notes {
    fn note(&self, context: &Context, log_lines: u32) {
        let (started, scheduled) = (SystemTime::now(), context.scheduled_time());
        let identity = identity(context.job().unwrap_or_else(|| context.run_id()));
        self.starts.lock().push(Start { identity, scheduled, started });
        (0..log_lines).for_each(|_| context.log(LOG_LINE));
    }
}

pub struct Crew {
    pub notes: Arc<Notes>,
    workers: JoinSet<Result<(), Error>>,
    stop: watch::Sender<()>,
}

impl Crew {
    /// Returns once all have joined.
    pub async fn start(client: &Client, conditions: &Conditions) -> anyhow::Result<Self> {
        let (notes, joined) = (Arc::<Notes>::default(), Arc::new(Semaphore::new(0)));
        let (stop, mut workers) = (watch::Sender::new(()), JoinSet::new());
        for _ in 0..conditions.workers {
            let (joined, mut stopped) = (joined.clone(), stop.subscribe());
            let worker =
                worker(client, conditions, &notes).on_joined(move |_| joined.add_permits(1));
            workers.spawn(worker.run_until(async move { stopped.changed().await }));
        }
        tokio::select! {
            _ = joined.acquire_many(conditions.workers) => {}
            Some(ended) = workers.join_next() => ended??,
        }
        Ok(Self { notes, workers, stop })
    }

    pub async fn stop(&mut self) -> anyhow::Result<()> {
        self.stop.send_replace(());
        while let Some(ended) = self.workers.join_next().await {
            ended??;
        }
        Ok(())
    }
}

fn worker(client: &Client, conditions: &Conditions, notes: &Arc<Notes>) -> Worker {
    let (slots, log_lines) = (conditions.slots.div_ceil(conditions.workers), conditions.log_lines);
    let worker = Worker::new(client.clone()).slots(slots).grace(Duration::ZERO);
    let worker = conditions.handlers().fold(worker, |worker, name| {
        let notes = notes.clone();
        worker.handle(name, move |context: Context, _: Option<String>| {
            let notes = notes.clone();
            async move { notes.note(&context, log_lines) }
        })
    });
    let (for_yielder, for_failer) = (notes.clone(), notes.clone());
    let yielder = move |context: Context, _: Option<String>| {
        let notes = for_yielder.clone();
        async move {
            notes.most_active.fetch_max(notes.active.fetch_add(1, SeqCst) + 1, SeqCst);
            notes.note(&context, log_lines);
            tokio::task::yield_now().await;
            notes.active.fetch_sub(1, SeqCst);
        }
    };
    let failer = move |context: Context, _: Option<String>| {
        for_failer.note(&context, log_lines);
        async { Outcome::failure("failed on purpose") }
    };
    let holder = |_: Context, ()| std::future::pending::<()>();
    worker.handle(YIELDER, yielder).handle(FAILER, failer).handle(HOLDER, holder)
}
