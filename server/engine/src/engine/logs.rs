//! Attempts' logs and progress.

use belfry_proto::limits;
use prost::Message;

use super::{Engine, results::Claim};
use crate::{
    Chunk, Shared, WorkerId,
    api::{self, event::Type, log_source},
    event::{Change, LogGrew},
    ids::Part,
    record::Log,
    request::Update,
    time::api_time,
};

/// What a line takes beside its text, so that empty lines fill a log too.
const LINE_OVERHEAD_BYTES: usize = 32;

impl Engine {
    pub(super) fn take_update(&mut self, worker: WorkerId, update: Update) {
        let Claim::Holds(part) = self.claim(worker, &update.attempt) else { return };
        self.for_run(part.run, |engine| engine.follow_update(part, update));
    }

    fn follow_update(&mut self, part: Part, update: Update) {
        self.append_to_log(part, update.lines);
        if update.progress.is_some()
            && update.progress.as_ref() != self.state.attempt(part).1.attempt.progress.as_deref()
        {
            let progress = update.progress.map(Shared::new);
            self.change_attempt(part, Type::AttemptProgressed, |changed| {
                changed.of.attempt.progress = progress
            });
        }
    }

    fn append_to_log(&mut self, part: Part, new_lines: Vec<api::NewLogLine>) {
        let (run, running) = self.state.attempt(part);
        let mut log =
            run.blobs().log.unwrap_or(Log { blob: self.state.counters.blob + 1, ..Log::default() });
        if log.is_full || new_lines.is_empty() {
            return;
        }
        let line = |api::NewLogLine { text, source }| api::LogLine {
            time: Some(api_time(self.now.wall)),
            attempt_number: running.attempt.number,
            shard: part.shard,
            source,
            text,
        };
        let mut lines = Vec::new();
        for new in new_lines {
            let bytes = log.bytes as usize + new.text.len() + LINE_OVERHEAD_BYTES;
            if bytes > limits::MAX_LOG_BYTES {
                let text = "the log is full, and later lines are dropped".to_owned();
                lines.push(line(api::NewLogLine { text, source: log_source::Kind::Belfry.into() }));
                log.is_full = true;
                break;
            }
            log.bytes = bytes as u32;
            lines.push(line(new));
        }
        let bytes = api::StreamRunLogResponse { lines, cursor: String::new() }.encode_to_vec();
        self.output.chunks.push(Chunk { blob: log.blob, number: log.chunks, bytes });
        log.chunks += 1;
        self.emit(Change::LogGrew(LogGrew { run: part.run, log }));
    }
}
