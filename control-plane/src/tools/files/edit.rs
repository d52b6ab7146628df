use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use axum::http::Method;
use longarm_executor::protocol::Next;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use super::replace::{Change, replace};
use super::write::{Options, write};
use super::{FilePath, MOST_FILE_BYTES, sha256};
use crate::error::{Code, Error, Result};
use crate::executions::records::Sha256;
use crate::fields::{AccountId, ServerId};
use crate::gate::Call;
use crate::limits::Cost;
use crate::operation::Operation;
use crate::tokens::Scope;
use crate::tools::{Effect, Spec, Tool};

type File = (AccountId, ServerId, String);

/// Assistants send several edits of one file at once. Those at one replica take turns, and the others try again.
static TURNS: LazyLock<Mutex<HashMap<File, Weak<Semaphore>>>> = LazyLock::new(Mutex::default);
const MOST_ATTEMPTS: usize = 10;

/// Replace one exact piece of text in a file of up to 1 MiB, atomically. Every other byte stays.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EditFile {
    server_id: ServerId,
    path: FilePath,
    /// Must occur exactly once, unless replace_all is set.
    old_text: String,
    new_text: String,
    replace_all: Option<bool>,
    expected_sha256: Option<Sha256>,
}

#[derive(Serialize, JsonSchema)]
pub struct Edited {
    replacements: usize,
    sha256: String,
    /// An earlier call, which got no result, had made this edit.
    #[serde(skip_serializing_if = "Option::is_none")]
    replayed: Option<bool>,
    /// The first changed lines, as they are now.
    changes: Vec<Change>,
}

impl Tool for EditFile {
    const SPEC: Spec = Spec {
        name: "edit_file",
        title: "Edit a file",
        scope: Scope::ServersExec,
        cost: Cost::Command,
        effect: Effect::Anything,
        method: Method::POST,
        path: "/api/v1/servers/{server_id}/files/edit",
    };
}

impl Operation for EditFile {
    type Context = Call;
    type Output = Edited;
    const DEADLINE: Option<Duration> = None;

    async fn perform(self, call: &Call) -> Result<Edited> {
        if self.old_text.is_empty() || self.old_text == self.new_text {
            return Err(Error::invalid("old_text: must not be empty, and must differ from new_text"));
        }
        let turns = {
            let (mut all, file) = (TURNS.lock(), (call.caller.account(), self.server_id, self.path.0.clone()));
            all.retain(|_, turns| turns.strong_count() > 0);
            let turns = all.get(&file).and_then(Weak::upgrade).unwrap_or_else(|| Arc::new(Semaphore::new(1)));
            all.insert(file, Arc::downgrade(&turns));
            turns
        };
        let _turn = turns.acquire().await;
        for _ in 1..MOST_ATTEMPTS {
            match self.attempt(call).await {
                Err(error) if error.code == Code::Conflict && self.expected_sha256.is_none() => {}
                result => return result,
            }
        }
        self.attempt(call).await
    }
}

impl EditFile {
    async fn attempt(&self, call: &Call) -> Result<Edited> {
        let script =
            self.path.script().set("most", MOST_FILE_BYTES + 1).then("require_readable; exec head -c $most <\"$path\"");
        let script = script
            .only_reading()
            .followed(Next::AtOnce)
            .within(Duration::from_secs(15))
            .printing_up_to(MOST_FILE_BYTES + 1);
        let old = script.run(&call.naming("read"), self.server_id, &self.path.0).await?;
        if old.len() > MOST_FILE_BYTES {
            return Err(
                Code::TooLarge.with("the file has more than 1 MiB, so it was not changed. Use sed or another command.")
            );
        }
        let expected = sha256(&old);
        if self.expected_sha256.as_ref().is_some_and(|wanted| **wanted != expected) {
            return Err(
                Code::Conflict.with("the file has changed since it was read, so nothing was written. Read it again.")
            );
        }
        let new = replace(&old, &self.old_text, &self.new_text, self.replace_all.unwrap_or(false))?;
        let edited =
            Edited { replacements: new.count, changes: new.changes, sha256: sha256(&new.content), replayed: None };
        let request = format!("edit {:?}", (&self.old_text, &self.new_text, self.replace_all));
        let options = Options { expected: Some(&expected), request, ..Options::default() };
        Ok(match write(call, self.server_id, &self.path, new.content, options).await? {
            (_, true) => Edited { replacements: 0, changes: Vec::new(), sha256: expected, replayed: Some(true) },
            _ => edited,
        })
    }
}
