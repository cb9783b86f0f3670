//! Turns a file's job into a definition and a command.

use std::collections::BTreeMap;

use belfry_client::{
    Payload,
    limits::{MAX_ARGUMENT_BYTES, MAX_NAME_BYTES},
    proto,
};
use belfry_engine::{Definition, Invalid};

use super::{
    Command, FileJob, Problem, Surroundings, TriggerLines,
    children::Child,
    policy, syntax, trigger,
    value::{Value, split_path},
};
use crate::{
    spelling::{self, number},
    trigger_names,
    worker::RUN_VARIABLES,
};

const DEFAULT_SHELL: &str = "/bin/sh";

/// Checks the file-wide values, which may be wrong even if every job overrides them.
pub fn check_defaults(file: &syntax::File) -> Result<(), Problem> {
    file.time_zone.read("time_zone", spelling::zone)?;
    file.group.read("group", group)?;
    for (key, value) in [("dir", &file.dir), ("user", &file.user), ("shell", &file.shell)] {
        value.read(key, argument)?;
    }
    variables(&file.env).map(drop)
}

pub fn read(
    job: &syntax::Job,
    file: &syntax::File,
    surroundings: &Surroundings,
) -> Result<FileJob, Problem> {
    let group = job.group.or(&file.group).read("group", group)?.unwrap_or_default();
    let name = match (group.as_str(), job.name.value.as_str()) {
        (_, "") => {
            return Err(Problem::new(job.name.defined.line(), "name: expected a name, got \"\""));
        }
        ("", name) => name.to_owned(),
        (group, name) => format!("{group}/{name}"),
    };
    let command = command(job, file, surroundings)?;
    let definition = definition(job, name, trigger::read_all(job, file, surroundings)?)?;

    let placed = |value: &Value| (value.owned(), value.line().unwrap_or(0));
    let children = job.on_success.items().iter().chain(job.on_failure.items()).map(placed);
    let calendars = job.triggers.iter().flat_map(|entry| entry.value.calendars.items());
    let trigger_lines = job.triggers.iter().map(|entry| TriggerLines {
        schedule: entry.value.cron.line().unwrap_or(entry.referenced.line()),
        calendars: entry.value.calendars.line_of(None),
    });
    Ok(FileJob {
        children: children.map(|(name, line)| Child::new(&name, &group, line)).collect(),
        calendars: calendars.map(placed).collect(),
        trigger_lines: trigger_lines.collect(),
        definition,
        command,
    })
}

/// Puts the definition through the server's own checks.
pub fn check(definition: &proto::Job, job: &syntax::Job) -> Result<(), Problem> {
    let mut named = definition.clone();
    trigger_names::assign(&mut named.triggers, &[]);
    Definition::new(named, jiff::tz::db()).map(drop).map_err(|invalid| place(&invalid, job))
}

fn definition(
    job: &syntax::Job,
    name: String,
    triggers: Vec<proto::Trigger>,
) -> Result<proto::Job, Problem> {
    let overlap = job.overlap.choice("overlap", proto::overlap::Policy::as_str_name)?;
    let (shards, broadcast) = policy::shards(job)?;
    let child = |value: &Value| {
        let name = value.text().unwrap_or_default();
        name.strip_prefix('/').unwrap_or(name).to_owned()
    };
    let labels = job.worker_labels.iter().map(|(name, value)| (name.clone(), value.owned()));
    Ok(proto::Job {
        handler: job.handler.text().unwrap_or(&name).to_owned(),
        description: job.description.owned(),
        payload: payload(&job.payload, &job.payload_base64)?,
        queue: job.queue.owned(),
        overlap,
        on_lost: job.on_lost.choice("on_lost", proto::on_lost::Policy::as_str_name)?,
        timeout: job.timeout.read("timeout", spelling::api_duration)?,
        triggers,
        max_waiting: job.max_waiting.read("max_waiting", number)?,
        retry: policy::retry(job)?,
        shards,
        broadcast,
        on_success: job.on_success.items().iter().map(child).collect(),
        on_failure: job.on_failure.items().iter().map(child).collect(),
        concurrency: policy::concurrency(job, &name, overlap)?,
        priority: job.priority.read("priority", number)?.unwrap_or(0),
        worker_labels: labels.collect(),
        routing: job.routing.choice("routing", proto::routing::Strategy::as_str_name)?,
        pause_after_failures: job.pause_after_failures.read("pause_after_failures", number)?,
        name,
    })
}

