//! Where a person decides what an OAuth client may do.

use axum::http::header::CONTENT_SECURITY_POLICY;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};

use super::page::{Page, redirect};
use super::sign_in::{AfterSignIn, unless_recent};
use super::widgets::{hidden, sentence};
use super::{layout, tokens};
use crate::error::Result;
use crate::oauth::Parameters;
use crate::oauth::authorization::{self, Begun, Request};
use crate::operation::parse;
use crate::tokens::Scope;

pub async fn begin(page: &Page) -> Result<Response> {
    Ok(match authorization::begin(&page.by, &Parameters::parse(page.query.as_bytes())).await? {
        Begun::Waiting(secret) => redirect(&format!("/account/consent/{secret}")),
        Begun::Refused { back, is_trusted: true, .. } => redirect(&back),
        Begun::Refused { cause, back, host, .. } => {
            let content = html! { p role="alert" { (sentence(&cause)) } a.button href=(back) { "Return to " (host) } };
            (StatusCode::BAD_REQUEST, layout::narrow(page, "The client's request is faulty", content)).into_response()
        }
    })
}

fn back_here(page: &Page) -> AfterSignIn {
    AfterSignIn::Consent(page.field("request").to_owned())
}

pub async fn show(page: &Page) -> Result<Response> {
    let request = Request::open(page.app(), page.field("request")).await?;
    if let Some(elsewhere) = unless_recent(page, back_here(page))? {
        return Ok(elsewhere);
    }
    let (me, destination) = (page.signed_in()?, request.redirect()?);
    let accounts = if me.confined { Vec::new() } else { me.accounts(page.app()).await? };
    let url = format!("/account/consent/{}", page.field("request"));
    let content = html! {
        dl {
            dt { "Client" }
            dd {
                strong { (request.client_name) }
                @if let Some(publisher) = request.publisher() { ", described by " (publisher) .hint { code { (request.client_id) } } }
                @else { .hint { "It chose this name itself; nobody has checked it." } }
            }
            dt { "Returns to" } dd { strong { (destination.host()) } .hint { code { (destination.as_str()) } } }
            dt { "Account" } dd { strong { (me.account_name.as_deref().unwrap_or_default()) } .hint { "as " (me.email) } }
        }
        @if accounts.len() > 1 {
            details {
                summary { "Use another account" }
                .actions {
                    @for (id, name) in accounts.iter().filter(|(id, _)| Some(*id) != me.account_id) {
                        (page.form(&format!("/accounts/{id}/enter"), html! { (hidden("next", &back_here(page).word())) button { (name) } }))
                    }
                }
            }
        }
        p.notice {
            @if destination.is_local() { "Access goes to a program on this computer, and any program there can ask in this name. " }
            "Allow it only if you have just started connecting it yourself."
        }
        (page.form(&url, html! {
            (tokens::scope_choice(page, &request.scopes))
            (what_it_will_lack(&request.scopes))
            p { "Unless you limit it, what you tick applies to every server of the account." }
            (tokens::server_choice(page).await?)
            .actions { button.primary { "Allow" } button formaction={ (url) "/deny" } { "Deny" } }
        }))
    };
    let mut response = layout::narrow(page, "Connect an assistant", html! { .consent { (content) } });
    // Browsers apply form-action to every redirect after the form, and the client's own lead anywhere.
    let policy = HeaderValue::try_from(super::POLICY.replace("form-action 'self'; ", ""));
    response.headers_mut().extend(policy.ok().map(|policy| (CONTENT_SECURITY_POLICY, policy)));
    Ok(response)
}

/// The default ticks allow no command. A person who keeps them would otherwise learn that from `missing_scope`.
fn what_it_will_lack(asked: &[Scope]) -> Markup {
    html! {
        p {
            @if asked.contains(&Scope::ServersExec) { "Without “Run commands as root”, it" } @else { "It has not asked to run commands as root, so it" }
            " cannot run commands of its own, or read or change files. "
            @if asked.contains(&Scope::ServersCli) { "Without “Run approved operations”, it cannot use the programs that an owner has listed. " }
            "To give it more later, revoke it under Connected assistants, then sign in from the assistant again, or give it an API token."
        }
    }
}

pub async fn allow(page: &Page) -> Result<Response> {
    let request = Request::open(page.app(), page.field("request")).await?;
    if let Some(elsewhere) = unless_recent(page, back_here(page))? {
        return Ok(elsewhere);
    }
    let mut rights = tokens::chosen_rights(page).await?;
    let (scopes, servers) = (parse(rights["scopes"].take())?, parse(rights["server_ids"].take())?);
    Ok(redirect(&request.allow(page.account()?, scopes, servers).await?))
}

pub async fn deny(page: &Page) -> Result<Response> {
    Ok(redirect(&Request::open(page.app(), page.field("request")).await?.deny(page.account()?).await?))
}
