//! What a server would keep on disk, and the calls that read it.

use std::collections::{BTreeMap, BTreeSet};

use belfry_engine::{BlobId, Ids, Output, Refusal, RunId, RunTarget, ShownRun};
use prost::Message;

use super::{Harness, refused};
use crate::{Error, RunRef, proto};

#[derive(Default)]
pub(super) struct History {
    all: BTreeSet<RunId>,
    finished: BTreeMap<RunId, belfry_engine::record::FinishedRun>,
    chunks: BTreeMap<(BlobId, u32), Vec<u8>>,
    events: Vec<proto::Event>,
}

impl History {
    pub fn store(&mut self, output: &mut Output, ids: &Ids) {
        let chunks = output.chunks.drain(..);
        self.chunks.extend(chunks.map(|chunk| ((chunk.blob, chunk.number), chunk.bytes)));
        for event in &output.events {
            if let Some(shown) = event.to_api(ids, self.events.len() as u64) {
                self.all.extend(ids.parse_run(&shown.run));
                self.events.push(shown);
            }
            if let Some(run) = event.finished_run() {
                self.finished.insert(run.id, run.clone());
            }
        }
    }

    pub fn ids(&self) -> impl Iterator<Item = RunId> {
        self.all.iter().copied()
    }

    pub fn read<M: Message + Default>(&self, chunk: (BlobId, u32)) -> M {
        M::decode(&*self.chunks[&chunk]).expect("the engine wrote it")
    }
}

impl Harness {
    /// Returns a run, without its payload.
    pub fn get_run(&self, run: impl Into<RunRef>) -> Result<proto::Run, Error> {
        Ok(self.show(self.find(run.into())?)?.run)
    }

    /// Every run, without its payload, the earliest created first.
    pub fn runs(&self) -> Vec<proto::Run> {
        self.history.ids().flat_map(|id| self.show(id)).map(|shown| shown.run).collect()
    }

    /// A run's log.
    pub fn run_log(&self, run: impl Into<RunRef>) -> Result<Vec<proto::LogLine>, Error> {
        let blobs = self.show(self.find(run.into())?)?.blobs;
        let chunks = blobs.chunks().filter(|(blob, _)| Some(*blob) != blobs.payload);
        let read = |chunk| self.history.read::<proto::StreamRunLogResponse>(chunk).lines;
        Ok(chunks.flat_map(read).collect())
    }

    /// Every event so far.
    pub fn events(&self) -> &[proto::Event] {
        &self.history.events
    }

    pub(super) fn find(&self, run: RunRef) -> Result<RunId, Error> {
        let target = RunTarget::new(self.engine.ids(), &run.id, &run.unique_key);
        match target.map_err(refused)? {
            RunTarget::Id(id) => Ok(id),
            key => self.engine.find_run(&key).map_err(refused),
        }
    }

    fn show(&self, id: RunId) -> Result<ShownRun, Error> {
        let ids = self.engine.ids();
        let finished = self.history.finished.get(&id);
        let finished = finished.map(|run| ShownRun { run: run.to_api(ids), blobs: run.blobs() });
        let shown = finished.or_else(|| self.engine.get_run(id));
        let mut shown = shown.ok_or_else(|| refused(Refusal::no_run(&ids.run(id))))?;
        shown.run.payload = None;
        Ok(shown)
    }
}
