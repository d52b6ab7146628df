use std::time::Duration;

use axum::http::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{NOT_ASKED, unconfirmed};
use crate::access::authorized_keys::{AuthorizedKeys, Reach};
use crate::error::{Code, Error, Result};
use crate::fields::ServerId;
use crate::gate::Call;
use crate::limits::Cost;
use crate::operation::Operation;
use crate::tokens::Scope;
use crate::tools::{Effect, Spec, Tool};

const OTHER_SOURCE: &str = "sshd now refuses it from Longarm's address. It also asks an AuthorizedKeysCommand, which may still \
    give this key for other addresses: check that source.";

/// Remove an SSH key of the login user. Sessions that are open stay open.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveSshKey {
    server_id: ServerId,
    /// From list_ssh_keys.
    fingerprint: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Removed {
    /// How many lines had it.
    removed: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
}

impl Tool for RemoveSshKey {
    const SPEC: Spec = Spec {
        name: "remove_ssh_key",
        title: "Remove an SSH key",
        scope: Scope::ServersExec,
        cost: Cost::Command,
        effect: Effect::Anything,
        method: Method::POST,
        path: "/api/v1/servers/{server_id}/ssh-keys/remove",
    };
}

impl Operation for RemoveSshKey {
    type Context = Call;
    type Output = Removed;
    const DEADLINE: Option<Duration> = None;

    async fn perform(self, call: &Call) -> Result<Removed> {
        let digest = self
            .fingerprint
            .split_whitespace()
            .find_map(|word| Some(word.rsplit(':').next()?.trim_end_matches('=')).filter(|digest| digest.len() == 43));
        let digest =
            digest.ok_or_else(|| Error::invalid("fingerprint: give one from list_ssh_keys, such as SHA256:..."))?;
        let fingerprint = format!("SHA256:{digest}");
        let remove = |keys: &mut AuthorizedKeys| {
            let refusal = |why: &str| Err(Code::ServerRefused.with(format!("{why} Nothing was changed.")));
            let key = match keys.all().find(|(_, key)| key.fingerprint == fingerprint) {
                None => {
                    return refusal("this user has no key with that fingerprint; list_ssh_keys shows those it has.");
                }
                Some((_, key)) if keys.is_management_key(&key) => {
                    return refusal("that is the management key, by which Longarm gets in.");
                }
                Some((_, key)) => key,
            };
            let ways_in =
                |keys: &AuthorizedKeys| [Reach::Anywhere, Reach::Somewhere].map(|reach| keys.has_a_persons_key(reach));
            let (before, removed) = (ways_in(keys), keys.remove(&fingerprint));
            if ways_in(keys) != before && keys.takes_a_password != Some(true) {
                return refusal(
                    "that is the owner's last key, and no password is known to work for this user. Add another key first.",
                );
            }
            Ok((removed, key))
        };
        let ((removed, key), keys) = AuthorizedKeys::change(call, self.server_id, remove).await?;
        match keys.ask_sshd(call, &key).await.map_err(unconfirmed)? {
            Some(true) => Err(Code::ServerRefused.with(format!(
                "the key STILL WORKS. It has been taken out of the key files, but sshd also gets it from {}.",
                if keys.has_other_source {
                    "its AuthorizedKeysCommand"
                } else {
                    "elsewhere, such as a file that it named at its last reload"
                }
            ))),
            None => Ok(Removed { removed, note: Some(NOT_ASKED) }),
            Some(false) => Ok(Removed { removed, note: keys.has_other_source.then_some(OTHER_SOURCE) }),
        }
    }
}
