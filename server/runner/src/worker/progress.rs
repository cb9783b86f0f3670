//! Passes on the lines that a command writes to `BELFRY_PROGRESS`.

use std::{sync::Arc, time::Duration};

use belfry_client::Context;
use tokio::{task::spawn_blocking, time::timeout};

use super::workspace::Workspace;

const POLL_PERIOD: Duration = Duration::from_millis(500);

/// Reports each new last line while `command` runs, and once more at its end.
pub async fn follow<T>(
    command: impl Future<Output = T>,
    workspace: &Arc<Workspace>,
    context: &Context,
) -> T {
    let (finish, finished) = flume::bounded::<()>(0);
    let command = async {
        let _finish = finish;
        command.await
    };
    let watch = async {
        let (mut reported, mut percent) = (String::new(), 0.0);
        loop {
            let is_last = timeout(POLL_PERIOD, finished.recv_async()).await.is_ok();
            let workspace = Arc::clone(workspace);
            if let Ok(Ok(text)) = spawn_blocking(move || workspace.progress()).await
                && let Some(line) = last_line(&text).filter(|line| *line != reported)
            {
                let (given, message) = parse(line);
                percent = given.unwrap_or(percent);
                context.progress(percent, message);
                reported = line.into();
            }
            if is_last {
                return;
            }
        }
    };
    tokio::join!(command, watch).0
}

fn last_line(text: &str) -> Option<&str> {
    text.lines().map(str::trim).rfind(|line| !line.is_empty())
}

/// A percentage, as `40`, `40%` or `2/5`, and a message. Either may be left out.
fn parse(line: &str) -> (Option<f64>, &str) {
    let (first, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let number = |text: &str| text.parse::<f64>().ok();
    let percent = match first.split_once('/') {
        Some((done, all)) => number(done).zip(number(all)).map(|(done, all)| 100.0 * done / all),
        None => number(first.trim_end_matches('%')),
    };
    match percent.filter(|percent| (0.0..=100.0).contains(percent)) {
        Some(percent) => (Some(percent), rest.trim_start()),
        None => (None, line),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_line_gives_a_percentage_a_message_or_both() {
        for (text, expected) in [
            ("40", (Some(40.0), "")),
            ("10 old\n40%  copying files\r\n\n", (Some(40.0), "copying files")),
            ("2/5 tables", (Some(40.0), "tables")),
            ("copying", (None, "copying")),
            ("250 rows", (None, "250 rows")),
            ("0/0", (None, "0/0")),
        ] {
            assert_eq!(parse(last_line(text).unwrap()), expected);
        }
    }
}
