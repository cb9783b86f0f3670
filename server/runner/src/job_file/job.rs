//! Turns a file's job into a definition and a command.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use belfry_client::{Payload, proto};
use belfry_engine::{Definition, Invalid};

use super::{
    Command, FileJob, Problem, Surroundings,
    syntax::{self, Value},
    trigger,
};
use crate::{trigger_names, worker::RUN_VARIABLES};

const DEFAULT_SHELL: &str = "/bin/sh";
/// Linux refuses to start a program with an argument or a variable of 128 KiB.
const MAX_ARGUMENT_BYTES: usize = 127 * 1024;

/// Checks the file-wide values, which may be wrong even if every job overrides them.
pub fn check_defaults(file: &syntax::File) -> Result<(), Problem> {
    file.time_zone.read("time_zone", trigger::zone)?;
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
    let name = match job.group.or(&file.group).read("group", group)? {
        Some(group) if !group.is_empty() => format!("{group}/{}", job.name.value),
        _ => job.name.value.clone(),
    };
    if job.name.value.is_empty() {
        return Err(Problem::new(job.name.defined.line(), "name: expected a name, got \"\""));
    }
    let command = command(job, file, surroundings)?;
    let definition = proto::Job {
        handler: job.handler.text().unwrap_or(&name).to_owned(),
        name,
        description: job.description.owned(),
        payload: payload(job)?,
        queue: job.queue.owned(),
        overlap: job.overlap.choice("overlap", proto::overlap::Policy::as_str_name)?,
        on_lost: job.on_lost.choice("on_lost", proto::on_lost::Policy::as_str_name)?,
        timeout: job.timeout.read("timeout", trigger::duration)?,
        triggers: trigger::read_all(job, file, surroundings)?,
        max_waiting: job.max_waiting.read("max_waiting", |text| {
            text.trim().parse().map_err(|_| format!("expected a whole number, got {text:?}"))
        })?,
    };

    let mut named = definition.clone();
    trigger_names::assign(&mut named.triggers, &[]);
    Definition::new(named, jiff::tz::db()).map_err(|invalid| place(&invalid, job))?;
    let triggers = definition.triggers.iter().zip(&job.triggers).enumerate();
    let spent_crons = triggers.filter_map(|(index, (trigger, keys))| {
        let line = keys.value.cron.line()?;
        trigger::is_spent(trigger, surroundings.now).then_some((index, line))
    });
    Ok(FileJob { spent_crons: spent_crons.collect(), definition, command })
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
    if text.starts_with('/') || text.trim() != text || text.contains(char::is_control) {
        return Err(format!("expected a name such as reports or reports/daily, got {text:?}"));
    }
    Ok(text.trim_end_matches('/').into())
}

fn payload(job: &syntax::Job) -> Result<Option<Payload>, Problem> {
    if let Some(text) = job.payload.text() {
        job.payload_base64.forbid("payload_base64", "this job already has a payload")?;
        return Ok(Some(Payload::text(text)));
    }
    job.payload_base64.read("payload_base64", |text| {
        let bytes = BASE64_STANDARD.decode(text.replace(char::is_whitespace, ""));
        bytes.map(Payload::binary).map_err(|error| format!("expected base64: {error}"))
    })
}

/// Finds the key and the line that a field of the definition came from.
fn place(invalid: &Invalid, job: &syntax::Job) -> Problem {
    let in_trigger = invalid.field.strip_prefix("triggers[").and_then(|rest| {
        let (index, field) = rest.split_once(']')?;
        Some((job.triggers.get(index.parse::<usize>().ok()?)?, field.trim_start_matches('.')))
    });
    let (key, line) = match (in_trigger, invalid.field.as_str()) {
        (Some((entry, field)), _) => {
            let (key, line) = trigger::key_of(field, &entry.value);
            (key, line.or(Some(entry.referenced.line())))
        }
        (None, key @ "handler") => (key, job.handler.line()),
        (None, key @ "description") => (key, job.description.line()),
        (None, key @ "payload") => (key, job.payload.or(&job.payload_base64).line()),
        (None, key @ "queue") => (key, job.queue.line()),
        (None, key @ "timeout") => (key, job.timeout.line()),
        (None, key @ "max_waiting") => (key, job.max_waiting.line()),
        (None, key) => (key, None),
    };
    Problem::new(line.unwrap_or(job.name.defined.line()), format!("{key}: {}", invalid.message))
}
