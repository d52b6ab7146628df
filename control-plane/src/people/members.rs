//! An account's members and their roles.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::PgConnection;

use super::links::{IssuedLink, NewLink, Purpose};
use super::{Email, sso, user_with};
use crate::actor::{Change, InAccount, Right};
use crate::error::{Code, Error, Result};
use crate::fields::{AccountId, Cursor, ExternalId, MemberId, Page, PageSize, UserId};
use crate::operation::Operation;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema, sqlx::Type, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum Role {
    Owner,
    Member,
}

#[derive(Serialize, JsonSchema, sqlx::FromRow)]
pub struct Member {
    pub id: MemberId,
    pub email: String,
    pub role: Role,
    /// Whether they have two-factor authentication on.
    #[sqlx(rename = "totp_confirmed")]
    pub second_factor: bool,
    pub created_at: DateTime<Utc>,
}

/// Someone who is a member already keeps their role.
pub(super) async fn join(db: &mut PgConnection, account: AccountId, user: UserId, role: Role) -> Result<MemberId> {
    let joined = sqlx::query_scalar(
        "INSERT INTO members (id, account_id, user_id, role) VALUES ($1, $2, $3, $4)
         ON CONFLICT (account_id, user_id) DO UPDATE SET role = members.role RETURNING id",
    );
    Ok(joined.bind(MemberId::new()).bind(account).bind(user).bind(role).fetch_one(db).await?)
}

async fn find(db: &mut PgConnection, account: AccountId, id: MemberId) -> Result<Member> {
    let member = sqlx::query_as(
        "SELECT m.*, email, totp_confirmed FROM members m JOIN users u ON u.id = user_id WHERE account_id = $1 AND m.id = $2",
    );
    member.bind(account).bind(id).fetch_optional(db).await?.ok_or_else(|| Error::not_found("member"))
}

/// Add a member at once, for a provider with its own customer login. Repeating it changes nothing.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AddMember {
    email: Email,
    role: Role,
    /// With `subject`, the OpenID Connect identity that they sign in with.
    issuer: Option<ExternalId>,
    subject: Option<ExternalId>,
}

impl Operation for AddMember {
    type Context = InAccount;
    type Output = Member;

    async fn perform(self, cx: &InAccount) -> Result<Member> {
        let mut change = cx.change(Right::Operator).await?;
        let user = user_with(change.db(), &self.email, false).await?;
        sso::attach_given(change.db(), user, self.issuer, self.subject).await?;
        let id = join(change.db(), cx.account, user, self.role).await?;
        let member = find(change.db(), cx.account, id).await?;
        change.commit("member.added", id.0, &describe(&member)).await?;
        Ok(member)
    }
}

/// List an account's members, oldest first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListMembers {
    #[serde(default)]
    cursor: Cursor,
    #[serde(default)]
    limit: PageSize,
}

impl Operation for ListMembers {
    type Context = InAccount;
    type Output = Page<Member>;

    async fn perform(self, cx: &InAccount) -> Result<Page<Member>> {
        let members = sqlx::query_as(
            "SELECT m.*, email, totp_confirmed FROM members m JOIN users u ON u.id = user_id
             WHERE account_id = $1 AND ($2::uuid IS NULL OR m.id > $2) ORDER BY m.id LIMIT $3",
        );
        let members = members.bind(cx.account).bind(self.cursor.key::<MemberId>()?).bind(self.limit.rows_to_fetch());
        Ok(self.limit.page(members.fetch_all(cx.db()).await?, |member: &Member| member.id))
    }
}

/// Change a member's role.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UpdateMember {
    member_id: MemberId,
    role: Role,
}

impl Operation for UpdateMember {
    type Context = InAccount;
    type Output = Member;

    async fn perform(self, cx: &InAccount) -> Result<Member> {
        let mut change = cx.change(Right::Owner).await?;
        let member = Member { role: self.role, ..find(change.db(), cx.account, self.member_id).await? };
        if self.role != Role::Owner {
            keep_an_owner(cx, &mut change, member.id).await?;
        }
        let update = sqlx::query(
            "WITH withdrawn AS (DELETE FROM links WHERE sent_by = $2 AND $3 <> 'owner')
             UPDATE members SET role = $3 WHERE account_id = $1 AND id = $2",
        );
        update.bind(cx.account).bind(member.id).bind(self.role).execute(change.db()).await?;
        change.commit("member.changed", member.id.0, &describe(&member)).await?;
        Ok(member)
    }
}

/// Remove a member. The tokens that they made are revoked.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveMember {
    member_id: MemberId,
}

impl Operation for RemoveMember {
    type Context = InAccount;
    type Output = ();

    async fn perform(self, cx: &InAccount) -> Result<()> {
        let is_leaving = cx.by.actor.member() == Some(self.member_id);
        let mut change = cx.change(if is_leaving { Right::Protect } else { Right::Owner }).await?;
        let member = find(change.db(), cx.account, self.member_id).await?;
        keep_an_owner(cx, &mut change, member.id).await?;
        sqlx::query("DELETE FROM members WHERE account_id = $1 AND id = $2")
            .bind(cx.account)
            .bind(member.id)
            .execute(change.db())
            .await?;
        change.commit("member.removed", member.id.0, &describe(&member)).await
    }
}

/// Make a link that signs a member in, once, within 5 minutes. Their second factor is still asked for.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateSignInLink {
    member_id: MemberId,
}

impl Operation for CreateSignInLink {
    type Context = InAccount;
    type Output = IssuedLink;

    async fn perform(self, cx: &InAccount) -> Result<IssuedLink> {
        let mut change = cx.change(Right::Operator).await?;
        let member = find(change.db(), cx.account, self.member_id).await?;
        let link = NewLink { account: Some(cx.account), ..NewLink::to(&member.email, Purpose::SignIn) };
        let link = link.issue(&cx.by.app, change.db()).await?;
        change.commit("sign_in_link.made", member.id.0, &member.email).await?;
        Ok(link)
    }
}

/// The lock keeps two owners from each removing the other. The operator may leave an account without one.
async fn keep_an_owner(cx: &InAccount, change: &mut Change<'_>, going: MemberId) -> Result<()> {
    let owners =
        sqlx::query_scalar("SELECT id FROM members WHERE account_id = $1 AND role = 'owner' ORDER BY id FOR UPDATE");
    let owners: Vec<MemberId> = owners.bind(cx.account).fetch_all(change.db()).await?;
    if owners == [going] && !cx.by.actor.has(Right::Operator) {
        return Err(Code::Conflict.with("an account needs an owner. Make someone else one first."));
    }
    Ok(())
}

fn describe(member: &Member) -> String {
    format!("{} as {}", member.email, <&str>::from(member.role))
}
