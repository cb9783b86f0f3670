use belfry_client::{Payload, proto::trigger::Schedule};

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

fn read_in(zone: &str, bytes: &[u8]) -> Result<Vec<FileJob>, Problem> {
    let (local_zone, now) = (TimeZone::get(zone).unwrap(), "2027-01-01T00:00Z".parse().unwrap());
    parse(bytes, &Surroundings { folder: "/etc/belfry".into(), local_zone, now })
}

fn read(text: &str) -> Vec<FileJob> {
    read_in("UTC", text.as_bytes()).unwrap()
}

/// A file whose fourth line is the first of `rest`.
fn job_with(rest: &str) -> String {
    format!("jobs:\n  - name: a\n    command: x\n{rest}\n")
}

/// A file whose fifth line is the first of `keys`.
fn trigger_with(keys: &[&str]) -> String {
    job_with(&format!("    triggers:\n      - {}", keys.join("\n        ")))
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
    };
    let command = Command {
        argv: ["bash", "-e", "-c", "dump > out"].map(String::from).into(),
        env: [("A", "1.10"), ("B", "007"), ("C", "yes")].map(|(k, v)| (k.into(), v.into())).into(),
        dir: Some("/etc/belfry/work".into()),
        user: None,
    };
    assert_eq!(jobs[0], FileJob { definition, command: Some(command), spent_crons: vec![] });

    let definition = proto::Job {
        name: "mail".into(),
        handler: "send".into(),
        payload: Some(Payload::binary(vec![255, 0])),
        ..proto::Job::default()
    };
    assert_eq!(jobs[1], FileJob { definition, command: None, spent_crons: vec![] });
}

#[test]
fn the_way_a_file_was_saved_makes_no_difference() {
    let file = format!("{FILE}  - name: lines\n    command: |\n      a\n      b\n");
    let utf16 = format!("\u{feff}{file}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for variant in [
        file.replace('\n', "\r\n").into_bytes(),
        format!("\u{feff}{file}").into_bytes(),
        utf16,
        format!("---\n{file}").into_bytes(),
        file.replace("allow", "ALLOW").replace("fire_once", "Fire-Once").into_bytes(),
        file.replace("Asia/Shanghai", "asia/shanghai").replace("true", "True").into_bytes(),
    ] {
        assert_eq!(read_in("UTC", &variant).unwrap(), read(&file));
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
    ] {
        let problem = read_in("UTC", file.as_bytes()).expect_err(&file);
        assert!(problem.line == line && problem.message.contains(cause), "{file}{problem:?}");
    }
}

#[test]
fn local_times_need_a_zone_on_a_machine_that_is_not_on_utc() {
    for schedule in ["cron: 0 9 * * *", "at: 2027-03-01 09:00"] {
        let file = trigger_with(&[schedule]);
        assert!(read_in("Etc/UTC", file.as_bytes()).is_ok());
        // London is on UTC in January, but not for long.
        let problem = read_in("Europe/London", file.as_bytes()).unwrap_err();
        assert!(problem.line == 5 && problem.message.contains("time_zone: Europe/London"));
        assert!(read_in("Europe/London", format!("time_zone: UTC\n{file}").as_bytes()).is_ok());
    }
    assert!(read_in("Asia/Tokyo", trigger_with(&["every: 1h"]).as_bytes()).is_ok());
}

#[test]
fn a_cron_that_has_run_out_is_noted_for_apply() {
    assert_eq!(read(&trigger_with(&["cron: 0 0 0 1 1 ? 2026"]))[0].spent_crons, [(0, 5)]);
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
    for name in ["jobs.yaml", "backup.yaml"] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/examples").join(name);
        assert!(!read_in("Asia/Tokyo", &std::fs::read(path).unwrap()).unwrap().is_empty());
    }
}