fn command(
    job: &syntax::Job,
    file: &syntax::File,
    surroundings: &Surroundings,
) -> Result<Option<Command>, Problem> {
    let Some(text) = job.command.read("command", argument)? else {
        if job.handler.text().is_none() {
            let message = format!("the job {:?} needs a command or a handler", job.name.value);
            return Err(Problem::new(job.name.defined.line(), message));
        }
        let env = job.env.values().map(|value| ("env", value));
        for (key, value) in
            env.chain([("dir", &job.dir), ("user", &job.user), ("shell", &job.shell)])
        {
            value.forbid(key, "has no effect on a job with a handler; it is for commands")?;
        }
        return Ok(None);
    };
    job.handler.forbid("handler", "a job has a command or a handler, and this one has both")?;

    let shell = job.shell.or(&file.shell).read("shell", argument)?;
    let shell = shell.as_deref().unwrap_or(DEFAULT_SHELL).split_whitespace();
    let mut env = variables(&file.env)?;
    env.extend(variables(&job.env)?);
    let dir = job.dir.or(&file.dir).read("dir", |dir| match dir.starts_with(['~', '$']) {
        true => Err(format!("{dir:?} would not be expanded; write the path in full")),
        false => argument(dir),
    })?;
    let user = job.user.or(&file.user);
    Ok(Some(Command {
        argv: shell.chain(["-c", &text]).map(String::from).collect(),
        env,
        dir: dir.map(|dir| surroundings.folder.join(dir)),
        user: user.read("user", argument)?.zip(user.line()),
    }))
}

fn variables(env: &syntax::Env) -> Result<BTreeMap<String, String>, Problem> {
    let variable = |(name, value): (&String, &Value)| {
        let value = value.read(&format!("env.{name}"), |text| {
            if name.is_empty() || name.contains(['=', '\0']) {
                Err("a variable's name cannot be empty or hold \"=\"; write NAME: value".into())
            } else if RUN_VARIABLES.contains(&name.as_str()) {
                Err("has no effect, since Belfry sets this variable for each run".into())
            } else {
                passable(text)
            }
        })?;
        Ok((name.clone(), value.unwrap_or_default()))
    };
    env.iter().map(variable).collect()
}

fn argument(text: &str) -> Result<String, String> {
    match text.trim() {
        "" => Err("is empty; give a value or remove the key".into()),
        _ => passable(text),
    }
}

/// Text that the system can hand to a program.
fn passable(text: &str) -> Result<String, String> {
    if text.contains('\0') {
        Err("holds a NUL character, which no program can be given".into())
    } else if text.len() > MAX_ARGUMENT_BYTES {
        Err(format!("expected at most {MAX_ARGUMENT_BYTES} bytes, got {}", text.len()))
    } else {
        Ok(text.into())
    }
}

fn group(text: &str) -> Result<String, String> {
    if text.len() > MAX_NAME_BYTES {
        return Err(format!("expected at most {MAX_NAME_BYTES} bytes, got {}", text.len()));
    }
    if text.starts_with('/') || text.trim() != text || text.contains(char::is_control) {
        return Err(format!("expected a name such as reports or reports/daily, got {text:?}"));
    }
    Ok(text.trim_end_matches('/').into())
}

pub fn payload(text: &Value, base64: &Value) -> Result<Option<Payload>, Problem> {
    if let Some(text) = text.text() {
        base64.forbid("payload_base64", "there is already a payload")?;
        return Ok(Some(Payload::text(text)));
    }
    base64.read("payload_base64", spelling::base64)
}

/// Finds the key and the line that a field of the definition came from.
fn place(invalid: &Invalid, job: &syntax::Job) -> Problem {
    let (mut key, index, rest) = split_path(&invalid.field);
    let line = match key {
        "triggers" => index.and_then(|index| job.triggers.get(index)).map(|entry| {
            let line;
            (key, line) = trigger::key_of(rest, &entry.value);
            line.unwrap_or(entry.referenced.line())
        }),
        "handler" => job.handler.line(),
        "description" => job.description.line(),
        "payload" => job.payload.or(&job.payload_base64).line(),
        "queue" => job.queue.line(),
        "timeout" => job.timeout.line(),
        "max_waiting" => job.max_waiting.line(),
        "shards" | "broadcast" => job.shards.line(),
        "on_success" => job.on_success.line_of(index),
        "on_failure" => job.on_failure.line_of(index),
        "worker_labels" => job.worker_labels.values().filter_map(Value::line).min(),
        "routing" => job.routing.line(),
        "pause_after_failures" => job.pause_after_failures.line(),
        "retry" => {
            key = &invalid.field;
            policy::retry_line(job, rest)
        }
        "concurrency" => {
            key = &invalid.field;
            job.concurrency.line
        }
        _ => None,
    };
    Problem::invalid(line.unwrap_or(job.name.defined.line()), key, invalid)
}
