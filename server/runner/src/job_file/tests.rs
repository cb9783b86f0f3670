use belfry_client::{Job, OnLost, Overlap, Payload, Routing, proto::trigger::Schedule};

use super::*;

const FILE: &str = r#"time_zone: Asia/Shanghai
group: shop
env: {A: 1.10, B: file}
jobs:
  - name: backup
    command: dump > out
    env: {B: 007, C: yes}
    dir: work
    shell: bash -e
    overlap: allow
    on_lost: fail
    timeout: 1h
    max_waiting: 3
    queue: slow
    payload: 0x10
    description: Weekly
    triggers:
      - cron: "0 59 2 ? * FRI"
        name: weekly
        dialect: quartz
        misfire: fire_once
        start_paused: true
        start: 2027-03-01 08:00
        end: 2028-01-01T00:00:00Z
  - name: mail
    group: ""
    handler: send
    payload_base64: /wA=
"#;

fn read_in(zone: &str, bytes: &[u8]) -> Result<Contents, Problem> {
    let (local_zone, now) = (TimeZone::get(zone).unwrap(), "2027-01-01T00:00Z".parse().unwrap());
    parse(bytes, &Surroundings { folder: "/etc/belfry".into(), local_zone, now })
}

fn read(text: &str) -> Vec<FileJob> {
    read_in("UTC", text.as_bytes()).unwrap().jobs
}

/// A file whose fourth line is the first of `rest`.
fn job_with(rest: &str) -> String {
    format!("jobs:\n  - name: a\n    command: x\n{rest}\n")
}

/// A file whose fifth line is the first of `keys`.
fn trigger_with(keys: &[&str]) -> String {
    job_with(&format!("    triggers:\n      - {}", keys.join("\n        ")))
}

fn definition(keys: &str) -> proto::Job {
    read(&format!("jobs: [{{name: a, handler: h, {keys}}}]")).remove(0).definition
}

fn seconds(seconds: i64) -> Option<belfry_proto::Duration> {
    Some(belfry_proto::Duration { seconds, nanos: 0 })
}

#[test]
fn every_key_reaches_the_definition_or_the_command() {
    let jobs = read(FILE);
    let at = |seconds| Some(belfry_proto::Timestamp { seconds, nanos: 0 });
    let weekly = proto::Trigger {
        name: "weekly".into(),
        schedule: Some(Schedule::Cron(proto::Cron {
            expression: "0 59 2 ? * FRI".into(),
            time_zone: "Asia/Shanghai".into(),
            dialect: proto::cron::Dialect::Quartz.into(),
        })),
        start_time: at(1_803_859_200),
        end_time: at(1_830_297_600),
        misfire: proto::trigger::Misfire::FireOnce.into(),
        start_paused: true,
        ..Default::default()
    };
    let definition = proto::Job {
        name: "shop/backup".into(),
        handler: "shop/backup".into(),
        description: "Weekly".into(),
        payload: Some(Payload::text("0x10")),
        queue: "slow".into(),
        overlap: proto::overlap::Policy::Allow.into(),
        on_lost: proto::on_lost::Policy::Fail.into(),
        timeout: Some(belfry_proto::Duration { seconds: 3600, nanos: 0 }),
        triggers: vec![weekly],
        max_waiting: Some(3),
        ..Default::default()
    };
    let command = Command {
        argv: ["bash", "-e", "-c", "dump > out"].map(String::from).into(),
        env: [("A", "1.10"), ("B", "007"), ("C", "yes")].map(|(k, v)| (k.into(), v.into())).into(),
        dir: Some("/etc/belfry/work".into()),
        user: None,
    };
    assert_eq!((&jobs[0].definition, &jobs[0].command), (&definition, &Some(command)));

    let definition = proto::Job {
        name: "mail".into(),
        handler: "send".into(),
        payload: Some(Payload::binary(vec![255, 0])),
        ..proto::Job::default()
    };
    assert_eq!((&jobs[1].definition, &jobs[1].command), (&definition, &None));
}

