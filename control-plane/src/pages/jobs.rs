//! Running jobs, and cancelling them. It works while all access is stopped, and past the account's limits.

use axum::response::Response;
use futures::StreamExt;
use maud::html;

use super::layout;
use super::page::{Page, redirect};
use super::widgets::{ago, badge, empty, hidden, table};
use crate::actor::Right;
use crate::error::{Code, Error, Result};
use crate::fields::{ExecutionId, PageSize, TokenId};
use crate::gate::Call;
use crate::jobs::{self, Job, Listed, State};
use crate::operation::parse;
use crate::tokens::Caller;

const CANCELLED_AT_ONCE: usize = 16;
const MOST_CANCELLED: usize = 50;

async fn call(page: &Page, tool: &'static str) -> Result<Call> {
    Ok(Call::uncounted(Caller::for_member_even_if_stopped(page.account()?).await?, tool))
}

fn token(page: &Page) -> Result<Option<TokenId>> {
    (!page.field("token_id").is_empty()).then(|| page.parsed("token_id")).transpose()
}

pub async fn list(page: &Page) -> Result<Response> {
    let token = token(page)?;
    let running =
        jobs::list(&call(page, "list_jobs").await?, (None, token, true), &page.parsed("cursor")?, PageSize::default())
            .await?;
    let cancel = |jobs: &[Listed], label: &str, question: &str| {
        page.form(
            "/account/jobs/cancel",
            html! {
                @for listed in jobs { (hidden("job_id", &listed.job.id.to_string())) }
                (hidden("token_id", page.field("token_id")))
                button.danger data-confirm=(question) { (label) }
            },
        )
    };
    let rows = html! { @for listed @ Listed { job, .. } in &running.items { tr {
        td { a.name href={ "/account/activity/" (job.id) } { (job.server_name) } @if job.is_background() { " " (badge("", "Background")) }
            @if let Some(label) = &job.label { .hint { bdi { (label) } } }
        }
        td data-label="Token" { (job.token_name.as_deref().unwrap_or("–")) }
        td data-label="Started" { (ago(job.started_at)) }
        td.end { (cancel(std::slice::from_ref(listed), "Cancel", &format!("End this job's processes on {}?", job.server_name))) }
    } } };
    let content = html! {
        @if token.is_some() { p { "Only one token's jobs are shown. " a href="/account/jobs" { "Show all" } } }
        @if running.items.is_empty() && running.next.is_none() {
            (empty("Nothing is running", html! { p { "Commands that are under way show here, and can be cancelled." } }))
        } @else {
            (table(&["Server", "Token", "Started", ""], rows))
            (page.pager(running.next.as_deref()))
        }
    };
    let all = html! { @if running.items.len() > 1 { (cancel(&running.items, "Cancel all shown", "End the processes of all these jobs?")) } };
    Ok(layout::full(page, "Jobs", all, content))
}

pub async fn cancel(page: &Page) -> Result<Response> {
    let ids: Vec<ExecutionId> = page.values("job_id").map(|id| parse(id.into())).collect::<Result<_>>()?;
    if !(1..=MOST_CANCELLED).contains(&ids.len()) {
        return Err(Error::invalid(format!("choose 1 to {MOST_CANCELLED} jobs")));
    }
    let call = &call(page, "cancel_job").await?;
    let cancellations = ids.into_iter().map(|id| async move {
        let mut job = Job::find(call, id).await?;
        let (seen, how) = job.cancel(call).await?;
        let has_ended = how.is_confirmed() || seen.state() == State::Finished;
        match (!has_ended).then_some(how) {
            Some(how) => {
                Err(Code::ServerRefused.with(format!("on {}, a job may still be running. {how}", job.server_name)))
            }
            None => Ok(()),
        }
    });
    let results: Vec<_> = futures::stream::iter(cancellations).buffer_unordered(CANCELLED_AT_ONCE).collect().await;
    results.into_iter().collect::<Result<()>>()?;
    let filter = token(page)?.map(|token| format!("&token_id={token}")).unwrap_or_default();
    Ok(redirect(&format!("/account/jobs?done=cancelled{filter}")))
}

/// Revoking ends no process, so this offers to, if the token has any.
pub async fn after_revoking(page: &Page, list: &str) -> Result<Response> {
    let token = page.id("token_id")?;
    Ok(match page.may(Right::Member) && jobs::any_running(page.account()?, Some(token)).await? {
        true => redirect(&format!("/account/jobs?done=revoked-with-jobs&token_id={token}")),
        false => redirect(&page.url(&format!("{list}?done=revoked"))),
    })
}
