//! Makes what `Debug` writes of the API's messages short enough to read.

use belfry_checker::Time;

use crate::server::EARLIEST_START;

const EMPTY_VALUES: [&str; 7] = ["None", "\"\"", "[]", "{}", "0", "false", "Unspecified"];

/// `at` is true time. A time on the server's clock is shown as `T+12.5s`.
pub fn print(at: Time, text: &str) {
    let text = shorten_times(text, "Timestamp", "T+", EARLIEST_START as f64 / 1e6);
    let mut text = shorten_times(&text, "Duration", "", 0.0).replace("..........", "");
    for value in EMPTY_VALUES {
        text = remove_fields(&text, value);
    }
    println!("{:7.3} {:.1500}", at.as_secs_f64(), text.replace("r#", "").replace("Some(", "("));
}

fn shorten_times(text: &str, kind: &str, prefix: &str, origin: f64) -> String {
    let opening = format!("{kind} {{ seconds: ");
    let mut parts = text.split(&opening);
    let mut short = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (fields, rest) = part.split_once(" }").unwrap();
        let (seconds, nanos) = fields.split_once(", nanos: ").unwrap();
        let [seconds, nanos] = [seconds, nanos].map(|number| number.parse::<f64>().unwrap());
        short += &format!("{prefix}{:.3}s{rest}", seconds - origin + nanos / 1e9);
    }
    short
}

fn remove_fields(text: &str, value: &str) -> String {
    let mut text = text.to_owned();
    for (ending, kept) in [(", ", ""), (" }", "}")] {
        let field = format!(": {value}{ending}");
        while let Some(at) = text.find(&field) {
            let name = text[..at].rfind(' ').map_or(0, |space| space + 1);
            text.replace_range(name..at + field.len(), kept);
        }
    }
    text.replace(", }", " }")
}