#[test]
fn policies_reach_the_definition() {
    let keys = "overlap: replace, on_lost: hold, shards: 4, priority: -2, routing: sticky, \
                retry: {max_attempts: 3, initial_delay: 2s, max_delay: 1m, multiplier: 1.5}, \
                on_success: [b, c], on_failure: 007, concurrency: {key: db, limit: 2}, \
                worker_labels: {gpu: yes}, pause_after_failures: 5";
    let expected = Job::new("a", "h")
        .overlap(Overlap::Replace)
        .on_lost(OnLost::Hold)
        .shards(4)
        .priority(-2)
        .routing(Routing::Sticky);
    let expected = proto::Job {
        retry: Some(proto::Retry {
            max_attempts: 3,
            initial_delay: seconds(2),
            max_delay: seconds(60),
            multiplier: Some(1.5),
        }),
        on_success: vec!["b".into(), "c".into()],
        on_failure: vec!["007".into()],
        concurrency: Some(proto::Concurrency { key: "db".into(), limit: Some(2) }),
        worker_labels: [("gpu".into(), "yes".into())].into(),
        pause_after_failures: Some(5),
        ..expected.into()
    };
    assert_eq!(definition(keys), expected);
    assert!(definition("shards: Broadcast").broadcast);
}

#[test]
fn a_short_form_means_the_same_as_the_long_one() {
    for (short, long) in [
        ("retry: 3", "retry: {max_attempts: 3}"),
        ("on_success: no", "on_success: [no]"),
        ("concurrency: db", "concurrency: {key: db}"),
        ("overlap: allow, concurrency: 3", "overlap: allow, concurrency: {key: a, limit: 3}"),
    ] {
        assert_eq!(definition(short), definition(long));
    }
}

#[test]
fn trigger_options_reach_the_definition() {
    let read = |keys| read_trigger(keys, TimeZone::get("Asia/Tokyo").unwrap()).unwrap();
    let monthly = proto::Trigger {
        schedule: Some(Schedule::CalendarInterval(proto::CalendarInterval {
            every: 2,
            unit: proto::calendar_interval::Unit::Month.into(),
            time_zone: "Asia/Tokyo".into(),
            skip_missing_time: true,
        })),
        count: Some(6),
        jitter: seconds(30),
        calendars: vec!["holidays".into()],
        payload: Some(Payload::text("x")),
        misfire: proto::trigger::Misfire::FireAll.into(),
        misfire_threshold: seconds(60),
        start_delay: seconds(10),
        priority: Some(-2),
        ..Default::default()
    };
    let keys = "calendar_interval: 2 months, skip_missing_time: true, count: 6, jitter: 30s, \
                calendars: holidays, payload: x, misfire: fire_all, misfire_threshold: 1m, \
                start_delay: 10s, priority: -2";
    assert_eq!(read(keys), monthly);

    let (from, to, time_zone) = ("09:00".into(), "17:00".into(), "UTC".into());
    let window =
        proto::DailyWindow { every: seconds(900), from, to, days: vec![1, 2, 5], time_zone };
    let keys =
        "daily_window: {every: 15m, from: 9:00, to: 5pm, days: [Friday, mon-tue]}, time_zone: utc";
    assert_eq!(read(keys).schedule, Some(Schedule::DailyWindow(window)));
}

