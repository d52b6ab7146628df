//! Execution records and the audit log, for customers and for staff.

use axum::response::Response;
use chrono::{NaiveDate, NaiveDateTime};
use maud::{Markup, html};
use serde_json::{Value, json};

use super::page::Page;
use super::widgets::{badge, empty, input, sentence, table, time};
use super::{chart, layout};
use crate::actor::Right;
use crate::api::export::export;
use crate::audit::events::{ActorKind, ListEvents};
use crate::error::{Error, Result};
use crate::executions::records::{Execution, GetExecution, ListExecutions, State};
use crate::servers::visible;
use crate::tokens::ListTokens;

const OUTCOMES: [(&str, &str); 6] = [
    ("", "Any"),
    ("succeeded", "Succeeded"),
    ("failed", "Failed"),
    ("running", "Running"),
    ("not_run", "Did not run"),
    ("unknown", "Unknown"),
];
const ACTORS: [(&str, &str); 5] = [
    ("", "Anyone"),
    ("person", "Members"),
    ("token", "Tokens"),
    ("staff", "Support staff"),
    ("operator", "The operator"),
];

/// The pages say that times are in UTC, so a time with no zone is not ambiguous here. "To" a date includes that day.
fn period(page: &Page) -> Value {
    let moment = |name, days| {
        let text = page.field(name).trim();
        let day = text
            .parse::<NaiveDate>()
            .ok()
            .and_then(|day| day.checked_add_days(chrono::Days::new(days))?.and_hms_opt(0, 0, 0));
        let formats = ["%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M"];
        let exact = day.or_else(|| formats.iter().find_map(|format| NaiveDateTime::parse_from_str(text, format).ok()));
        exact.map(|moment| moment.and_utc().to_rfc3339()).or_else(|| (!text.is_empty()).then(|| text.to_owned()))
    };
    json!({ "since": moment("since", 0), "until": moment("until", 1) })
}

fn period_inputs(page: &Page) -> Markup {
    html! { @for (label, name) in [("From", "since"), ("To", "until")] { (input(label, name).optional().like("YYYY-MM-DD hh:mm").on(page)) } }
}

async fn record_filters(page: &Page) -> Result<Value> {
    let (cx, mut filters) = (page.account()?, period(page));
    if !page.field("server").trim().is_empty() {
        filters["server_id"] = json!(visible::id_of(cx.db(), cx.account, page.field("server")).await?);
    }
    Ok(filters)
}

fn exports(page: &Page, list: &str) -> Markup {
    html! {
        @for (format, name) in [("csv", "Export CSV"), ("jsonl", "Export JSON Lines")] {
            a.button href={ (page.url(list)) "/export" (page.query_with("format", format)) } { (name) }
        }
    }
}

/// A mistake in a filter is shown beside the filters, which keep what was typed.
fn unless_invalid<T>(list: Result<T>) -> Result<Result<T, Markup>> {
    match list {
        Err(Error { code: crate::error::Code::InvalidInput, message, .. }) => {
            Ok(Err(html! { p.notice.bad role="alert" { (sentence(&message)) } }))
        }
        other => other.map(Ok),
    }
}

pub async fn records(page: &Page) -> Result<Response> {
    let records =
        unless_invalid(async { page.perform_with::<ListExecutions>(record_filters(page).await?).await }.await)?;
    let tokens =
        page.read::<ListTokens>(json!({ "limit": 200, "kinds": ["api", "oauth", "grant", "dashboard"] })).await?.items;
    let ids: Vec<_> = tokens.iter().map(|token| token.id.to_string()).collect();
    let mut token_options: Vec<_> = [("", "Any")]
        .into_iter()
        .chain(ids.iter().zip(&tokens).map(|(id, token)| (id.as_str(), token.name.as_str())))
        .collect();
    if !token_options.iter().any(|(id, _)| *id == page.field("token_id")) {
        token_options.push((page.field("token_id"), "An older token"));
    }
    let filters = ["server", "token_id", "outcome", "since", "until", "fingerprint", "by_guests", "cursor"];
    let content = html! {
        (chart::overview(page).await?)
        form.filters method="get" role="search" {
            (input("Server", "server").optional().like("Name or id").on(page))
            (page.select("Token", "token_id", &token_options))
            (page.select("Outcome", "outcome", &OUTCOMES))
            (period_inputs(page))
            @if page.inspected.is_some() || !page.field("fingerprint").is_empty() { (input("Fingerprint", "fingerprint").optional().on(page)) }
            @if page.may(Right::Owner) || page.inspected.is_some() {
                (page.select("Run by", "by_guests", &[("", "This account"), ("true", "Others, on shared servers")]))
            }
            button { "Filter" }
        }
        @if !page.field("fingerprint").is_empty() { p.hint { "A command's fingerprint changes when the operator rotates its key, so runs from before or after that are not shown." } }
        @match records {
            Err(mistake) => (mistake),
            Ok(records) if !records.items.is_empty() => { (record_table(page, &records.items)) (page.pager(records.next.as_deref())) }
            Ok(_) if filters.iter().any(|name| !page.field(name).is_empty()) => {
                (empty("No record matches", html! { a href=(page.url("/activity")) { "Show all activity" } }))
            }
            Ok(_) => (empty("Nothing has run yet", html! {
                p { "Every command is recorded here, without its text or output." }
                @if page.may(Right::Member) { a.button.primary href="/account/api-tokens/new" { "Connect an assistant" } }
            })),
        }
    };
    Ok(layout::full(page, "Activity", exports(page, "/activity"), content))
}

