use std::time::Duration;

use axum::http::Method;
use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::access::authorized_keys::AuthorizedKeys;
use crate::error::Result;
use crate::fields::ServerId;
use crate::fields::{Cursor, Page, PageSize};
use crate::gate::Call;
use crate::limits::Cost;
use crate::operation::Operation;
use crate::tokens::Scope;
use crate::tools::{Effect, Spec, Tool, for_model};

/// List the SSH keys that can log in as the server's login user.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListSshKeys {
    server_id: ServerId,
    #[serde(default)]
    cursor: Cursor,
}

#[derive(Serialize, JsonSchema)]
pub struct Keys {
    user: String,
    /// Whether that user can also log in with a password; null if sshd does not tell.
    password_login: Option<bool>,
    keys: Vec<Key>,
    next: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Key {
    #[serde(skip)]
    place: usize,
    fingerprint: String,
    r#type: String,
    comment: String,
    /// Longarm's own, which cannot be removed.
    management: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    options: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<DateTime<Utc>>,
}

impl Tool for ListSshKeys {
    const SPEC: Spec = Spec {
        name: "list_ssh_keys",
        title: "List SSH keys",
        scope: Scope::ServersExec,
        cost: Cost::Command,
        effect: Effect::ReadsAsRoot,
        method: Method::GET,
        path: "/api/v1/servers/{server_id}/ssh-keys",
    };
}

impl Operation for ListSshKeys {
    type Context = Call;
    type Output = Keys;
    const DEADLINE: Option<Duration> = None;

    async fn perform(self, call: &Call) -> Result<Keys> {
        let (after, size) = (self.cursor.key::<usize>()?.unwrap_or(0), PageSize::default());
        let keys = AuthorizedKeys::read(call, self.server_id).await?;
        let page = size
            .page((1..).zip(keys.all()).skip(after).take(size.rows_to_fetch() as usize).collect(), |(place, _)| *place);
        let listed = page.items.into_iter().map(|(place, (_, key))| Key {
            place,
            management: keys.is_management_key(&key),
            expires_at: key.expires_at(keys.clock),
            options: Some(format!("{:.500}", key.options)).filter(|options| !options.is_empty()),
            comment: format!("{:.200}", key.comment),
            r#type: format!("{:.64}", key.kind),
            fingerprint: key.fingerprint,
        });
        let page = Page { items: listed.collect(), next: page.next }
            .within(for_model::room(&call.caller, false), |key| key.place);
        Ok(Keys {
            keys: page.items,
            next: page.next,
            user: keys.login.login_user,
            password_login: keys.takes_a_password,
        })
    }
}
