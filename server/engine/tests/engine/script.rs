//! The commands of a script.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use belfry_engine::{
    CalendarDefinition, Definition, Engine, JobRequest, PauseRequest, QueueDefinition, Refusal,
    RequestId, RunId, RunQuery, RunTarget, Submission,
};
use belfry_proto::v1::{self as api, attempt_result::Outcome, event::Type};
use jiff::tz::TimeZoneDatabase;
use prost::Message;

use crate::{
    notation::{self, ID_PREFIX, length, read, show},
    workers::Worker,
    world::World,
};

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(' ').unwrap_or((text, ""))
}

/// A run's id, or else a unique key.
fn target(text: &str) -> RunTarget {
    text.parse().map_or_else(|_| RunTarget::UniqueKey(text.into()), RunTarget::Id)
}

impl World {
    pub fn command(&mut self, line: &str) {
        let (line, request_id) = line.split_once(" request=").unwrap_or((line, ""));
        let (verb, rest) = first_word(line);
        match verb {
            "wait" => self.wait(length(rest)),
            "stall" => self.jump(length(rest)),
            "restart" => self.restart(rest.strip_prefix("after ").map_or(0, length)),
            "restore-backup" => self.restore_backup(length(rest)),
            "step-clock" => {
                self.now.wall += notation::signed_length(rest);
                self.jump(0);
            }
            "rewrite" => self.rewrite(first_word(rest).0, first_word(rest).1),
            "panic" => self.panic(rest),
            "forget-panics" => self.set_aside = Default::default(),
            "budget" => self.memory_budget_bytes = rest.parse().unwrap(),
            "zones" if rest == "none" => self.zones = TimeZoneDatabase::none(),
            "zones" => self.zones = TimeZoneDatabase::bundled(),
            "hide" => {
                self.hidden.extend(rest.split(' ').map(|name| Type::from_str_name(name).unwrap()))
            }
            "show" => self.show(rest),
            "worker" => self.add_worker(rest),
            _ if self.workers.contains_key(verb) => self.worker_command(verb, rest),
            _ => {
                if let Err(refusal) = self.call(verb, rest, request_id) {
                    self.say(format!("refused: {refusal}"));
                }
            }
        }
    }

    /// Does what a driver does when its engine panics over `run N` or the Nth `job N`.
    fn panic(&mut self, over: &str) {
        let (kind, number) = first_word(over);
        let blame = if kind == "job" { Engine::for_job } else { Engine::for_run };
        let fault: fn(&mut Engine) = |_| resume_unwind(Box::new(()));
        let work = AssertUnwindSafe(|| blame(&mut self.engine, number.parse().unwrap(), fault));
        let suspect = catch_unwind(work).unwrap_err().downcast().unwrap();
        if !self.set_aside.add(*suspect) {
            self.say("nothing more is set aside");
        }
        self.restart(0);
    }

