//! The links that go to people's mail: invitations, password resets and sign-ups.

use std::time::Duration;

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::links::{IssuedLink, NewLink, Purpose};
use super::members::Role;
use super::{Email, second_factor};
use crate::actor::{Acting, InAccount, Operator, Right};
use crate::error::{Error, Result};
use crate::fields::{AccountId, Cursor, InvitationId, Page, PageSize, UserId};
use crate::limits::{Knock, Limit};
use crate::operation::Operation;

const INVITATIONS_PER_MINUTE: usize = 10;
const REQUESTS_PER_MINUTE: usize = 2;
/// Room for the mail server's own time-out.
pub const MAILING_DEADLINE: Option<Duration> = Some(Duration::from_secs(30));

/// Invite someone to an account. Inviting them again replaces the link.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Invite {
    email: Email,
    role: Role,
}

impl Operation for Invite {
    type Context = InAccount;
    type Output = IssuedLink;
    const DEADLINE: Option<Duration> = MAILING_DEADLINE;

    async fn perform(self, cx: &InAccount) -> Result<IssuedLink> {
        let (app, is_operator) = (&cx.by.app, cx.by.actor.has(Right::Operator));
        if !is_operator {
            app.limiter.take_by_name(&cx.account.to_string(), Limit::Mails, INVITATIONS_PER_MINUTE).await?;
        }
        let mut change = cx.change(Right::Owner).await?;
        let (account, role, sent_by) = (Some(cx.account), Some(self.role), cx.by.actor.member());
        let link = NewLink { account, role, sent_by, ..NewLink::to(&self.email, Purpose::Invite) }
            .issue(app, change.db())
            .await?;
        change.commit("member.invited", link.id.0, &format!("{} as {}", &*self.email, <&str>::from(self.role))).await?;
        let link = mail(&cx.by, &self.email, Purpose::Invite, link).await;
        // Whoever holds the link can become the user with that address, so a customer never sees it.
        Ok(IssuedLink { link: if is_operator { link.link } else { String::new() }, ..link })
    }
}

#[derive(Serialize, JsonSchema, sqlx::FromRow)]
pub struct Invitation {
    pub id: InvitationId,
    pub email: String,
    pub role: Role,
    pub expires_at: DateTime<Utc>,
}

/// List an account's open invitations. Without a mail server, `create` them again to get a link to pass on.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListInvitations {
    #[serde(default)]
    cursor: Cursor,
    #[serde(default)]
    limit: PageSize,
}

impl Operation for ListInvitations {
    type Context = InAccount;
    type Output = Page<Invitation>;

    async fn perform(self, cx: &InAccount) -> Result<Page<Invitation>> {
        let open = sqlx::query_as(
            "SELECT * FROM links WHERE account_id = $1 AND purpose = 'invite' AND expires_at > now()
                 AND ($2::uuid IS NULL OR id > $2) ORDER BY id LIMIT $3",
        );
        let open = open.bind(cx.account).bind(self.cursor.key::<InvitationId>()?).bind(self.limit.rows_to_fetch());
        Ok(self.limit.page(open.fetch_all(cx.db()).await?, |invitation: &Invitation| invitation.id))
    }
}

/// Withdraw an invitation.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WithdrawInvitation {
    invitation_id: InvitationId,
}

impl Operation for WithdrawInvitation {
    type Context = InAccount;
    type Output = ();

    async fn perform(self, cx: &InAccount) -> Result<()> {
        let mut change = cx.change(Right::Owner).await?;
        let withdrawn = sqlx::query_scalar(
            "DELETE FROM links WHERE account_id = $1 AND id = $2 AND purpose = 'invite' RETURNING email",
        );
        let email: Option<String> =
            withdrawn.bind(cx.account).bind(self.invitation_id).fetch_optional(change.db()).await?;
        change
            .commit("invitation.withdrawn", self.invitation_id.0, &email.ok_or_else(|| Error::not_found("invitation"))?)
            .await
    }
}

/// Make a link with which a user chooses a new password.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResetPassword {
    email: Email,
    /// Also turn their two-factor authentication off, for someone who has lost it and their recovery codes.
    remove_second_factor: Option<bool>,
}

impl Operation for ResetPassword {
    type Context = Operator;
    type Output = IssuedLink;
    const DEADLINE: Option<Duration> = MAILING_DEADLINE;

    async fn perform(self, Operator(by): &Operator) -> Result<IssuedLink> {
        let (user, account, _) = find_user(by, &self.email).await?.ok_or_else(|| Error::not_found("user"))?;
        if self.remove_second_factor == Some(true) {
            second_factor::remove(by, user, account).await?;
        }
        send(by, &self.email, Purpose::Reset, account).await
    }
}

/// Someone asks for a reset or a sign-up link. The answer, and its timing, are the same whoever they name.
pub async fn request(by: Acting, email: Email, purpose: Purpose) -> Result<()> {
    by.app.strangers.count(by.visit.address, Knock::SignIn)?;
    by.app.limiter.take_by_name(&email, Limit::Mails, REQUESTS_PER_MINUTE).await?;
    let by = by.into_visitor();
    tokio::spawn(async move {
        match (purpose, find_user(&by, &email).await?) {
            // A user of the provider's own login gets no second way in by asking for it.
            (Purpose::Reset, Some((_, account, true))) => send(&by, &email, purpose, account).await.map(drop),
            (Purpose::SignUp, _) => send(&by, &email, purpose, None).await.map(drop),
            _ => Ok(()),
        }
    });
    Ok(())
}

/// The user, their first account, and whether they have a password.
async fn find_user(by: &Acting, email: &Email) -> Result<Option<(UserId, Option<AccountId>, bool)>> {
    let user = sqlx::query_as(
        "SELECT id, (SELECT account_id FROM members WHERE user_id = users.id ORDER BY id LIMIT 1), password_hash IS NOT NULL
         FROM users WHERE email = $1",
    );
    Ok(user.bind(email).fetch_optional(&by.app.db.pool).await?)
}

pub(super) async fn send(
    by: &Acting,
    email: &Email,
    purpose: Purpose,
    account: Option<AccountId>,
) -> Result<IssuedLink> {
    let mut change = by.change(account).await?;
    let link = NewLink::to(email, purpose).issue(&by.app, change.db()).await?;
    let action = match purpose {
        Purpose::Reset => "password_reset.asked",
        Purpose::InviteStaff => "staff.invited",
        _ => "sign_up.asked",
    };
    change.commit(action, link.id.0, email).await?;
    Ok(mail(by, email, purpose, link).await)
}

/// The text holds nothing that a customer wrote, so Longarm cannot be used to send messages.
async fn mail(by: &Acting, to: &Email, purpose: Purpose, link: IssuedLink) -> IssuedLink {
    let Some(mailer) = &by.app.site.mailer else { return link };
    let product = &by.app.site.product_name;
    let (subject, purpose) = match purpose {
        Purpose::Reset => (format!("Reset your {product} password"), "choose a new password"),
        Purpose::SignUp => (format!("Finish signing up to {product}"), "create your account"),
        _ => (format!("You are invited to {product}"), "see the invitation and accept it"),
    };
    let text = format!(
        "Open this link to {purpose}:\n\n{}\n\nIt works once, until {}.\nIf you did not expect it, ignore this message.\n",
        link.link,
        link.expires_at.format("%-d %B %Y, %H:%M UTC")
    );
    IssuedLink { mailed: mailer.send(to, &subject, text).await, ..link }
}
