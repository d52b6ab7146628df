//! Connected assistants: OAuth consents and temporary grants.

use axum::response::Response;
use maud::{Markup, html};
use serde_json::json;

use super::page::Page;
use super::sign_in::unless_recent_on_server;
use super::widgets::{empty, snippet, time};
use super::{client_settings, layout, tokens};
use crate::error::Result;
use crate::oauth;
use crate::tokens::grants::CreateGrant;
use crate::tokens::{ListTokens, RevokeToken};

pub async fn list(page: &Page) -> Result<Response> {
    let grants = page.perform_with::<ListTokens>(json!({ "kinds": ["oauth", "grant"] })).await?;
    let url = oauth::resource(page.app());
    let how = html! {
        p { "Add this URL as a connector in Claude, ChatGPT or another client. It sends you here to choose what it may do." }
        (snippet("URL", &url))
    };
    let content = html! {
        @if grants.items.is_empty() {
            (empty("No assistant has signed in yet", how))
        } @else {
            (tokens::token_table(page, &grants.items, "/assistants"))
            (page.pager(grants.next.as_deref()))
            @if page.inspected.is_none() { section.card { h2 { "Connect another" } (how) } }
        }
        @if page.inspected.is_none() { section.card { h2 { "Settings for each client" } (client_settings::for_sign_in(&url)) } }
        p.hint { "Assistants that were given a token of their own are under " a href=(page.url("/api-tokens")) { "API tokens" } "." }
    };
    Ok(layout::full(page, "Connected assistants", html! {}, content))
}

pub async fn revoke(page: &Page) -> Result<Response> {
    page.perform::<RevokeToken>().await?;
    super::jobs::after_revoking(page, "/assistants").await
}

pub fn grant_form(page: &Page, server_url: &str) -> Markup {
    html! {
        section.card {
            h2 { "Temporary access" }
            p { "A URL and a token for this server alone, which stop working by themselves." }
            details open[page.values("minutes").next().is_some()] {
                summary { "Give temporary access" }
                (page.form(&format!("{server_url}/grants"), html! {
                    (tokens::scope_choice(page, &oauth::SCOPES))
                    (page.select("Lasts", "minutes", &[("60", "1 hour"), ("30", "30 minutes"), ("10", "10 minutes")]))
                    button.primary { "Create access" }
                }))
            }
        }
    }
}

pub async fn create_grant(page: &Page) -> Result<Response> {
    if let Some(elsewhere) = unless_recent_on_server(page)? {
        return Ok(elsewhere);
    }
    let scopes = tokens::chosen_rights(page).await?["scopes"].take();
    let grant = page.perform_with::<CreateGrant>(json!({ "scopes": scopes })).await?;
    let (record, token) = (&grant.new.record, grant.new.token.reveal());
    let content = html! {
        section.card {
            p.notice.warn { "Copy the token now. It is not shown again" @if let Some(at) = record.expires_at { ", and works until " (time(at)) " UTC" } "." }
            dl.snippets {
                dt { "URL" } dd { (snippet("URL", &grant.url)) }
                dt { "Token" } dd { (snippet("Token", token)) }
            }
        }
        section.card { h2 { "Connect your assistant" } (client_settings::for_token(&grant.url, token)) }
        a.button href="/account/assistants" { "Done" }
    };
    Ok(layout::full(page, &record.name, html! {}, content))
}
