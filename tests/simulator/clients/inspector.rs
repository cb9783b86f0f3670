//! Looks at runs, jobs and logs.

use super::{Client, definitions::JOBS};
use crate::{
    api::{self, event::Type},
    swarm::Feature,
};

/// The events after which a run is most worth a look.
const NEWS: [Type; 8] = [
    Type::RunCreated,
    Type::RunStarted,
    Type::RunFailed,
    Type::RunCancelled,
    Type::RunSkipped,
    Type::AttemptFailed,
    Type::AttemptSnoozed,
    Type::AttemptHeld,
];

pub async fn run(client: Client) {
    let world = &*client.world;
    while client.idle(1..600).await {
        let (job, id) = (world.pick(&JOBS).to_owned(), client.recent(&NEWS).map(|event| event.run));
        match (world.number(0..12), id) {
            (0, _) => drop(client.call(api::ExplainJobRequest { name: job }).await),
            (1, _) => drop(client.call(api::ListRunsRequest { job, ..Default::default() }).await),
            (2, _) => {
                let state = api::run::State::Waiting.into();
                client.call(api::ListRunsRequest { state, ..Default::default() }).await;
            }
            (3 | 4, Some(id)) if world.has(Feature::Logs) => read_log(&client, id).await,
            (_, Some(id)) => {
                drop(client.call(api::GetRunRequest { id, ..Default::default() }).await)
            }
            (_, None) => {}
        }
    }
}

async fn read_log(client: &Client, id: String) {
    let log = client.call(api::StreamRunLogRequest { id: id.clone(), ..Default::default() }).await;
    for line in log.ok().into_iter().flatten().flat_map(|batch| &batch.lines) {
        assert_eq!(line.text, format!("{id} says hello"), "a line is in the wrong run's log");
    }
}
