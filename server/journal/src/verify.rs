//! Reading all that a load does not: the whole log, the kept runs, and the payloads and logs.

use belfry_engine::{State, record::Blobs};

use crate::{Journal, JournalError};

impl Journal {
    /// Checks that all the history, and all that it or `state` refers to, can be read. Nothing may
    /// write meanwhile.
    pub fn verify(&self, state: &State) -> Result<(), JournalError> {
        state.blobs().try_for_each(|blobs| self.verify_blobs(blobs))?;
        let mut position = self.start();
        while position < self.head() {
            let events = self.read(position)?;
            position += events.len() as u64;
            let mut finished = events.iter().filter_map(|event| event.finished_run());
            finished.try_for_each(|run| self.verify_blobs(run.blobs()))?;
        }
        let kept: Vec<_> = self.kept.read().entries.keys().copied().collect();
        for id in kept {
            let missing = || JournalError::damaged("a finished run's record is missing");
            self.verify_blobs(self.kept_run(id)?.ok_or_else(missing)?.blobs())?;
        }
        Ok(())
    }

    fn verify_blobs(&self, blobs: Blobs) -> Result<(), JournalError> {
        let payload = blobs.payload.map(|blob| self.payload(blob).map(drop));
        let log = blobs.log.map(|log| self.log_lines(log, 0).map(drop));
        payload.into_iter().chain(log).collect::<Result<(), _>>().map_err(|error| match error {
            JournalError::Trimmed => JournalError::damaged("a run's payload or log is missing"),
            other => other,
        })
    }
}