#[test]
fn a_file_may_have_only_calendars_and_queues() {
    let file = r#"
time_zone: Europe/Paris
calendars:
  - name: closed
    description: Shut
    holidays: 2027-12-31, 2027-5-6
    annual: [12-25, Jan 1]
    weekly: weekends
    monthly: 01
    daily: {from: 9:00, to: 17:30, invert: yes}
    cron: "* * 12 ? * 2"
    dialect: quartz
  - {name: night, daily: 22:00-6:00}
queues:
  - {name: mail, concurrency: 4, rate: 10/s}
"#;
    let Contents { calendars, queues, .. } = read_in("UTC", file.as_bytes()).unwrap();
    let range = |from: &str, to: &str, invert| {
        Some(proto::DailyRange { from: from.into(), to: to.into(), invert })
    };
    let closed = proto::Calendar {
        name: "closed".into(),
        description: "Shut".into(),
        time_zone: "Europe/Paris".into(),
        holidays: vec!["2027-05-06".into(), "2027-12-31".into()],
        annual: vec!["01-01".into(), "12-25".into()],
        weekly: vec![6, 7],
        monthly: vec![1],
        daily: range("09:00", "17:30", true),
        cron: "* * 12 ? * 2".into(),
        dialect: proto::cron::Dialect::Quartz.into(),
    };
    assert_eq!((&calendars[0], &calendars[1].daily), (&closed, &range("22:00", "06:00", false)));
    let rate = Some(proto::RateLimit { starts: 10, per: seconds(1) });
    assert_eq!(queues, [proto::Queue { name: "mail".into(), concurrency: Some(4), rate }]);
}

#[test]
fn a_child_is_looked_for_in_the_group_first_and_ranks_below_its_parent() {
    let jobs = read(
        "group: g\njobs:
  - {name: a, handler: h, on_success: [b, /b, c, d]}
  - {name: b, handler: h, on_failure: c}
  - {name: b, handler: h, group: ''}
  - {name: c, handler: h, group: ''}",
    );
    assert_eq!(jobs[0].definition.on_success, ["g/b", "b", "c", "d"]);
    assert_eq!(jobs[0].children[3].candidates, ["g/d", "d"]);

    let mut all: Vec<_> = jobs.iter().map(|job| &job.definition).collect();
    assert_eq!(children::heights(&all, &jobs).unwrap(), [2, 1, 0, 0]);
    let stored =
        proto::Job { name: "d".into(), on_success: vec!["g/a".into()], ..Default::default() };
    all.push(&stored);
    let problem = children::heights(&all, &jobs).unwrap_err();
    assert!(problem.line == 3 && problem.message.ends_with("g/a -> d -> g/a"), "{problem:?}");
}

#[test]
fn the_way_a_file_was_saved_makes_no_difference() {
    let file = format!("# Jobs\n{FILE}  - name: lines\n    command: |\n      a\n      b\n");
    let utf16 = format!("\u{feff}{file}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for variant in [
        file.replace('\n', "\r\n").into_bytes(),
        format!("\u{feff}{file}").into_bytes(),
        utf16,
        file.replace("# Jobs", "---").into_bytes(),
        file.replace("allow", "ALLOW").replace("fire_once", "Fire-Once").into_bytes(),
        file.replace("Asia/Shanghai", "asia/shanghai").replace("true", "True").into_bytes(),
    ] {
        assert_eq!(read_in("UTC", &variant).unwrap().jobs, read(&file));
    }
}