    fn call(&mut self, verb: &str, rest: &str, request_id: &str) -> Result<(), Refusal> {
        let request = RequestId::new(&[verb], request_id)?;
        match verb {
            "schedule" => {
                let (job, revision) = rest.split_once(" revision=").unwrap_or((rest, ""));
                let mut job: api::Job = read(job);
                if job.handler.is_empty() {
                    job.handler = "work".into();
                }
                let definition = Definition::new(job, &self.zones)?;
                let response =
                    self.engine.schedule_job(definition, revision.parse().ok(), request)?;
                if response.change() != api::schedule_job_response::Change::Created {
                    self.say(response.change().as_str_name());
                }
            }
            "delete" => self.engine.delete_job(rest, request)?,
            "pause" => {
                let call = api::PauseTriggerRequest { request_id: request_id.into(), ..read(rest) };
                self.engine.set_paused(PauseRequest::pause(call)?)?;
            }
            "resume" => {
                let call =
                    api::ResumeTriggerRequest { request_id: request_id.into(), ..read(rest) };
                self.engine.set_paused(PauseRequest::resume(&call)?)?;
            }
            "run" => {
                let (name, more) = first_word(rest);
                let call = api::RunJobRequest {
                    name: name.into(),
                    request_id: request_id.into(),
                    ..read(more)
                };
                let id = self.engine.run_job(JobRequest::new(call)?, None)?;
                if request.is_some() {
                    self.say(format!("run {id}"));
                }
            }
            "enqueue" => {
                let mut call: api::EnqueueRequest = read(&format!("{{runs: [{rest}]}}"));
                call.request_id = request_id.into();
                let answer = self.engine.enqueue(Submission::new(call, None)?)?;
                if request.is_some() || answer.duplicates().next().is_some() {
                    self.say(format!("runs {:?}", answer.runs().collect::<Vec<_>>()));
                }
            }
            "backfill" => {
                let call = api::BackfillRequest { request_id: request_id.into(), ..read(rest) };
                let response = self.engine.backfill(&call, None)?;
                self.say(show(&response, &[]));
            }
            "cancel" => drop(self.engine.cancel_run(&target(rest), request)?),
            "cancel-all" => {
                drop(self.engine.cancel_runs(&RunQuery::new(&read(rest))?, RunId::MAX, false))
            }
            "move" => {
                let (run, time) = first_word(rest);
                self.engine.move_run(
                    &target(run),
                    notation::T + notation::signed_length(&time[1..]),
                    request,
                )?;
            }
            "release" => {
                let (run, again) = first_word(rest);
                self.engine.release_run(run.parse().unwrap(), again == "to run again", request)?;
            }
            "retry" => match self.finished.get(&rest.parse().unwrap()).cloned() {
                Some(run) => drop(self.engine.retry_run(run, None, request)?),
                None => self.say("not finished"),
            },
            "queue" => drop(self.engine.set_queue(QueueDefinition::new(read(rest))?, request)?),
            "calendar" => {
                let mut definition = CalendarDefinition::new(read(rest), &self.zones)?;
                definition.survey(self.engine.affected_by(&definition, 0));
                let response = self.engine.set_calendar(definition, request)?;
                if response.triggers_without_slots > 0 {
                    self.say(show(&response, &["changed"]));
                }
            }
            "delete-calendar" => self.engine.delete_calendar(rest, request)?,
            "drain" | "restore" => {
                let call = api::DrainWorkerRequest {
                    id: self.worker(rest).hello.worker_id.clone(),
                    undo: verb == "restore",
                    ..read("")
                };
                self.engine.drain_worker(&call)?;
            }
            "replan" => {
                let count = self.engine.replan_triggers(false);
                self.say(format!("{count} replanned"));
            }
            _ => panic!("no command or worker {verb:?}"),
        }
        Ok(())
    }

    fn run(&self, id: RunId) -> api::Run {
        self.engine
            .get_run(id)
            .map_or_else(|| self.finished[&id].to_api(self.engine.ids()), |live| live.run)
    }

