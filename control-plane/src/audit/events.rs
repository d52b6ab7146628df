//! Security-relevant acts, by anyone.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, PgPool};
use uuid::Uuid;

use super::{Part, proof};
use crate::actor::{Acting, Actor, InAccount, Operator};
use crate::error::{Code, Result};
use crate::fields::{AccountId, Cursor, EventId, Moment, Page, PageSize, RequestId};
use crate::operation::Operation;

/// `detail` never holds a command or a secret.
pub struct Act<'a> {
    pub account: Option<AccountId>,
    pub action: &'a str,
    pub subject: Option<Uuid>,
    pub detail: &'a str,
}

impl Act<'_> {
    pub async fn record(&self, by: &Acting, db: &mut PgConnection) -> Result<()> {
        let (id, (kind, name)) = (EventId::new(), by.actor.kind_and_name());
        sqlx::query(
            "WITH queued AS (INSERT INTO unsealed VALUES ($1, $10, $11))
             INSERT INTO events (id, account_id, actor_kind, actor, action, subject_id, detail, address, request_id)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
        )
        .bind(id)
        .bind(self.account)
        .bind(kind)
        .bind(name)
        .bind(self.action)
        .bind(self.subject)
        .bind(self.detail)
        .bind(
            Some(by.visit.address)
                .filter(|address| !address.is_unspecified())
                .map(|address| address.to_string())
                .unwrap_or_default(),
        )
        .bind(by.visit.id)
        .bind(Part::Event)
        .bind(proof(&by.app.keys.fingerprint.first(), id.0, Part::Event))
        .execute(db)
        .await?;
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema, sqlx::Type, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum ActorKind {
    Person,
    Token,
    Staff,
    Operator,
}

#[derive(Serialize, JsonSchema, sqlx::FromRow)]
pub struct Event {
    pub id: EventId,
    pub at: DateTime<Utc>,
    pub account_id: Option<AccountId>,
    pub actor_kind: ActorKind,
    /// An e-mail address or a token's id.
    pub actor: String,
    /// Such as `token.created`.
    pub action: String,
    /// The id of what was acted on.
    pub subject_id: Option<Uuid>,
    pub detail: String,
    /// Where the request came from.
    pub address: String,
    pub request_id: RequestId,
}

/// List an account's audit events, newest first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListEvents {
    actor_kind: Option<ActorKind>,
    /// From this date or time on.
    since: Option<Moment>,
    /// Before this date or time.
    until: Option<Moment>,
    #[serde(default)]
    cursor: Cursor,
    #[serde(default)]
    limit: PageSize,
}

impl ListEvents {
    async fn of(self, db: &PgPool, account: Option<AccountId>) -> Result<Page<Event>> {
        let events = sqlx::query_as(
            "SELECT * FROM events
             WHERE (account_id = $1 OR ($1 IS NULL AND account_id IS NULL)) AND ($2::text IS NULL OR actor_kind = $2)
                 AND ($3::timestamptz IS NULL OR id >= first_id_at($3))
                 AND ($4::timestamptz IS NULL OR id < first_id_at($4)) AND ($5::uuid IS NULL OR id < $5)
             ORDER BY id DESC LIMIT $6",
        )
        .bind(account)
        .bind(self.actor_kind)
        .bind(self.since)
        .bind(self.until)
        .bind(self.cursor.key::<EventId>()?)
        .bind(self.limit.rows_to_fetch())
        .fetch_all(db)
        .await?;
        Ok(self.limit.page(events, |event: &Event| event.id))
    }
}

impl Operation for ListEvents {
    type Context = InAccount;
    type Output = Page<Event>;

    async fn perform(self, cx: &InAccount) -> Result<Page<Event>> {
        if let Actor::Token { servers: Some(_), .. } = cx.by.actor {
            return Err(Code::Forbidden.with("events cover the whole account, and this token has a server list"));
        }
        let mut page = self.of(cx.db(), Some(cx.account)).await?;
        for event in page.items.iter_mut().filter(|_| !cx.by.actor.is_provider()) {
            // Customers see what staff did, but not who they are or where they sit.
            match event.actor_kind {
                ActorKind::Staff => (event.actor, event.address) = ("support staff".to_owned(), String::new()),
                ActorKind::Operator => event.address.clear(),
                ActorKind::Person | ActorKind::Token => {}
            }
        }
        Ok(page)
    }
}

/// List the audit events that belong to no account, such as staff's sign-ins and searches, newest first.
#[derive(Deserialize, JsonSchema)]
pub struct ListOtherEvents(ListEvents);

impl Operation for ListOtherEvents {
    type Context = Operator;
    type Output = Page<Event>;

    async fn perform(self, Operator(by): &Operator) -> Result<Page<Event>> {
        self.0.of(&by.app.db.pool, None).await
    }
}
