//! Shows and logs what a command prints, and remembers the end of it.

use std::collections::VecDeque;

use belfry_client::limits::COMMAND_ERROR_BYTES;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

use crate::Screen;

/// A longer line is shown in pieces.
const MAX_LINE_BYTES: u64 = 4096;

/// Gives each line to `log` and shows it under the job's name until the output ends, and returns its tail.
pub async fn show(
    output: impl AsyncRead + Unpin,
    job: &str,
    screen: &Screen,
    mut log: impl FnMut(&str),
) -> String {
    let mut output = BufReader::new(output);
    let mut tail = VecDeque::new();
    let mut line = Vec::new();
    while let Ok(count) = (&mut output).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).await
        && !line.is_empty()
    {
        let split_character = line.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let carried = line.split_off(line.len() - if count > 0 { split_character } else { 0 });
        let text = String::from_utf8_lossy(&line);
        let content = text.trim_end_matches(['\r', '\n']);
        log(content);
        screen.news(job, &format!("| {content}")).await;
        tail.extend(text.bytes());
        tail.drain(..tail.len().saturating_sub(COMMAND_ERROR_BYTES));
        line = carried;
    }
    String::from_utf8_lossy(tail.make_contiguous()).trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_the_end_of_long_output_is_kept_with_its_characters_whole() {
        let output = format!("{}\nthe end\n", "語".repeat(4200));
        let (screen, mut logged) = (Screen::new(std::io::sink()), String::new());
        let tail = show(output.as_bytes(), "job", &screen, |line| logged += line).await;
        assert_eq!(logged, output.replace('\n', ""));
        assert!(tail.ends_with(&format!("{}\nthe end", "語".repeat(600))));
        assert!(tail.len() < COMMAND_ERROR_BYTES + 8);
    }
}
