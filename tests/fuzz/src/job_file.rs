//! Job files, and through them the spellings of durations, times, rates and days.

use std::{fs, sync::LazyLock};

use belfry_runner::JobFile;
use tempfile::NamedTempFile;

static FILE: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());

/// Each is short, so that most changes land in a value.
pub fn seeds() -> Vec<Vec<u8>> {
    let triggers = [
        "cron: '0 0 9 ? * MON', dialect: quartz, time_zone: Asia/Shanghai",
        "every: 1h 30m, jitter: PT90S, count: 3, misfire: skip",
        "fixed_delay: 1.5 hours, start_delay: '01:30:00', payload_base64: AAEC",
        "at: '2127-03-01 04:00:00 -05:00', start_paused: yes",
        "calendar_interval: 2 months, start: '2127-03-01T10:00[Europe/Paris]'",
        "daily_window: {every: 5m, from: '9:00', to: '17:30', days: mon-fri}",
    ];
    let jobs = [
        "retry: {max_attempts: 3, initial_delay: 2s, multiplier: 1.5}, timeout: 1d",
        "shards: broadcast, concurrency: {key: k, limit: 2}, worker_labels: {a: b}",
        "group: g/h, on_success: [/x, y], env: {A: &a b, B: *a}, dir: /tmp, shell: bash -e",
    ];
    let others = [
        "queues: [{name: q, concurrency: 2, rate: 100 per minute}]",
        "calendars: [{name: c, holidays: [2127-12-25], annual: 12-25, weekly: 'sat, sun'}]",
        "calendars:\n  - name: c\n    monthly: 1-5\n    daily: 22:00-06:00\n    cron: '* 1 * * *'",
    ];
    let keys = triggers.map(|keys| format!("triggers: [{{{keys}}}]")).into_iter();
    let jobs = keys.chain(jobs.map(String::from));
    let jobs = jobs.map(|keys| format!("jobs: [{{name: j, command: c, {keys}}}]"));
    let files = jobs.chain(others.map(String::from));
    files.map(|file| format!("time_zone: UTC\n{file}").into()).collect()
}

pub fn run(input: &[u8]) -> bool {
    fs::write(FILE.path(), input).unwrap();
    JobFile::load(FILE.path()).inspect_err(|error| assert!(!error.to_string().is_empty())).is_ok()
}
