//! Support staff, and their search for an account.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::invitations::{MAILING_DEADLINE, send};
use super::links::{IssuedLink, Purpose};
use super::{Email, sso, user_with};
use crate::actor::{Acting, Operator};
use crate::error::{Error, Result};
use crate::fields::{AccountId, Cursor, ExecutionId, ExternalId, Page, PageSize, SearchText, UserId};
use crate::operation::Operation;
use crate::servers::address::Address;

/// Invite someone to the support console. They must set up a second factor before they see anything.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InviteStaff {
    email: Email,
    /// With `subject`, the OpenID Connect identity that they sign in with.
    issuer: Option<ExternalId>,
    subject: Option<ExternalId>,
}

impl Operation for InviteStaff {
    type Context = Operator;
    type Output = IssuedLink;
    const DEADLINE: Option<std::time::Duration> = MAILING_DEADLINE;

    async fn perform(self, Operator(by): &Operator) -> Result<IssuedLink> {
        let mut change = by.change(None).await?;
        let user = user_with(change.db(), &self.email, true).await?;
        sso::attach_given(change.db(), user, self.issuer, self.subject).await?;
        change.commit("staff.added", user.0, &self.email).await?;
        send(by, &self.email, Purpose::InviteStaff, None).await
    }
}

#[derive(Serialize, JsonSchema, sqlx::FromRow)]
pub struct Staff {
    id: UserId,
    email: String,
    #[sqlx(rename = "totp_confirmed")]
    second_factor: bool,
    created_at: DateTime<Utc>,
}

/// List the support staff.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListStaff {
    #[serde(default)]
    cursor: Cursor,
    #[serde(default)]
    limit: PageSize,
}

impl Operation for ListStaff {
    type Context = Operator;
    type Output = Page<Staff>;

    async fn perform(self, Operator(by): &Operator) -> Result<Page<Staff>> {
        let staff =
            sqlx::query_as("SELECT * FROM users WHERE staff AND ($1::uuid IS NULL OR id > $1) ORDER BY id LIMIT $2");
        let staff = staff.bind(self.cursor.key::<UserId>()?).bind(self.limit.rows_to_fetch());
        Ok(self.limit.page(staff.fetch_all(&by.app.db.pool).await?, |staff: &Staff| staff.id))
    }
}

/// Remove someone from the support staff, and end their sign-ins.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveStaff {
    staff_id: UserId,
}

impl Operation for RemoveStaff {
    type Context = Operator;
    type Output = ();

    async fn perform(self, Operator(by): &Operator) -> Result<()> {
        let mut change = by.change(None).await?;
        let removed = sqlx::query_scalar(
            "WITH removed AS (DELETE FROM users WHERE staff AND id = $1 RETURNING email),
                 unused AS (DELETE FROM links WHERE email IN (TABLE removed))
             TABLE removed",
        );
        let email: Option<String> = removed.bind(self.staff_id).fetch_optional(change.db()).await?;
        change
            .commit("staff.removed", self.staff_id.0, &email.ok_or_else(|| Error::not_found("member of staff"))?)
            .await
    }
}

#[derive(sqlx::FromRow)]
pub struct Found {
    pub id: AccountId,
    pub name: String,
    pub suspended: bool,
    pub matched: String,
    pub execution_id: Option<ExecutionId>,
}

/// The text itself is not recorded, since it may be a whole token.
pub async fn find_accounts(by: &Acting, text: &SearchText) -> Result<Vec<Found>> {
    by.app.outcomes.store(&by.app.db).await?;
    let host = Address::try_from(text.to_string()).ok().map(|address| address.host);
    let found = sqlx::query_as::<_, Found>(
        "SELECT DISTINCT a.id, a.name, a.suspended, matched, execution_id
         FROM (
             (SELECT id, 'name' AS matched, NULL::uuid AS execution_id FROM accounts WHERE strpos(lower(name), $1) > 0 LIMIT 50)
             UNION ALL SELECT id, 'account id', NULL FROM accounts WHERE id = $2 OR lower(external_id) = $1
             UNION ALL SELECT account_id, 'member', NULL FROM members JOIN users u ON u.id = user_id WHERE email = $3
             UNION ALL (SELECT DISTINCT account_id, 'server address', NULL::uuid FROM servers WHERE host = $4 LIMIT 50)
             UNION ALL SELECT account_id, 'server id', NULL FROM servers WHERE id = $2
             UNION ALL (SELECT account_id, 'token prefix', NULL FROM tokens
                        WHERE $1 LIKE 'lg_\\_____%' AND prefix BETWEEN left($1, 12) AND rpad(left($1, 12), 12, 'z') LIMIT 50)
             UNION ALL SELECT account_id, 'execution id', id FROM executions WHERE id = $2
             UNION ALL SELECT account_id, 'request id', id FROM executions WHERE request_id = $2 AND ended_at IS NOT NULL
             UNION ALL SELECT account_id, 'request id', id FROM executions WHERE request_id = $2 AND ended_at IS NULL
             UNION ALL SELECT account_id, 'request id, in the audit log', NULL FROM events WHERE request_id = $2
         ) hit
         JOIN accounts a USING (id)
         ORDER BY a.name LIMIT 50",
    );
    let found =
        found.bind(text).bind(text.parse::<Uuid>().ok()).bind(Email::try_from(text.to_string()).ok()).bind(host);
    let found = found.fetch_all(&by.app.db.pool).await?;
    by.record(None, "accounts.searched", None, &format!("{} found", found.len())).await?;
    Ok(found)
}

/// The customer sees that staff looked. One event stands for a quarter of an hour of looking.
pub async fn note_viewing(by: &Acting, account: AccountId) -> Result<()> {
    let seen_lately = sqlx::query_scalar(
        "SELECT EXISTS (
             SELECT FROM events WHERE account_id = $1 AND actor_kind = 'staff' AND actor = $2 AND action = 'account.viewed'
                 AND id > first_id_at(now() - interval '15 minutes')
         ) FROM accounts WHERE id = $1",
    );
    match seen_lately.bind(account).bind(by.actor.kind_and_name().1).fetch_optional(&by.app.db.pool).await? {
        None => Err(Error::not_found("account")),
        Some(true) => Ok(()),
        Some(false) => by.record(Some(account), "account.viewed", None, "").await,
    }
}