#[test]
fn a_mistake_is_reported_with_its_line_and_cause() {
    for (file, line, cause) in [
        (job_with("    timeuot: 1h"), 4, "did you mean \"timeout\""),
        (job_with("    command: y"), 4, "duplicate key \"command\""),
        (job_with("  - name: a\n    command: y"), 4, "already used on line 2"),
        (job_with("  - name: b"), 4, "needs a command or a handler"),
        (job_with("    handler: h"), 4, "has both"),
        (job_with("  - name: b\n    handler: h\n    dir: /"), 6, "dir: has no effect"),
        (job_with("    time_zone: UTC"), 4, "time_zone: has no effect"),
        (job_with("    user:"), 4, "user: no value"),
        (job_with("    timeout: 60"), 4, "no unit"),
        (job_with("    timeout: 0s"), 4, "timeout: "),
        (job_with("    max_waiting: 0"), 4, "max_waiting: "),
        (job_with("    overlap: never"), 4, "expected one of queue_one, allow"),
        (job_with("    env:\n      BELFRY_RUN: x"), 5, "has no effect"),
        (job_with("\ttimeout: 1h"), 4, "tab"),
        (format!("group:\u{a0}g\n{}", job_with("")), 1, "no-break space"),
        (job_with("    payload: {a: 1}"), 4, "quotes"),
        (job_with("  - name: b\n    command: ! grep x y"), 5, "quotes"),
        (trigger_with(&["cron: */5 * * * *"]), 5, "cron: \"*/5 * * * *\""),
        (trigger_with(&["cron: * * * * *"]), 5, "cron: \"* * * * *\""),
        (trigger_with(&["cron: @daily"]), 5, "cron: \"@daily\""),
        (trigger_with(&["name: t", "cron: 0 0 30 2 *"]), 6, "never"),
        (trigger_with(&["name: t", "every: 1ms"]), 6, "every: "),
        (trigger_with(&["cron: 0 0 * * *", "time_zone: Mars"]), 6, "IANA"),
        (trigger_with(&["every: 1s", "fixed_delay: 1s"]), 5, "exactly one"),
        (trigger_with(&["every: 1s", "dialect: unix"]), 6, "dialect: has no effect"),
        (trigger_with(&["every: 1s", "time_zone: UTC"]), 6, "time_zone: has no effect"),
        (trigger_with(&["every: 1s\n      - every: 1000ms"]), 6, "repeats"),
        (job_with("    retry: 1"), 4, "counts the first attempt"),
        (job_with("    retry: [2, 5s]"), 4, "got a list"),
        (job_with("calendars:\n  c: {weekly: sun}"), 5, "starts with \"- \""),
        (job_with("    retry:"), 4, "no value"),
        (job_with("    retry: true"), 4, "expected a whole number"),
        (job_with("    retry: {initial_delay: 1s}"), 4, "needs max_attempts"),
        (
            job_with("    retry:\n      max_attempts: 2\n      multiplier: 0.5"),
            6,
            "retry.multiplier",
        ),
        (job_with("    retry:\n      max_atempts: 2"), 5, "did you mean \"max_attempts\""),
        (job_with("    shards: all"), 4, "or broadcast"),
        (job_with("    shards: 0"), 4, "shards: "),
        (job_with("    concurrency: 3"), 4, "overlap: allow"),
        (job_with("    concurrency: {limit: 3}"), 4, "concurrency.key"),
        (job_with("    pause_after_failures: -1"), 4, "out of range"),
        (job_with("    on_success:\n      - b\n      - c//d"), 6, "on_success: "),
        (job_with("    on_failure: a"), 4, "cycle: a -> a"),
        (
            job_with("    on_success: b\n  - {name: b, command: x, on_failure: [c, a]}"),
            5,
            "a -> b -> a",
        ),
        (trigger_with(&["every: 1 month"]), 5, "calendar_interval"),
        (trigger_with(&["every: 1s", "start_delay: 5"]), 6, "start_delay: "),
        (trigger_with(&["at: 2027-03-01", "start_delay: 5s"]), 6, "start_delay: "),
        (trigger_with(&["every: 1s", "start: 2027-03-01", "start_delay: 5s"]), 7, "start_delay: "),
        (trigger_with(&["every: 1s", "priority: high"]), 6, "priority: "),
        (trigger_with(&["every: 1s", "priority: 3000000000"]), 6, "priority: "),
        (trigger_with(&["every: 1s", "count: 0"]), 6, "count: "),
        (trigger_with(&["every: 1s", "misfire_threshold: 1ms"]), 6, "misfire_threshold: "),
        (trigger_with(&["every: 1s", "skip_missing_time: yes"]), 6, "has no effect"),
        (trigger_with(&["daily_window: 9:00-17:00"]), 5, "expected keys"),
        (trigger_with(&["daily_window: {every: 1h, days: []}"]), 5, "days is empty"),
        (trigger_with(&["daily_window:", "  every: 1h", "  from: 9pm", "  to: 9am"]), 8, "to: "),
        (job_with("calendars:\n  - name: c\n    annual: [1-1,\n      25-12]"), 7, "annual: "),
        (job_with("calendars:\n  - name: c\n    cron: 61 * * * *"), 6, "cron: "),
        (job_with("calendars:\n  - name: c\n  - name: c"), 6, "duplicate calendar"),
        (job_with("queues:\n  - name: q\n    rate: 0/s"), 6, "rate"),
    ] {
        let problem = read_in("UTC", file.as_bytes()).expect_err(&file);
        assert!(problem.line == line && problem.message.contains(cause), "{file}{problem:?}");
    }
}

