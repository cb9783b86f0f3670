//! The logs and progress that are still to be sent, and the results that must follow them.

use std::{
    collections::{HashMap, VecDeque},
    mem,
};

use foldhash::fast::FixedState;

use super::window::Window;
use crate::proto::{AttemptResult, AttemptUpdate, NewLogLine, Progress, log_source::Kind};

/// What the server reckons for a line, beside its text.
const LINE_OVERHEAD: usize = 32;
/// The most log that a worker keeps, over all its attempts.
const MAX_BYTES: usize = 64 << 20;
/// A message takes no more updates once they are this large.
const FULL_BYTES: usize = 64 << 10;

/// What a line counts for, against every limit.
pub(super) fn line_bytes(text: &str) -> usize {
    text.len() + LINE_OVERHEAD
}

/// One attempt's part.
#[derive(Debug, Default)]
struct Unsent {
    lines: VecDeque<NewLogLine>,
    /// How many lines there was no room for, after the last of `lines`.
    dropped: u64,
    progress: Option<Progress>,
}

#[derive(Debug, Default)]
pub(super) struct Backlog {
    unsent: HashMap<String, Unsent, FixedState>,
    /// Running attempts take turns. One that has since been emptied stays until it is reached.
    turns: VecDeque<String>,
    /// Results that wait for their attempts' updates, which go before all others.
    results: VecDeque<AttemptResult>,
    bytes: usize,
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.unsent.is_empty()
    }

    /// Says whether there was room for the line.
    pub fn add_line(&mut self, attempt: &str, source: Kind, text: &str) -> bool {
        let has_room = self.bytes + line_bytes(text) <= MAX_BYTES;
        let unsent = self.entry(attempt);
        if has_room {
            let notice = unsent.own_up();
            unsent.lines.push_back(NewLogLine { text: text.to_owned(), source: source.into() });
            self.bytes += notice + line_bytes(text);
        } else {
            unsent.dropped += 1;
        }
        has_room
    }

    pub fn set_progress(&mut self, attempt: &str, progress: Progress) {
        self.entry(attempt).progress = Some(progress);
    }

    fn entry(&mut self, attempt: &str) -> &mut Unsent {
        self.unsent.entry(attempt.to_owned()).or_insert_with(|| {
            self.turns.push_back(attempt.to_owned());
            Unsent::default()
        })
    }

    /// Keeps the results whose attempts still have updates to send, and returns the others.
    pub fn hold_back(&mut self, mut results: Vec<AttemptResult>) -> Vec<AttemptResult> {
        if !self.is_empty() {
            let is_early = |result: &mut AttemptResult| self.unsent.contains_key(&result.attempt);
            self.results.extend(results.extract_if(.., is_early));
        }
        results
    }

    /// On a new stream every result is offered again.
    pub fn forget_results(&mut self) {
        self.results.clear();
    }

    pub fn has_ready(&self, window: &Window) -> bool {
        (!self.results.is_empty() && window.has_room_for_ended())
            || (!self.is_empty() && window.has_room_for_running())
    }

    /// Takes the updates for one message, and hands `release` each result that may now be sent.
    pub fn take(
        &mut self,
        window: &mut Window,
        mut release: impl FnMut(AttemptResult),
    ) -> Vec<AttemptUpdate> {
        let (mut updates, mut bytes) = (Vec::new(), 0);
        while bytes < FULL_BYTES && self.has_ready(window) {
            let ended = self.results.front().map(|result| result.attempt.clone());
            let is_ended = ended.is_some();
            let Some(attempt) = ended.or_else(|| self.turns.pop_front()) else { break };
            if let Some((update, size)) = self.take_of(&attempt, FULL_BYTES - bytes) {
                updates.push(update);
                bytes += size;
                window.spend(size);
            }
            match (is_ended, self.unsent.contains_key(&attempt)) {
                (true, false) => self.results.pop_front().into_iter().for_each(&mut release),
                (false, true) => self.turns.push_back(attempt),
                _ => {}
            }
        }
        // Without this, turns could gather for as long as ended attempts keep the window full.
        if self.turns.len() > 2 * self.unsent.len() {
            self.turns.retain(|attempt| self.unsent.contains_key(attempt));
        }
        updates
    }

    /// Takes one attempt's updates until they fill `room`, and says how large they are.
    fn take_of(&mut self, attempt: &str, room: usize) -> Option<(AttemptUpdate, usize)> {
        let unsent = self.unsent.get_mut(attempt)?;
        self.bytes += unsent.own_up();
        let (mut lines, mut bytes) = (Vec::new(), 0);
        while let Some(line) = unsent.lines.pop_front_if(|_| bytes < room) {
            bytes += line_bytes(&line.text);
            lines.push(line);
        }
        self.bytes -= bytes;
        let progress = unsent.progress.take();
        bytes += progress.as_ref().map_or(0, |progress| line_bytes(&progress.message));
        if unsent.lines.is_empty() {
            self.unsent.remove(attempt);
        }
        Some((AttemptUpdate { attempt: attempt.to_owned(), lines, progress }, bytes))
    }
}

impl Unsent {
    /// Adds a line about any that were dropped, and says how large it is.
    fn own_up(&mut self) -> usize {
        let count = mem::take(&mut self.dropped);
        if count == 0 {
            return 0;
        }
        let text =
            format!("{count} line(s) dropped: the worker had too much log waiting to be sent");
        let bytes = line_bytes(&text);
        self.lines.push_back(NewLogLine { text, source: Kind::Belfry.into() });
        bytes
    }
}
