//! Pages of lists.

use std::collections::BTreeMap;

use belfry_engine::{Engine, Invalid, Name, Page, RunId, RunQuery, page_size};
use belfry_proto::{limits, v1 as api};
use prost::Message;
use tonic::Status;

use super::invalid;
use crate::driver::Tenure;

/// Sets a page token apart from a name typed in its place.
const NAME_TOKEN_PREFIX: &str = "after:";

/// A page of something that is listed in the order of its names, and the next page's token.
pub(super) async fn by_name<Item: Message + 'static>(
    tenure: &Tenure,
    (size, token): (i32, &str),
    list: impl Fn(&Engine, &str, usize) -> Page<Item, Name> + Clone + Send + 'static,
) -> Result<(Vec<Item>, String), Status> {
    let limit = page_size(size).map_err(invalid)?;
    let after = name_in_token(token)?;
    let list = move |engine: &Engine, after: Name, limit| list(engine, &after, limit);
    let page = gather(tenure, after.into(), limit, list, Message::encoded_len).await?;
    Ok((page.items, page.resume.map(|name| token_after(&name)).unwrap_or_default()))
}

/// The token of the page that follows a name.
pub(super) fn token_after(name: &str) -> String {
    format!("{NAME_TOKEN_PREFIX}{name}")
}

/// The name that a page follows; empty for the first page.
pub(super) fn name_in_token(token: &str) -> Result<&str, Status> {
    match token {
        "" => Ok(""),
        _ => token.strip_prefix(NAME_TOKEN_PREFIX).ok_or_else(|| invalid(Invalid::page_token())),
    }
}

pub(super) async fn runs(
    tenure: &Tenure,
    request: api::ListRunsRequest,
) -> Result<api::ListRunsResponse, Status> {
    let retries = tenure.journal().retries();
    let page = list_runs_once(tenure, request.clone()).await?;
    if tenure.journal().retries() == retries {
        return Ok(page);
    }
    let _no_retries = tenure.lock_retries().await?;
    list_runs_once(tenure, request).await
}

/// Asks the engine and then the journal, so it misses a run that is retried in between.
async fn list_runs_once(
    tenure: &Tenure,
    request: api::ListRunsRequest,
) -> Result<api::ListRunsResponse, Status> {
    let api::ListRunsRequest {
        job,
        state,
        page_size: size,
        page_token,
        queue,
        since,
        until,
        handler,
    } = request;
    let query = RunQuery::new(&api::RunFilter { job, state, queue, since, until, handler })
        .map_err(invalid)?;
    let limit = page_size(size).map_err(invalid)?;
    let before = match page_token.as_str() {
        "" => RunId::MAX,
        token => tenure.ids().parse_run(token).ok_or_else(|| invalid(Invalid::page_token()))?,
    };

    // Live runs first: one that finishes in between is then seen twice rather than not at all.
    let mut found = BTreeMap::new();
    // Above this id, `found` has every match.
    let mut known_above = 0;
    if query.wants_live() {
        let query = query.clone();
        let list = move |engine: &Engine, before, limit| engine.list_runs(&query, before, limit);
        let live = gather(tenure, before, limit, list, |(_, run)| run.encoded_len()).await?;
        known_above = live.resume.map_or(0, |lowest_seen| lowest_seen - 1);
        found.extend(live.items);
    }
    if query.wants_finished() {
        let finished =
            tenure.read(move |journal| journal.finished_runs(&query, before, limit)).await?;
        known_above = known_above.max(finished.left_out);
        let shown = finished.runs.into_iter().map(|(id, run)| (id, run.to_api(tenure.ids())));
        found.extend(shown.map(|(id, run)| (id, api::Run { payload: None, ..run })));
    }

    let (mut runs, mut bytes) = (Vec::new(), 0);
    while runs.len() < limit
        && bytes < limits::RESPONSE_FULL_BYTES
        && let Some(highest) = found.last_entry().filter(|entry| *entry.key() > known_above)
    {
        bytes += highest.get().encoded_len();
        runs.push(highest.remove());
    }
    let has_more = known_above > 0 || !found.is_empty();
    let token = runs.last().filter(|_| has_more).map(|last: &api::Run| last.id.clone());
    Ok(api::ListRunsResponse { runs, next_page_token: token.unwrap_or_default() })
}

/// One page of runs that their outputs do not cut short, since it has none.
pub(super) async fn runs_without_outputs(
    tenure: &Tenure,
    mut request: api::ListRunsRequest,
) -> Result<Vec<api::Run>, Status> {
    let mut found = api::ListRunsResponse::default();
    loop {
        let page = runs(tenure, request.clone()).await?;
        request.page_size -= page.runs.len() as i32;
        request.page_token = page.next_page_token;
        found.runs.extend(page.runs.into_iter().map(|run| api::Run { output: None, ..run }));
        let is_full = request.page_size <= 0 || found.encoded_len() >= limits::RESPONSE_FULL_BYTES;
        if is_full || request.page_token.is_empty() {
            return Ok(found.runs);
        }
    }
}

/// Fills a page from as many of the engine's bounded scans as that takes.
async fn gather<Item: Send + 'static, Key: Send + 'static>(
    tenure: &Tenure,
    from: Key,
    limit: usize,
    list: impl Fn(&Engine, Key, usize) -> Page<Item, Key> + Clone + Send + 'static,
    size: impl Fn(&Item) -> usize,
) -> Result<Page<Item, Key>, Status> {
    let (mut page, mut bytes) = (Page { items: Vec::new(), resume: Some(from) }, 0);
    while page.items.len() < limit
        && bytes < limits::RESPONSE_FULL_BYTES
        && let Some(from) = page.resume.take()
    {
        let (list, room) = (list.clone(), limit - page.items.len());
        let more = tenure.look(move |engine| list(engine, from, room)).await?;
        bytes += more.items.iter().map(&size).sum::<usize>();
        page.items.extend(more.items);
        page.resume = more.resume;
    }
    Ok(page)
}
