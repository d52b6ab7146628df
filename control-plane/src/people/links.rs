//! Single-use links. Only a link's digest is stored, and opening one spends nothing until its form is sent.

use chrono::{DateTime, TimeDelta, Utc};
use schemars::JsonSchema;
use serde::Serialize;
use sqlx::PgConnection;

use super::members::{self, Role};
use super::password::{self, Hashed};
use super::sso::{self, Identity};
use super::{Email, new_secret, user_with};
use crate::accounts;
use crate::actor::{Acting, Actor};
use crate::app::App;
use crate::error::{Code, Error, Result};
use crate::fields::{AccountId, InvitationId, MemberId, Name, UserId};
use crate::tokens::TokenDigest;

#[derive(Clone, Copy, PartialEq, sqlx::Type)]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum Purpose {
    Invite,
    InviteStaff,
    Reset,
    SignIn,
    SignUp,
    /// Works only while there is no user at all.
    FirstOwner,
}

pub struct NewLink<'a> {
    pub purpose: Purpose,
    pub email: Option<&'a str>,
    pub account: Option<AccountId>,
    pub role: Option<Role>,
    pub sent_by: Option<MemberId>,
}

#[derive(Serialize, JsonSchema)]
pub struct IssuedLink {
    pub id: InvitationId,
    /// It works once, and is shown this once.
    pub link: String,
    pub expires_at: DateTime<Utc>,
    /// Whether the mail server took it. If not, pass the link on yourself.
    pub mailed: bool,
}

impl<'a> NewLink<'a> {
    pub fn to(email: &'a str, purpose: Purpose) -> Self {
        Self { purpose, email: Some(email), account: None, role: None, sent_by: None }
    }

    /// It replaces an earlier link for the same thing.
    pub async fn issue(self, app: &App, db: &mut PgConnection) -> Result<IssuedLink> {
        let life = match self.purpose {
            Purpose::Invite | Purpose::InviteStaff => TimeDelta::days(7),
            Purpose::FirstOwner => TimeDelta::days(1),
            Purpose::Reset | Purpose::SignUp => TimeDelta::hours(1),
            Purpose::SignIn => TimeDelta::minutes(5),
        };
        let (id, secret, expires_at) = (InvitationId::new(), new_secret()?, Utc::now() + life);
        sqlx::query(
            "WITH replaced AS (
                 DELETE FROM links WHERE purpose = $3 AND purpose NOT IN ('reset', 'sign_in')
                     AND (email = $4 OR email IS NULL) AND account_id IS NOT DISTINCT FROM $5
             )
             INSERT INTO links VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
        )
        .bind(id)
        .bind(TokenDigest::of(&secret))
        .bind(self.purpose)
        .bind(self.email)
        .bind(self.account)
        .bind(self.role)
        .bind(self.sent_by)
        .bind(expires_at)
        .execute(db)
        .await?;
        Ok(IssuedLink { id, link: format!("{}link/{secret}", app.public_url), expires_at, mailed: false })
    }
}

/// A link for the first owner, unless somebody has an account already.
pub async fn for_first_owner(app: &App) -> Result<Option<String>> {
    let mut db = app.db.pool.acquire().await?;
    if sqlx::query("SELECT FROM users LIMIT 1").fetch_optional(&mut *db).await?.is_some() {
        return Ok(None);
    }
    let link = NewLink { email: None, ..NewLink::to("", Purpose::FirstOwner) };
    Ok(Some(link.issue(app, &mut db).await?.link))
}

#[derive(sqlx::FromRow)]
pub struct Link {
    id: InvitationId,
    pub purpose: Purpose,
    pub email: Option<String>,
    account_id: Option<AccountId>,
    pub account_name: Option<String>,
    role: Option<Role>,
    /// The user with that address, if there is one.
    pub user_id: Option<UserId>,
    /// Whether that user has a way to sign in. If so, an invitation alone is not enough to act as them.
    pub is_known: bool,
}

/// What the person who opened a link brings to it.
#[derive(Default)]
pub struct Answers {
    pub signed_in_as: Option<UserId>,
    pub password: Option<Hashed>,
    pub identity: Option<Identity>,
    pub email: Option<Email>,
    pub account_name: Option<Name>,
}

