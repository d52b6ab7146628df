//! Asking for a single-use link, and opening one.

use axum::response::Response;
use maud::{Markup, html};

use super::layout;
use super::page::{Page, redirect};
use super::sign_in::{AfterSignIn, enter, sso_link};
use super::widgets::input;
use crate::error::{Error, Result};
use crate::limits::Knock;
use crate::people::links::{Answers, Link, Purpose};
use crate::people::sign_ins::Way;
use crate::people::{invitations, password};

pub fn new_password(page: &Page, label: &str) -> Markup {
    let hint = format!("At least {} characters.", password::LEAST_CHARS);
    input(label, "password").kind("password", "new-password").hint(&hint).on(page)
}

fn email_form(page: &Page, title: &str, purpose: &str) -> Response {
    let content = html! {
        @if page.app().site.mailer.is_some() {
            (page.form(&page.path, html! {
                (input("E-mail", "email").kind("email", "username").hint(purpose).focus().on(page))
                button.primary.wide { "Send the link" }
            }))
        } @else {
            p { "This service sends no mail. Ask its operator for a link." }
        }
        p.links { a href="/sign-in" { "Back to signing in" } }
    };
    layout::narrow(page, title, content)
}

pub async fn reset_form(page: &Page) -> Result<Response> {
    Ok(email_form(page, "Reset your password", "You will get a link with which to choose a new one."))
}

pub async fn ask_for_reset(page: &Page) -> Result<Response> {
    page.app().site.mailer.as_ref().ok_or_else(|| Error::not_found("mail server here"))?;
    invitations::request(page.by.clone(), page.parsed("email")?, Purpose::Reset).await?;
    Ok(redirect("/forgot-password?done=asked"))
}

fn require_open(page: &Page) -> Result<()> {
    let closed =
        || crate::error::Code::NotFound.with("sign-up is closed. Ask an owner of your account for an invitation.");
    page.app().site.open_sign_up.then_some(()).ok_or_else(closed)
}

pub async fn sign_up_form(page: &Page) -> Result<Response> {
    require_open(page).map(|()| email_form(page, "Create an account", "You will get a link with which to go on."))
}

pub async fn ask_to_sign_up(page: &Page) -> Result<Response> {
    require_open(page)?;
    invitations::request(page.by.clone(), page.parsed("email")?, Purpose::SignUp).await?;
    Ok(redirect("/sign-up?done=asked"))
}

async fn open(page: &Page) -> Result<Link> {
    let link = Link::open(page.app(), page.field("secret")).await;
    match &link {
        Ok(link) if link.purpose == Purpose::SignUp => require_open(page)?,
        Ok(_) => {}
        Err(_) => page.app().strangers.count(page.by.visit.address, Knock::BadCredential)?,
    }
    link
}

fn signed_in_user(page: &Page) -> Option<crate::fields::UserId> {
    page.sign_in.as_ref().filter(|sign_in| !sign_in.awaits_code && !sign_in.confined).map(|sign_in| sign_in.user_id)
}

fn takes_password(link: &Link) -> bool {
    link.purpose == Purpose::Reset || (link.purpose != Purpose::SignIn && !link.is_known)
}

pub async fn show(page: &Page) -> Result<Response> {
    let link = open(page).await?;
    let (title, action) = match link.purpose {
        Purpose::Invite => (format!("Join {}", link.account_name.as_deref().unwrap_or_default()), "Join"),
        Purpose::InviteStaff => ("Join the support staff".to_owned(), "Join"),
        Purpose::Reset => ("Choose a new password".to_owned(), "Save and sign in"),
        Purpose::SignIn => ("Sign in".to_owned(), "Continue"),
        Purpose::SignUp | Purpose::FirstOwner => ("Create your account".to_owned(), "Create account"),
    };
    let makes_account = matches!(link.purpose, Purpose::SignUp | Purpose::FirstOwner);
    let must_sign_in = link.is_known
        && !matches!(link.purpose, Purpose::Reset | Purpose::SignIn)
        && signed_in_user(page) != link.user_id;
    let back_here = AfterSignIn::Link(page.field("secret").to_owned());
    let sso = page
        .app()
        .site
        .sso
        .as_ref()
        .filter(|_| matches!(link.purpose, Purpose::Invite | Purpose::InviteStaff) && !link.is_known);
    let content = html! {
        @if let Some(email) = &link.email { p { "As " strong { (email) } } }
        @if must_sign_in {
            a.button.primary.wide href={ "/sign-in" (back_here.query()) } { "Sign in to go on" }
        } @else {
            @if let Some(provider) = sso {
                a.button.wide href=(sso_link(page, &back_here)) { "Continue with " (provider.name) }
                p.or { "or" }
            }
            (page.form(&page.path, html! {
                @if link.email.is_none() { (input("E-mail", "email").kind("email", "username").focus().on(page)) }
                @if makes_account { (input("Account name", "account_name").like("Your company or team").on(page)) }
                @if takes_password(&link) { (new_password(page, "Password")) }
                button.primary.wide { (action) }
            }))
        }
    };
    Ok(layout::narrow(page, &title, content))
}

pub async fn redeem(page: &Page) -> Result<Response> {
    let link = open(page).await?;
    let makes_account = matches!(link.purpose, Purpose::SignUp | Purpose::FirstOwner);
    let stays_signed_in = link.purpose != Purpose::SignIn && !takes_password(&link);
    let way = if link.purpose == Purpose::SignIn { Way::OperatorsLink } else { Way::Link };
    let answers = Answers {
        signed_in_as: signed_in_user(page),
        email: link.email.is_none().then(|| page.parsed("email")).transpose()?,
        account_name: makes_account.then(|| page.parsed("account_name")).transpose()?,
        password: if takes_password(&link) { Some(password::hash(page.field("password")).await?) } else { None },
        identity: None,
    };
    let (user, account) = link.redeem(&page.by, answers).await?;
    if !stays_signed_in {
        return enter(page, user, account, way, AfterSignIn::Home).await;
    }
    // A link that anyone may send must not pass for a recent sign-in.
    if let Some(account) = account {
        page.signed_in()?.switch_to(&page.by, account).await?;
    }
    Ok(redirect("/"))
}
