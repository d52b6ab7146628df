use std::time::Duration;

use axum::http::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::encoding::encode;
use super::{Encoding, FilePath, MOST_FILE_BYTES, sha256};
use crate::error::{Code, Error, Result};
use crate::executions::records::Sha256;
use crate::fields::{ServerId, text_field};
use crate::gate::Call;
use crate::limits::Cost;
use crate::operation::Operation;
use crate::script::{header, number, unreadable};
use crate::tokens::Scope;
use crate::tools::output::{REPLAYED, notes};
use crate::tools::{Effect, Spec, Tool};

text_field!(Mode, octal, "maxLength": 6);
text_field!(Owner, user_and_group, "maxLength": 130);

/// Create or replace a file of up to 1 MiB. It keeps its owner and mode, and a symlink is written through.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WriteFile {
    server_id: ServerId,
    path: FilePath,
    content: String,
    /// The file's own, if it is not UTF-8; or base64.
    encoding: Option<Encoding>,
    /// From read_file. Nothing is written if the file has changed since.
    expected_sha256: Option<Sha256>,
    /// Octal, such as "640".
    mode: Option<Mode>,
    /// user or user:group.
    owner: Option<Owner>,
    create_parents: Option<bool>,
    /// false writes in place. If omitted, only a file that is hard-linked or mounted is.
    atomic: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
pub struct Written {
    /// Null for a new file.
    pub old_size: Option<u64>,
    pub size: usize,
    pub sha256: String,
    pub created: bool,
    /// False if it was written in place.
    pub atomic: bool,
    /// An earlier call, which got no result, had made this change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replayed: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

#[derive(Default)]
pub struct Options<'a> {
    pub expected: Option<&'a str>,
    pub mode: Option<&'a str>,
    pub owner: Option<&'a str>,
    pub create_parents: bool,
    pub atomic: Option<bool>,
    /// Refuse to replace a file that is not UTF-8.
    pub only_over_utf_8: bool,
    /// The same if the call is resent.
    pub request: String,
}

impl Tool for WriteFile {
    const SPEC: Spec = Spec {
        name: "write_file",
        title: "Write a file",
        scope: Scope::ServersExec,
        cost: Cost::Command,
        effect: Effect::Anything,
        method: Method::POST,
        path: "/api/v1/servers/{server_id}/files/write",
    };
}

impl Operation for WriteFile {
    type Context = Call;
    type Output = Written;
    const DEADLINE: Option<Duration> = None;

    async fn perform(self, call: &Call) -> Result<Written> {
        let only_over_utf_8 = self.encoding.is_none() && !self.content.is_ascii();
        let content = match self.encoding {
            None => self.content.into_bytes(),
            Some(Encoding::Text(charset)) => encode(&self.content, charset)?,
            Some(Encoding::Base64) => {
                let mut content = self.content.into_bytes();
                content.retain(|byte| !byte.is_ascii_whitespace() && *byte != b'=');
                let decoded = data_encoding::BASE64_NOPAD.decode(&content);
                decoded.map_err(|error| Error::invalid(format!("content: is not base64 ({error})")))?
            }
        };
        let options = Options {
            request: format!("write {} {:?}", sha256(&content), (&self.expected_sha256, &self.mode, &self.owner)),
            expected: self.expected_sha256.as_deref(),
            mode: self.mode.as_deref(),
            owner: self.owner.as_deref(),
            create_parents: self.create_parents.unwrap_or(false),
            atomic: self.atomic,
            only_over_utf_8,
        };
        write(call, self.server_id, &self.path, content, options).await
    }
}

pub async fn write(
    call: &Call,
    server: ServerId,
    path: &FilePath,
    content: Vec<u8>,
    options: Options<'_>,
) -> Result<Written> {
    if content.len() > MOST_FILE_BYTES {
        return Err(
            Code::TooLarge.with("a file may have 1 MiB at most, so nothing was written. Download it with a command.")
        );
    }
    if matches!(path.0.rsplit('/').next(), Some("" | "." | "..")) {
        return Err(Error::invalid("path: names a directory; give the file's name too"));
    }
    let (size, sha256) = (content.len(), sha256(&content));
    let script = path
        .script()
        .set("size", size)
        .set("sum", &sha256)
        .set_some("atomic", options.atomic)
        .set("only_over_utf_8", options.only_over_utf_8)
        .set("name", uuid::Uuid::new_v4().simple())
        .set_some("expected", options.expected)
        .set_some("mode", options.mode)
        .set_some("owner", options.owner)
        .set_some("parents", options.create_parents.then_some(true));
    let script = match short_text(&content) {
        Some(text) => script.set("text", text),
        None => script.set("text", "").stdin(content),
    };
    let (output, replayed) = script
        .then(include_str!("attributes.sh"))
        .then(include_str!("mounts.sh"))
        .then(include_str!("in_place.sh"))
        .then(include_str!("write.sh"))
        .within(Duration::from_secs(60))
        .run_once(call, server, &path.0, options.request.as_bytes())
        .await?;
    let (words, _) = header(&output)?;
    let [old_size, way] = words[..] else { return Err(unreadable()) };
    let old_size = (old_size != "none").then(|| number(old_size)).transpose()?;
    let others = match way {
        "detached" => Some("Its other hard links or mounts keep the old content, since atomic was set."),
        "blind" => Some(
            "Mounts in other containers cannot be seen from here. One that mounts this very file keeps the old content \
             until it restarts; for such a file, set atomic to false.",
        ),
        _ => None,
    };
    let (note, replayed) = (notes([replayed.then_some(REPLAYED), others]), replayed.then_some(true));
    Ok(Written { old_size, size, sha256, created: old_size.is_none(), atomic: way != "in_place", replayed, note })
}

/// Content that the shell can write from a variable, which spares it two processes. Quotes are slow to parse.
fn short_text(content: &[u8]) -> Option<&str> {
    let is_plain = |byte: &u8| matches!(byte, b' '..=b'~' | b'\t' | b'\n');
    let is_short = content.len() <= 8192 && content.iter().filter(|byte| **byte == b'\'').count() <= 100;
    str::from_utf8(content).ok().filter(|_| is_short && content.iter().all(is_plain))
}

fn octal(text: &str) -> Result<String, String> {
    let mode = u16::from_str_radix(text.trim_start_matches("0o"), 8).ok().filter(|mode| *mode <= 0o7777);
    mode.map(|mode| format!("{mode:o}")).ok_or_else(|| "give it in octal, such as \"640\"".to_owned())
}

fn user_and_group(text: &str) -> Result<String, String> {
    let is_name = |name: &str| {
        name.len() <= 64
            && !name.starts_with('-')
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.@$".contains(c))
    };
    let is_usable = !text.trim_matches(':').is_empty() && text.splitn(2, ':').all(is_name);
    is_usable.then(|| text.to_owned()).ok_or_else(|| "give user or user:group, by name or number".to_owned())
}
