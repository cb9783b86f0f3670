//! Which jobs lead to which, through `on_success` and `on_failure`.

use std::collections::{HashMap, HashSet};

use belfry_client::proto;

use super::{FileJob, Problem};

/// A name under `on_success` or `on_failure`.
#[derive(Clone, Debug, PartialEq)]
pub struct Child {
    /// The full names that it may stand for, the likeliest first.
    pub candidates: Vec<String>,
    pub line: u64,
}

impl Child {
    /// A name is looked for in `group` first, unless it starts with a slash.
    pub fn new(name: &str, group: &str, line: u64) -> Self {
        let candidates = match name.strip_prefix('/') {
            Some(full) => vec![full.into()],
            None if group.is_empty() => vec![name.into()],
            None => vec![format!("{group}/{name}"), name.into()],
        };
        Self { candidates, line }
    }

    pub fn resolve(&self, exists: impl Fn(&str) -> bool) -> Option<&String> {
        self.candidates.iter().find(|name| exists(name))
    }
}

/// A job's children, in the order of [`FileJob::children`].
pub fn of(job: &proto::Job) -> impl Iterator<Item = &String> {
    job.on_success.iter().chain(&job.on_failure)
}

pub fn of_mut(job: &mut proto::Job) -> impl Iterator<Item = &mut String> {
    job.on_success.iter_mut().chain(&mut job.on_failure)
}

/// Gives its full name to each child that the file has.
pub fn link(jobs: &mut [FileJob], names: &HashSet<String>) -> Result<(), Problem> {
    for job in &mut *jobs {
        for (name, child) in of_mut(&mut job.definition).zip(&job.children) {
            if let Some(found) = child.resolve(|name| names.contains(name)) {
                name.clone_from(found);
            }
        }
    }
    let definitions: Vec<_> = jobs.iter().map(|job| &job.definition).collect();
    heights(&definitions, jobs).map(drop)
}

/// For each job, the length of the longest chain of children below it. The first `definitions`
/// are those of `sources`, and any others are the server's. A cycle is refused.
pub fn heights(definitions: &[&proto::Job], sources: &[FileJob]) -> Result<Vec<usize>, Problem> {
    let places: HashMap<_, _> = definitions.iter().map(|job| &job.name).zip(0usize..).collect();
    let children = |job: usize| of(definitions[job]).map(|name| places.get(name).copied());
    let mut parents = vec![Vec::new(); definitions.len()];
    let mut unsettled = vec![0usize; definitions.len()];
    for (job, count) in unsettled.iter_mut().enumerate() {
        for child in children(job).flatten() {
            parents[child].push(job);
            *count += 1;
        }
    }

    let mut heights = vec![0; definitions.len()];
    let mut settled: Vec<_> = (0..definitions.len()).filter(|&job| unsettled[job] == 0).collect();
    while let Some(child) = settled.pop() {
        for &parent in &parents[child] {
            heights[parent] = heights[parent].max(heights[child] + 1);
            unsettled[parent] -= 1;
            settled.extend((unsettled[parent] == 0).then_some(parent));
        }
    }
    let Some(mut job) = unsettled.iter().position(|&count| count > 0) else { return Ok(heights) };

    // Each unsettled job has an unsettled child, so following them comes round in the end.
    let (mut steps, mut seen) = (Vec::new(), HashSet::new());
    while seen.insert(job)
        && let Some((index, Some(child))) =
            children(job).enumerate().find(|(_, child)| child.is_some_and(|c| unsettled[c] > 0))
    {
        steps.push((job, index));
        job = child;
    }
    let cycle: Vec<_> = steps.into_iter().skip_while(|step| step.0 != job).collect();
    let lines = cycle.iter().filter_map(|&(job, index)| sources.get(job)?.children.get(index));
    let names = cycle.iter().map(|step| step.0).chain([job]).map(|job| &*definitions[job].name);
    let chain = names.collect::<Vec<_>>().join(" -> ");
    let line = lines.map(|child| child.line).max().unwrap_or(0);
    Err(Problem::new(line, format!("these jobs would run each other in a cycle: {chain:.1000}")))
}