    fn show(&mut self, what: &str) {
        let line = match first_word(what) {
            ("job", name) => match self.engine.get_job(name) {
                Ok(job) => show(&job.status.unwrap(), &["lastRun"]),
                Err(refusal) => refusal.to_string(),
            },
            ("run", id) => {
                let hidden = [
                    "id",
                    "job",
                    "trigger",
                    "createTime",
                    "fence",
                    "workerId",
                    "cause",
                    "handler",
                    "queue",
                ];
                show(&self.run(id.parse().unwrap()), &hidden)
            }
            ("wait", id) => self.run(id.parse().unwrap()).wait_reason().as_str_name().to_owned(),
            ("log", id) => {
                let id: RunId = id.parse().unwrap();
                let blobs = self
                    .engine
                    .get_run(id)
                    .map_or_else(|| self.finished[&id].blobs(), |live| live.blobs);
                let chunks = blobs
                    .chunks()
                    .map(|chunk| api::StreamRunLogResponse::decode(&*self.chunks[&chunk]).unwrap());
                let lines: Vec<_> =
                    chunks.flat_map(|chunk| chunk.lines).map(|line| show(&line, &[])).collect();
                return lines.into_iter().for_each(|line| self.say(line));
            }
            ("why", name) => {
                let mut explanation = self.engine.explain_job(name).unwrap();
                let ids = 1..=self
                    .events
                    .iter()
                    .filter(|event| event.r#type() == Type::RunCreated)
                    .count() as RunId;
                let runs = ids.rev().map(|id| self.run(id)).filter(|run| run.job == name);
                belfry_engine::explain_runs(&mut explanation, runs.collect());
                return explanation
                    .summary
                    .iter()
                    .for_each(|line| self.say(line.replace(ID_PREFIX, "")));
            }
            ("queues", _) => show(
                &api::ListQueuesResponse {
                    queues: self.engine.list_queues("", 100).items,
                    ..read("")
                },
                &[],
            ),
            ("preview", request) => {
                let request: api::PreviewTriggerRequest = read(request);
                let calendars =
                    self.engine.calendars_named(&request.trigger.as_ref().unwrap().calendars);
                show(
                    &belfry_engine::preview(&request, &self.zones, self.now.wall, &calendars)
                        .unwrap(),
                    &["dialect", "timeZone"],
                )
            }
            ("jobs", filter) => format!("{:?}", self.job_names(filter)),
            ("workers", _) => show(&self.engine.list_workers(&read("")).unwrap(), &[]),
            _ => panic!("cannot show {what:?}"),
        };
        self.say(line);
    }

    fn add_worker(&mut self, text: &str) {
        let (name, hello) = first_word(text);
        let (hello, works) = hello.split_once("works ").unwrap_or((hello, ""));
        let mut hello = api::Hello { name: name.into(), ..read(hello.trim()) };
        hello.slots = hello.slots.max(1);
        hello.replaces.iter_mut().for_each(|id| id.insert_str(0, ID_PREFIX));
        if hello.handlers.is_empty() {
            hello.handlers.push("work".into());
        }
        let works = (!works.is_empty()).then(|| length(works));
        self.workers.insert(name.into(), Worker { hello, works, ..Worker::default() });
        self.connect(name, Vec::new());
    }

    fn worker_command(&mut self, name: &str, text: &str) {
        let worker = self.worker(name);
        match first_word(text) {
            ("works", time) => worker.works = Some(length(time)),
            ("freezes", _) => worker.frozen = true,
            ("drains", _) => {
                self.send(
                    name,
                    api::WorkRequest { drain: Some(api::Drain {}), ..Default::default() },
                );
            }
            ("disconnects", _) => {
                let session = worker.session.take();
                session.into_iter().for_each(|session| self.engine.worker_disconnected(session));
            }
            ("closes", _) => {
                let session = worker.session;
                session.into_iter().for_each(|session| self.engine.worker_closed(session));
            }
            ("reconnects", listing) => {
                let held = worker.held.keys().filter(|_| listing != "holding nothing");
                let holding = held.cloned().collect();
                self.connect(name, holding);
            }
            ("updates", rest) => {
                let (run, update) = first_word(rest);
                let updates =
                    vec![api::AttemptUpdate { attempt: worker.attempt(run), ..read(update) }];
                self.send(name, api::WorkRequest { updates, ..Default::default() });
            }
            ("reports", rest) => {
                let (run, result) = first_word(rest);
                let attempt = worker.attempt(run);
                let mut result = api::AttemptResult { attempt, ..read(result) };
                if !rest.contains("outcome") {
                    result.set_outcome(Outcome::Succeeded);
                }
                self.report(name, result);
            }
            _ => panic!("a worker cannot {text:?}"),
        }
    }
}
