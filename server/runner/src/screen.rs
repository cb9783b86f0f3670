//! Lines for a terminal that may be slow, stuck or gone.

use std::{
    io::{BufWriter, Write},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use jiff::ZonedDateTime;

const QUEUE_LINES: usize = 1024;
/// A terminal that takes no line for this long is stuck, and is not waited for until it moves.
const PATIENCE: Duration = Duration::from_secs(1);

/// Writes lines from a thread of its own, so that a stuck terminal holds up nothing else. Lines
/// that it cannot take are dropped and counted. Control characters are shown as escapes.
#[derive(Clone, Debug)]
pub struct Screen {
    queue: flume::Sender<Item>,
    dropped: Arc<AtomicU64>,
}

enum Item {
    Line(String),
    Flush(flume::Sender<()>),
}

impl Screen {
    /// Starts writing to `terminal`.
    pub fn new(terminal: impl Write + Send + 'static) -> Self {
        let (queue, items) = flume::bounded(QUEUE_LINES);
        let screen = Self { queue, dropped: Arc::default() };
        let dropped = Arc::clone(&screen.dropped);
        thread::spawn(move || write_all(&items, &dropped, BufWriter::new(terminal)));
        screen
    }

    /// Shows a line, waiting for a terminal that is slow but not for one that is stuck.
    pub async fn line(&self, line: String) {
        if self.dropped.load(Relaxed) > 0 {
            return self.line_now(line);
        }
        if tokio::time::timeout(PATIENCE, self.queue.send_async(Item::Line(line))).await.is_err() {
            self.dropped.fetch_add(1, Relaxed);
        }
    }

    /// Shows a line if there is room for it at once.
    pub fn line_now(&self, line: String) {
        if self.queue.try_send(Item::Line(line)).is_err() {
            self.dropped.fetch_add(1, Relaxed);
        }
    }

    /// Shows what has just happened to `job`, with the local time.
    pub async fn news(&self, job: &str, text: &str) {
        self.line(format!("{} {job} {text}", ZonedDateTime::now().strftime("%F %T"))).await;
    }

    /// Blocks until the lines so far are written, or the terminal proves stuck.
    pub fn flush(&self) {
        let (done, written) = flume::bounded(1);
        if self.queue.send_timeout(Item::Flush(done), PATIENCE).is_ok() {
            let _ = written.recv_timeout(PATIENCE);
        }
    }
}

/// Write errors are ignored: jobs go on when nobody is watching.
fn write_all(items: &flume::Receiver<Item>, dropped: &AtomicU64, mut terminal: impl Write) {
    for item in items {
        if let Item::Line(line) = &item {
            let _ = terminal.write_all((harmless(line) + "\n").as_bytes());
        }
        if items.is_empty() || matches!(item, Item::Flush(_)) {
            if let count @ 1.. = dropped.swap(0, Relaxed) {
                let _ =
                    writeln!(terminal, "({count} lines were dropped: nothing was reading them)");
            }
            let _ = terminal.flush();
        }
        if let Item::Flush(done) = item {
            let _ = done.send(());
        }
    }
}

/// `text` on one line, with escapes for whatever could steer a terminal or reorder what it shows.
pub fn harmless(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if (c.is_control() && c != '\t') || reorders {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use super::*;

    #[test]
    fn control_characters_are_shown_as_escapes() {
        assert_eq!(harmless("é\x1b[2J\r\n\u{9b}\u{202e}\t"), "é\\u{1b}[2J\\r\\n\\u{9b}\\u{202e}\t");
    }

    #[tokio::test(start_paused = true)]
    async fn a_stuck_terminal_costs_lines_and_says_how_many() {
        let (reader, writer) = std::io::pipe().unwrap();
        let screen = Screen::new(writer);
        for _ in 0..5000 {
            screen.line("x".repeat(1000)).await;
        }
        drop(screen);
        let (mut shown, mut dropped) = (0, 0);
        for line in BufReader::new(reader).lines().map(Result::unwrap) {
            match line.strip_prefix('(') {
                Some(note) => dropped += note.split(' ').next().unwrap().parse::<u32>().unwrap(),
                None => shown += 1,
            }
        }
        assert!(dropped > 0);
        assert_eq!(shown + dropped, 5000);
    }
}
