//! A person's own password, second factor, sign-ins and accounts.

use axum::response::Response;
use maud::{Markup, html};

use super::layout;
use super::link::new_password;
use super::page::{Page, redirect};
use super::sign_in::{AfterSignIn, enter, unless_recent};
use super::widgets::{ago, badge, input, snippet, table};
use crate::error::{Code, Error, Result};
use crate::people::sign_ins::{SignIn, Way};
use crate::people::{Email, password, second_factor};

pub async fn show(page: &Page) -> Result<Response> {
    let (app, me) = (page.app(), page.signed_in()?);
    let (accounts, browsers) = (me.accounts(app).await?, me.browsers(app).await?);
    let unconfirmed = if me.is_recent { second_factor::unconfirmed(app, me).await? } else { None };
    let content = html! {
        @if me.staff && !me.has_second_factor {
            p.notice.warn { "The support console opens once you have set up two-factor authentication." }
        } @else if !me.staff && accounts.is_empty() {
            p.notice.warn { "You are not a member of any account. Ask an owner for an invitation." }
        }
        @if accounts.len() > 1 {
            section.card {
                h2 { "Your accounts" }
                (table(&["Account", ""], html! { @for (id, name) in &accounts { tr {
                    td { (name) }
                    td.end {
                        @if Some(*id) == me.account_id { (badge("good", "Current")) }
                        @else { (page.form(&format!("/accounts/{id}/enter"), html! { button { "Switch" } })) }
                    }
                } } }))
            }
        }
        section.card { h2 { "Two-factor authentication" } (second_factor_form(page, me, unconfirmed)?) }
        @if me.has_password {
            section.card {
                h2 { "Password" }
                (page.form("/security/password", html! {
                    (input("Current password", "current_password").kind("password", "current-password").on(page))
                    (new_password(page, "New password"))
                    button { "Change password" }
                }))
            }
        }
        section.card {
            h2 { "Where you are signed in" }
            (table(&["Browser", "Address", "Signed in", "Last seen", ""], html! { @for browser in &browsers { tr {
                td title=(browser.browser) { (browser_name(&browser.browser)) }
                td { (browser.address) }
                td data-label="Signed in" { (ago(browser.created_at)) }
                td data-label="Last seen" { (ago(browser.last_seen_at)) }
                td.end {
                    @if browser.id == me.id { (badge("good", "This one")) }
                    @else { (page.form(&format!("/security/sign-ins/{}/end", browser.id), html! { button.danger { "End" } })) }
                }
            } } }))
        }
    };
    Ok(layout::full(page, "Your sign-in", html! {}, content))
}

fn second_factor_form(page: &Page, me: &SignIn, unconfirmed: Option<totp_rs::Totp>) -> Result<Markup> {
    let code = |hint| input("Code", "code").kind("text", "one-time-code").hint(hint).on(page);
    Ok(html! {
        @if me.has_second_factor {
            p { (badge("good", "On")) " Signing in takes a code from your authenticator app." }
            @if !me.staff {
                (page.form("/security/second-factor/remove", html! {
                    (code("An authenticator or recovery code, to turn it off."))
                    button.danger { "Turn off" }
                }))
            }
        } @else if let Some(totp) = unconfirmed {
            p { "Scan this with an authenticator app, or type the key into it." }
            (qr_code(&totp.to_url().map_err(Error::internal)?)?)
            (snippet("Key", &totp.secret().to_base32()))
            (page.form("/security/second-factor/confirm", html! {
                (code("The six digits that the app now shows."))
                button.primary { "Turn on" }
            }))
        } @else {
            p { "With it, a stolen password is not enough to reach your servers." }
            (page.form("/security/second-factor", html! { button.primary { "Set up" } }))
        }
    })
}

fn qr_code(text: &str) -> Result<Markup> {
    let code = qrcode::QrCode::new(text).map_err(Error::internal)?;
    let (width, dots) = (code.width(), code.into_colors());
    let dark = dots.iter().enumerate().filter(|(_, dot)| **dot == qrcode::Color::Dark);
    let path: String = dark.map(|(place, _)| format!("M{} {}h1v1h-1z", place % width, place / width)).collect();
    Ok(
        html! { svg.qr viewBox={ "-4 -4 " (width + 8) " " (width + 8) } role="img" aria-label="QR code" { path d=(path) {} } },
    )
}

fn browser_name(user_agent: &str) -> String {
    let first = |names: &[(&str, &'static str)]| {
        names.iter().find(|(mark, _)| user_agent.contains(mark)).map(|(_, name)| *name)
    };
    let browser = first(&[("Edg", "Edge"), ("Firefox", "Firefox"), ("Chrome", "Chrome"), ("Safari", "Safari")]);
    let system = first(&[
        ("Android", "Android"),
        ("like Mac", "iOS"),
        ("Windows", "Windows"),
        ("Mac", "macOS"),
        ("Linux", "Linux"),
    ]);
    browser
        .zip(system)
        .map_or_else(|| "Another program".to_owned(), |(browser, system)| format!("{browser} on {system}"))
}

pub async fn change_password(page: &Page) -> Result<Response> {
    let me = page.signed_in()?;
    let email = Email::try_from(me.email.clone()).map_err(Error::internal)?;
    let user = password::verify(&page.by, &email, page.field("current_password")).await?;
    let password = password::hash(page.field("password")).await?;
    let mut change = page.by.change(me.account_id).await?;
    password::set(&mut change, user, password).await?;
    change.commit("password.changed", user.0, "").await?;
    enter(page, user, me.account_id, Way::Password, AfterSignIn::Security).await
}

pub async fn begin_second_factor(page: &Page) -> Result<Response> {
    if let Some(elsewhere) = unless_recent(page, AfterSignIn::Security)? {
        return Ok(elsewhere);
    }
    second_factor::begin(page.app(), page.signed_in()?.user_id).await?;
    Ok(redirect("/security"))
}

pub async fn confirm_second_factor(page: &Page) -> Result<Response> {
    let codes = second_factor::confirm(&page.by, page.signed_in()?, page.field("code")).await?;
    let content = html! {
        section.card {
            p { "Two-factor authentication is on. If you lose your device, each of these codes signs you in once." }
            p.notice.warn { "Save them now. They are not shown again." }
            (snippet("Recovery codes", &codes.join("\n")))
            a.button.primary href="/" { "Done" }
        }
    };
    Ok(layout::full(page, "Your recovery codes", html! {}, content))
}

pub async fn remove_second_factor(page: &Page) -> Result<Response> {
    let me = page.signed_in()?;
    if me.staff {
        return Err(Code::Forbidden.with("support staff must keep two-factor authentication on"));
    }
    second_factor::check(&page.by, me, page.field("code")).await?;
    second_factor::remove(&page.by, me.user_id, me.account_id).await?;
    Ok(redirect("/security?done=saved"))
}

pub async fn end_sign_in(page: &Page) -> Result<Response> {
    page.signed_in()?.end(&page.by, page.id("sign_in_id")?).await?;
    Ok(redirect("/security?done=removed"))
}

pub async fn switch_account(page: &Page) -> Result<Response> {
    page.signed_in()?.switch_to(&page.by, page.id("account_id")?).await?;
    Ok(redirect(&AfterSignIn::asked_for(page).path()))
}
