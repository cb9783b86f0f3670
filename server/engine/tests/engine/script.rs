//! The commands of a script.

use belfry_engine::{Definition, JobQuery, PauseTarget, Refusal, RequestId, RunId, Submission};
use belfry_proto::v1::{self as api, attempt_result::Outcome, event::Type};
use jiff::tz::TimeZoneDatabase;

use crate::{
    notation::{self, ID_PREFIX, length, read, show},
    workers::Worker,
    world::World,
};

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(' ').unwrap_or((text, ""))
}

impl World {
    pub fn command(&mut self, line: &str) {
        let (line, request_id) = line.split_once(" request=").unwrap_or((line, ""));
        let (verb, rest) = first_word(line);
        match verb {
            "wait" => self.wait(length(rest)),
            "stall" => self.jump(length(rest)),
            "restart" => self.restart(rest.strip_prefix("after ").map_or(0, length)),
            "step-clock" => {
                self.now.wall += notation::signed_length(rest);
                self.jump(0);
            }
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
            "pause" | "resume" => {
                let api::PauseTriggerRequest { job, trigger, group, .. } = read(rest);
                let target = PauseTarget::new(&job, &trigger, &group)?;
                self.engine.set_paused(&target, verb == "pause", request)?;
            }
            "run" => {
                let id = self.engine.run_job(rest, None, request)?;
                if request.is_some() {
                    self.say(format!("run {id}"));
                }
            }
            "enqueue" => {
                let mut call: api::EnqueueRequest = read(&format!("{{runs: [{rest}]}}"));
                call.request_id = request_id.into();
                let ids = self.engine.enqueue(Submission::new(call, None)?)?;
                if request.is_some() {
                    self.say(format!("runs {:?}", ids.collect::<Vec<_>>()));
                }
            }
            "cancel" => self.engine.cancel_run(rest.parse().unwrap()),
            _ => panic!("no command or worker {verb:?}"),
        }
        Ok(())
    }

    fn show(&mut self, what: &str) {
        let line = match first_word(what) {
            ("job", name) => match self.engine.get_job(name) {
                Ok(job) => show(&job.status.unwrap(), &["lastRun"]),
                Err(refusal) => refusal.to_string(),
            },
            ("run", id) => {
                let id: RunId = id.parse().unwrap();
                let live = self.engine.get_run(id).map(|live| live.run);
                let hidden = ["id", "job", "trigger", "createTime", "fence", "workerId", "number"];
                show(&live.unwrap_or_else(|| self.finished[&id].clone()), &hidden)
            }
            ("jobs", filter) => {
                let page = self.engine.list_jobs(&JobQuery::new(&read(filter)).unwrap(), "", 100);
                let names: Vec<_> =
                    page.items.into_iter().map(|listed| listed.job.unwrap().name).collect();
                format!("{names:?}")
            }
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
            ("reports", rest) => {
                let (run, result) = first_word(rest);
                let attempt = worker.attempts.get(&format!("{ID_PREFIX}{run}")).cloned();
                let attempt = attempt.unwrap_or_else(|| format!("{ID_PREFIX}{run}"));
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