pub fn record_table(page: &Page, records: &[Execution]) -> Markup {
    let rows = html! { @for record in records { tr {
        @let is_own = record.fingerprint.is_some();
        td { @if is_own { a href=(page.url(&format!("/activity/{}", record.id))) { (time(record.started_at)) } } @else { (time(record.started_at)) } }
        td { (record.server_name) }
        td { (if is_own { &record.token_name } else { &record.account_name }.as_deref().unwrap_or("A deleted account")) }
        td { (tool(record)) }
        td { (outcome(record)) }
        td.end { (duration(record)) }
    } } };
    table(&["Started", "Server", "By", "Tool", "Outcome", "Took"], rows)
}

fn tool(record: &Execution) -> Markup {
    html! {
        code { (record.tool) }
        @if let Some(label) = &record.label { .hint { bdi { (label) } } }
        @if record.step.is_some() { .hint { "Only its reading step" } }
        @if let Some(program) = &record.program { .hint { code { (program) " " (record.operation.as_deref().unwrap_or_default()) } } }
    }
}

fn outcome(record: &Execution) -> Markup {
    match (record.state, record.exit_code) {
        (State::Running, _) => badge("warn", "Running"),
        (State::Finished, Some(0)) => badge("good", "Succeeded"),
        (State::Finished, Some(crate::script::REFUSED)) if !record.tool.starts_with("run_") => {
            html! { (badge("bad", "Exit 120")) " " span.hint { "how this tool's checks on the server refuse" } }
        }
        (State::Finished, code) => badge("bad", &format!("Exit {}", code.unwrap_or(-1))),
        (State::Unknown, _) => badge("warn", "Unknown"),
        (State::NotRun, _) => {
            html! { (badge("bad", "Did not run")) " " span.hint { (record.error.as_deref().unwrap_or_default()) } }
        }
    }
}

fn duration(record: &Execution) -> String {
    record
        .duration_ms
        .map_or_else(String::new, |ms| if ms < 1000 { format!("{ms} ms") } else { format!("{:.1} s", ms as f64 / 1e3) })
}

pub async fn record(page: &Page) -> Result<Response> {
    let record = page.perform::<GetExecution>().await?;
    let filtered = |query: String| page.url(&format!("/activity?{query}"));
    let content = html! {
        section.card {
            dl {
                dt { "Outcome" } dd { (outcome(&record)) @if record.timed_out { " It outlasted its caller's wait." } }
                dt { "Started" } dd { (time(record.started_at)) }
                @if let Some(at) = record.ended_at { dt { "Ended" } dd { (time(at)) " " span.hint { (duration(&record)) } } }
                dt { "Server" } dd { a href=(filtered(format!("server={}", record.server_id))) { (record.server_name) } }
                @if let Some((id, name)) = record.token_id.zip(record.token_name.as_ref()) {
                    dt { "Token" } dd { a href=(filtered(format!("token_id={id}"))) { (name) } }
                }
                dt { "Tool" } dd { (tool(&record)) }
                dt { "Length" } dd { (record.command_chars) " characters" }
                @if let Some(fingerprint) = &record.fingerprint {
                    dt { "Fingerprint" }
                    dd { code { (fingerprint) } br; a href=(filtered(format!("fingerprint={fingerprint}"))) { "All runs of the same command" } }
                }
                dt { "Execution id" } dd { code { (record.id) } }
                @if let Some(id) = record.request_id { dt { "Request id" } dd { code { (id) } } }
            }
            p.hint { "The command's text and output are never stored." }
        }
    };
    Ok(layout::full(page, "Record", html! {}, content))
}

pub async fn events(page: &Page) -> Result<Response> {
    let events = unless_invalid(page.perform_with::<ListEvents>(period(page)).await)?;
    let content = html! {
        form.filters method="get" role="search" { (page.select("By", "actor_kind", &ACTORS)) (period_inputs(page)) button { "Filter" } }
        @match events {
            Err(mistake) => (mistake),
            Ok(events) if events.items.is_empty() => (empty("No event matches", html! { a href=(page.url("/audit-log")) { "Show all events" } })),
            Ok(events) => {
                (table(&["Time", "Who", "What", "From"], html! { @for event in &events.items { tr {
                    td { (time(event.at)) }
                    td {
                        @match event.actor_kind {
                            ActorKind::Token => a href=(page.url(&format!("/activity?token_id={}", event.actor))) { "A token" },
                            ActorKind::Staff => (badge("warn", &event.actor)),
                            ActorKind::Person | ActorKind::Operator => (event.actor),
                        }
                    }
                    td { (sentence(&event.action.replace("sign_", "sign-").replace(['.', '_'], " ")).trim_end_matches('.')) .hint { (event.detail) } }
                    td { (event.address) }
                } } }))
                (page.pager(events.next.as_deref()))
            }
        }
    };
    Ok(layout::full(page, "Audit log", exports(page, "/audit-log"), content))
}

pub async fn export_records(page: &Page) -> Result<Response> {
    let mut arguments = page.arguments::<ListExecutions>(record_filters(page).await?)?;
    arguments.extend(page.values("format").map(|format| ("format".to_owned(), format.into())));
    export::<ListExecutions, _>(page.account()?.clone(), "executions", arguments).await
}

pub async fn export_events(page: &Page) -> Result<Response> {
    let mut arguments = page.arguments::<ListEvents>(period(page))?;
    arguments.extend(page.values("format").map(|format| ("format".to_owned(), format.into())));
    export::<ListEvents, _>(page.account()?.clone(), "events", arguments).await
}
