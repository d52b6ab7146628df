use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use axum::http::Method;
use longarm_executor::protocol::Next;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use super::encoding::{decode_exactly, encode, is_utf_16, marked_utf_16};
use super::fetch::Fetch;
use super::replace::{Change, Replaced, line_at, replace};
use super::write::{Options, Written, write};
use super::{Encoding, FilePath, MOST_FILE_BYTES, sha256};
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

/// Replace one exact piece of text in a file of up to 1 MiB. Every other byte stays.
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
    /// The file's own, if it is not UTF-8.
    encoding: Option<Encoding>,
    atomic: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
pub struct Edited {
    replacements: usize,
    #[serde(flatten)]
    written: Written,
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
        if self.encoding == Some(Encoding::Base64) {
            return Err(Error::invalid("encoding: an edit is of text. For bytes, use write_file"));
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
        let fetch = Fetch { line: 1, offset: 0, most: MOST_FILE_BYTES + 1, next: Next::AtOnce };
        let old = fetch.from(&call.naming("read"), self.server_id, &self.path).await?.bytes;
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
        let Replaced { content, count, changes } = self.apply(&old)?;
        let request = format!("edit {:?}", (&self.old_text, &self.new_text, self.replace_all, self.encoding));
        let options = Options { expected: Some(&expected), atomic: self.atomic, request, ..Options::default() };
        let written = write(call, self.server_id, &self.path, content, options).await?;
        Ok(match written.replayed {
            // What was read already held the edit.
            Some(_) => Edited {
                replacements: 0,
                changes: Vec::new(),
                written: Written { size: old.len(), sha256: expected, ..written },
            },
            None => Edited { replacements: count, changes, written },
        })
    }

    fn apply(&self, file: &[u8]) -> Result<Replaced> {
        let edit = |file: &[u8]| replace(file, &self.old_text, &self.new_text, self.replace_all.unwrap_or(false));
        let refuse = |cause: String| Code::FileError.with(format!("{cause} Nothing was changed."));
        let foreign = self.encoding.and_then(Encoding::foreign);
        if let Some(marked) = marked_utf_16(file).filter(|marked| {
            self.encoding.is_none() || foreign.is_some_and(|asked| is_utf_16(asked) && asked != *marked)
        }) {
            return Err(refuse(format!("the file is marked as {0}. Set encoding to {0}.", marked.name())));
        }
        if let Some(charset) = foreign {
            let not_that =
                || refuse(format!("the file is not all {}, so some of its bytes would change.", charset.name()));
            let edited = edit(decode_exactly(file, charset).ok_or_else(not_that)?.as_bytes())?;
            return Ok(Replaced { content: encode(&String::from_utf8_lossy(&edited.content), charset)?, ..edited });
        }
        let is_ascii = self.old_text.is_ascii() && self.new_text.is_ascii();
        if let (Err(fault), None, false) = (str::from_utf8(file), self.encoding, is_ascii) {
            let (line, byte) = (line_at(file, fault.valid_up_to()), file[fault.valid_up_to()]);
            return Err(refuse(format!(
                "the file is not UTF-8 (line {line} has the byte {byte:#04x}), and the edit is not ASCII. Set encoding to the \
                 file's own, such as latin1, or to utf-8 if that byte is a stray."
            )));
        }
        // In Shift_JIS, GBK and Big5, the second byte of a character may look like ASCII.
        let splits_a_character =
            |at: &usize| *at > 0 && file[at - 1] >= 0x80 && matches!(file[*at], b'0'..=b'9' | b'@'..=b'~');
        if self.encoding.is_none()
            && let Some(at) = memchr::memmem::find_iter(file, &self.old_text).find(splits_a_character)
            && str::from_utf8(file).is_err()
        {
            return Err(refuse(format!(
                "the file is not UTF-8, and the match in line {} may be half of a character. Set encoding to the file's own.",
                line_at(file, at)
            )));
        }
        if self.encoding.is_none() && 3 * memchr::memchr_iter(0, file).count() > file.len() {
            return Err(refuse(
                "the file looks like UTF-16. Set encoding to utf-16le or utf-16be, or to utf-8 to edit its bytes."
                    .into(),
            ));
        }
        edit(file)
    }
}