#[test]
fn local_times_need_a_zone_on_a_machine_that_is_not_on_utc() {
    let schedules = [
        "cron: 0 9 * * *",
        "at: 2027-03-01 09:00",
        "calendar_interval: 1d",
        "daily_window: {every: 1h}",
    ];
    let calendar = job_with("calendars:\n  - {name: c, weekly: sun}");
    for file in schedules.map(|schedule| trigger_with(&[schedule])).into_iter().chain([calendar]) {
        assert!(read_in("Etc/UTC", file.as_bytes()).is_ok());
        // London is on UTC in January, but not for long.
        let problem = read_in("Europe/London", file.as_bytes()).unwrap_err();
        assert!(problem.line == 5 && problem.message.contains("time_zone: Europe/London"));
        assert!(read_in("Europe/London", format!("time_zone: UTC\n{file}").as_bytes()).is_ok());
    }
    assert!(read_in("Asia/Tokyo", trigger_with(&["every: 1h"]).as_bytes()).is_ok());
}

#[test]
fn what_is_not_a_job_file_is_refused() {
    let problem = read_in("UTC", b"jobs:\n  - name: caf\xe9\n").unwrap_err();
    assert!(problem.line == 2 && problem.message.contains("UTF-8"));
    assert!(read_in("UTC", b"# nothing\n").unwrap_err().message.contains("jobs"));
    let endless = JobFile::load(Path::new("/dev/zero")).unwrap_err();
    assert!(endless.to_string().contains("at most 8 MiB"));
}

#[test]
fn the_examples_are_valid_in_any_zone() {
    for name in ["jobs.yaml", "backup.yaml", "pipeline.yaml"] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/examples").join(name);
        assert!(!read_in("Asia/Tokyo", &std::fs::read(path).unwrap()).unwrap().jobs.is_empty());
    }
}

#[test]
fn any_number_of_jobs_may_share_an_anchor() {
    let jobs: String = (0..500).map(|n| format!("  - {{name: j{n}, <<: *first}}\n")).collect();
    let jobs = read(&format!("jobs:\n  - &first {{name: a, command: x, timeout: 1h}}\n{jobs}"));
    assert_eq!(jobs.len(), 501);
    assert_eq!(jobs[500].definition.timeout, jobs[0].definition.timeout);
}

#[test]
fn a_small_file_that_expands_to_a_huge_one_is_refused() {
    let long = "x".repeat(100_000);
    let jobs = |keys: &str| -> String {
        (0..2000).map(|n| format!("  - {{name: j{n}, command: x, {keys}}}\n")).collect()
    };
    let anchored = |keys: String| format!("jobs:\n  - {{name: a, command: x, {keys}}}\n");
    for file in [
        anchored(format!("payload: &a {long}")) + &jobs("payload: *a"),
        anchored(format!("on_success: &a [{}]", "a,".repeat(1000))) + &jobs("on_success: *a"),
        format!("env: {{A: {long}}}\njobs:\n") + &jobs(""),
    ] {
        let problem = read_in("UTC", file.as_bytes()).err().unwrap();
        assert!(problem.message.contains("split this one"), "{problem:?}");
    }
}
