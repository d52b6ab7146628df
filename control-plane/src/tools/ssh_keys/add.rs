use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use axum::http::Method;
use chrono::{DateTime, TimeDelta, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{NOT_ASKED, unconfirmed};
use crate::access::authorized_keys::AuthorizedKeys;
use crate::access::key_line::KeyLine;
use crate::error::{Code, Error, Result};
use crate::fields::{Name, ServerId};
use crate::gate::Call;
use crate::limits::Cost;
use crate::operation::Operation;
use crate::tokens::Scope;
use crate::tools::output::notes;
use crate::tools::{Effect, Spec, Tool};

const MOST_PASTED_BYTES: usize = 16 << 10;
const A_CERTIFICATE: &str =
    "this is a certificate, which cannot log in from authorized_keys. Give the .pub file without -cert";

/// Let a public key log in as the server's login user. With an expiry, this is temporary access for ssh, scp and rsync.
/// Never send a private key.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AddSshKey {
    server_id: ServerId,
    /// The content of a .pub file.
    public_key: String,
    comment: Option<Name>,
    /// After this, sshd itself refuses new logins with it.
    expires_in_seconds: Option<NonZeroU32>,
}

#[derive(Serialize, JsonSchema)]
pub struct Added {
    fingerprint: String,
    expires_at: Option<DateTime<Utc>>,
    ssh_command: String,
    /// For ~/.ssh/known_hosts on the machine that logs in.
    known_hosts: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

impl Tool for AddSshKey {
    const SPEC: Spec = Spec {
        name: "add_ssh_key",
        title: "Add an SSH key",
        scope: Scope::ServersExec,
        cost: Cost::Command,
        effect: Effect::Anything,
        method: Method::POST,
        path: "/api/v1/servers/{server_id}/ssh-keys",
    };
}

impl Operation for AddSshKey {
    type Context = Call;
    type Output = Added;
    const DEADLINE: Option<Duration> = None;

    async fn perform(self, call: &Call) -> Result<Added> {
        let mut key = pasted(&self.public_key).map_err(|cause| Error::invalid(format!("public_key: {cause}")))?;
        key.comment = self.comment.map_or(key.comment, |comment| comment.to_string());
        if key.looks_like_longarms() {
            return Err(Error::invalid("comment: that form is kept for Longarm's own keys"));
        }
        let add = |keys: &mut AuthorizedKeys| {
            let present =
                keys.all().filter(|(_, line)| line.fingerprint == key.fingerprint && !line.has_only_an_expiry());
            let present: Vec<_> = present.map(|(path, line)| (keys.reach_of(path), line.options.is_empty())).collect();
            if present.iter().any(|(_, is_bare)| !is_bare) {
                return Err(Code::Conflict.with("that key is there already, with restrictions. Remove it first."));
            }
            // An expiry on it could lock its owner out.
            if !present.is_empty() {
                if ![0, 1].iter().all(|&n| present.iter().any(|(reach, _)| reach[n])) {
                    return Err(
                        Code::Conflict.with("that key is there already, for some addresses only. Remove it first.")
                    );
                }
                return Ok((None, Some("It was there already, for good, and stays so.")));
            }
            let expires_at =
                self.expires_in_seconds.map(|seconds| keys.clock.now + TimeDelta::seconds(seconds.get().into()));
            let cannot = || Code::ServerRefused.with("an expiry needs OpenSSH 7.7 or later, so nothing was changed.");
            let options = expires_at.map(|at| keys.clock.expiry_option(at).ok_or_else(cannot)).transpose()?;
            keys.remove(&key.fingerprint);
            keys.add(None, &key.clone().with_options(options.unwrap_or_default()))?;
            Ok((expires_at, None))
        };
        let began = Instant::now();
        let ((expires_at, note), keys) = AuthorizedKeys::change(call, self.server_id, add).await?;
        let is_accepted = keys.ask_sshd(call, &key).await.map_err(unconfirmed)?;
        let may_have_expired =
            self.expires_in_seconds.is_some_and(|seconds| began.elapsed().as_secs() + 1 >= seconds.get().into());
        if is_accepted == Some(false) && !may_have_expired {
            let fault = keys.fault_of(&key);
            let fate = if keys.roll_back(call).await.is_ok() {
                "Nothing was changed"
            } else {
                "Its line could not be taken out again"
            };
            return Err(Code::ServerRefused.with(format!("sshd does not accept this key. {fault} {fate}.")));
        }
        let login = keys.login;
        let is_private = login.via_agent || login.jump_server_id.is_some();
        let way = is_private.then_some(
            "Longarm reaches this server through a jump host or an agent; you need a way of your own to its address.",
        );
        let (name, port) = match login.port {
            22 => (login.host.clone(), String::new()),
            port => (format!("[{}]:{port}", login.host), format!("-p {port} ")),
        };
        Ok(Added {
            fingerprint: key.fingerprint,
            expires_at,
            ssh_command: format!("ssh {port}{}@{}", login.login_user.replace('$', "\\$"), login.host),
            known_hosts: format!("{name} {}", login.host_key.unwrap_or_default()),
            note: notes([note, is_accepted.is_none().then_some(NOT_ASKED), way]),
        })
    }
}

fn pasted(text: &str) -> Result<KeyLine, String> {
    // The type's name stands at the start of the encoded key, too.
    let mut starts =
        text.split_whitespace().filter_map(|word| data_encoding::BASE64.decode(word.as_bytes().get(..56)?).ok());
    if starts.any(|start| memchr::memmem::find(&start, b"-cert-v01").is_some()) {
        return Err(A_CERTIFICATE.to_owned());
    }
    let mut keys = longarm_executor::keys_in(&text[..text.floor_char_boundary(MOST_PASTED_BYTES)])
        .map_err(|error| error.to_string())?;
    keys.dedup();
    let mut key = match &keys[..] {
        [key] => KeyLine::parse(key.to_string().as_bytes()).ok_or("its type is not known")?,
        [] => return Err("no public key was found; give a line such as 'ssh-ed25519 AAAA...'".to_owned()),
        _ => return Err("this holds several keys; give one".to_owned()),
    };
    let line = text
        .lines()
        .filter_map(|line| KeyLine::parse(line.as_bytes()))
        .find(|line| line.fingerprint == key.fingerprint);
    if line.as_ref().is_some_and(|line| !line.options.is_empty()) {
        return Err("options stand before the key, and would be lost. Give the key alone, or use edit_file".to_owned());
    }
    let in_header =
        text.lines().find_map(|line| Some(line.trim().strip_prefix("Comment:")?.trim().trim_matches('"').to_owned()));
    key.comment = line
        .map(|line| line.comment)
        .or(in_header)
        .and_then(|comment| Name::try_from(comment).ok())
        .map(|name| name.to_string())
        .unwrap_or_default();
    Ok(key)
}
