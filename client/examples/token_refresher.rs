//! Keeps an access token fresh. It runs at start, stores the token as its job's data for others to
//! read, picks its next delay from the token's expiry, and tries again in 60 s after a failure.
//!
//!     cargo run -p belfry-client --example token_refresher -- [LIFETIME_SECONDS [FAILING_CALL]]
//!     cargo run -p belfry-client --example token_refresher -- read
//!
//! Tokens last 7,200 s by default. `FAILING_CALL` makes that call to the token service fail, from 1.

use std::{
    env,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use anyhow::{Context as _, ensure};
use belfry_client::{Client, Context, Job, Outcome, Trigger, Worker, from_json};
use serde::{Deserialize, Serialize};

const JOB: &str = "token";
const RETRY_DELAY: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
struct Token {
    access_token: String,
    expires_in: u64,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let client = Client::from_env()?;
    if env::args().nth(1).as_deref() == Some("read") {
        return read(&client).await;
    }
    let service = Arc::new(TokenService::from_arguments()?);
    // A fixed delay fires as soon as it is created. After a restart of this program it keeps its
    // place, since the stored token is still good.
    let job = Job::new(JOB, "refresh-token").trigger(Trigger::fixed_delay(RETRY_DELAY));
    client.schedule(job).await?;
    let handler = move |context, (): ()| refresh(context, service.clone());
    Ok(Worker::new(client).handle("refresh-token", handler).run().await?)
}

async fn refresh(context: Context, service: Arc<TokenService>) -> Outcome {
    let run = context.run_id();
    println!("start {run}");
    match service.fetch().await {
        Ok(token) => {
            let delay = Duration::from_secs(token.expires_in) / 10 * 9;
            println!("end {run} refreshed, next in {delay:?}");
            Outcome::success().data_json(&token).next_delay(delay)
        }
        Err(error) => {
            println!("end {run} failed, next in {RETRY_DELAY:?}");
            Outcome::failure(error).next_delay(RETRY_DELAY)
        }
    }
}

/// What any other program does to get the current token.
async fn read(client: &Client) -> anyhow::Result<()> {
    let data = client.get_job(JOB).await?.status.and_then(|status| status.data);
    let token: Option<Token> = from_json(data.as_ref())?;
    println!("{}", token.context("there is no token yet")?.access_token);
    Ok(())
}

/// Stands in for an OAuth server.
struct TokenService {
    lifetime_seconds: u64,
    failing_call: Option<u64>,
    calls: AtomicU64,
}

impl TokenService {
    fn from_arguments() -> anyhow::Result<Self> {
        let number = |position| {
            let text = env::args().nth(position)?;
            Some(text.parse().with_context(|| format!("expected a whole number, got {text:?}")))
        };
        let lifetime_seconds = number(1).transpose()?.unwrap_or(7200);
        Ok(Self {
            lifetime_seconds,
            failing_call: number(2).transpose()?,
            calls: AtomicU64::new(0),
        })
    }

    async fn fetch(&self) -> anyhow::Result<Token> {
        let call = self.calls.fetch_add(1, Ordering::Relaxed) + 1;
        ensure!(self.failing_call != Some(call), "the token service is down");
        Ok(Token { access_token: format!("token-{call}"), expires_in: self.lifetime_seconds })
    }
}