impl Link {
    pub async fn open(app: &App, secret: &str) -> Result<Self> {
        let link = sqlx::query_as(
            "SELECT l.*, a.name AS account_name, u.id AS user_id,
                 u.password_hash IS NOT NULL OR EXISTS (SELECT FROM identities WHERE user_id = u.id)
                     OR EXISTS (SELECT FROM members WHERE user_id = u.id) AS is_known
             FROM links l LEFT JOIN accounts a ON a.id = l.account_id LEFT JOIN users u ON u.email = l.email
             WHERE digest = $1 AND expires_at > now() AND (purpose <> 'first_owner' OR NOT EXISTS (SELECT FROM users))",
        );
        link.bind(TokenDigest::of(secret)).fetch_optional(&app.db.pool).await?.ok_or_else(spent)
    }

    /// Spends the link and does what it is for. Returns the user, and the account to enter.
    pub async fn redeem(self, by: &Acting, answers: Answers) -> Result<(UserId, Option<AccountId>)> {
        let email = self
            .email
            .as_deref()
            .or(answers.email.as_deref())
            .ok_or_else(|| Error::invalid("give your e-mail address"))?;
        let new_account = match (self.purpose, &answers.account_name) {
            (Purpose::SignUp | Purpose::FirstOwner, Some(name)) => Some((name, accounts::new_key(&by.app).await?)),
            (Purpose::SignUp | Purpose::FirstOwner, None) => return Err(Error::invalid("give the account a name")),
            _ => None,
        };
        let by = Acting { actor: Actor::Person { email: email.to_owned() }, ..by.clone() };
        let mut change = by.change(self.account_id).await?;
        let spending = sqlx::query("DELETE FROM links WHERE id = $1 RETURNING id").bind(self.id);
        spending.fetch_optional(change.db()).await?.ok_or_else(spent)?;
        let user = match self.purpose {
            Purpose::Reset | Purpose::SignIn => self.user_id.ok_or_else(spent)?,
            _ => user_with(change.db(), email, self.purpose == Purpose::InviteStaff).await?,
        };
        match (self.purpose, answers.password, answers.identity) {
            (Purpose::SignIn, ..) => {}
            (Purpose::Reset, Some(password), _) => password::set(&mut change, user, password).await?,
            (Purpose::Reset, None, _) => return Err(Error::invalid("choose a password")),
            _ if self.is_known && answers.signed_in_as == Some(user) => {}
            _ if self.is_known => return Err(Code::Forbidden.with(format!("sign in as {email} first"))),
            (_, Some(password), _) => password::set(&mut change, user, password).await?,
            (_, _, Some(identity)) => sso::attach(change.db(), user, &identity).await?,
            _ => return Err(Error::invalid("choose a password")),
        }
        if let Some((name, key)) = new_account {
            change.account = Some(accounts::insert(change.db(), key, name, None).await?.id);
        }
        match (self.purpose, change.account) {
            (Purpose::Invite | Purpose::SignUp | Purpose::FirstOwner, Some(account)) => {
                members::join(change.db(), account, user, self.role.unwrap_or(Role::Owner)).await?;
            }
            (Purpose::Reset, _) => {
                let first = sqlx::query_scalar("SELECT account_id FROM members WHERE user_id = $1 ORDER BY id LIMIT 1");
                change.account = first.bind(user).fetch_optional(change.db()).await?;
            }
            _ => {}
        }
        let (account, action) = match self.purpose {
            Purpose::Invite => (change.account, "member.joined"),
            Purpose::InviteStaff => (None, "staff.joined"),
            Purpose::Reset => (change.account, "password.reset"),
            Purpose::SignIn => (change.account, "sign_in_link.used"),
            Purpose::SignUp | Purpose::FirstOwner => (change.account, "account.created"),
        };
        change.commit(action, user.0, "").await?;
        Ok((user, account))
    }
}

fn spent() -> Error {
    Code::NotFound.with("this link has expired or has been used. Ask for a new one.")
}
