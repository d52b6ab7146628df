use std::num::{NonZeroI64, NonZeroUsize};
use std::time::Duration;

use axum::http::Method;
use longarm_executor::protocol::{MOST_OUTPUT_CHARS, Next};
use schemars::JsonSchema;
use serde::Deserialize;

use super::encoding::{is_utf_16, marked_utf_16};
use super::fetch::{Fetch, Fetched};
use super::window::{Part, Selection, Window};
use super::{Encoding, FilePath};
use crate::error::{Error, Result};
use crate::fields::ServerId;
use crate::gate::Call;
use crate::limits::Cost;
use crate::operation::Operation;
use crate::tokens::Scope;
use crate::tools::{Effect, Spec, Tool, for_model};

const DEFAULT_CHARS: usize = 16_000;
/// Past any file, and far from where the shell's arithmetic overflows.
const FURTHEST: i64 = 1 << 53;

/// Read a file, or part of it by lines or by bytes. The result says where to go on.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadFile {
    server_id: ServerId,
    path: FilePath,
    /// From 1; -50 is the last 50 lines.
    start_line: Option<NonZeroI64>,
    line_count: Option<NonZeroUsize>,
    /// In bytes, from 0; negative counts from the end.
    offset: Option<i64>,
    /// In bytes.
    length: Option<NonZeroUsize>,
    /// Up to 64000; about 16000 if omitted.
    max_chars: Option<NonZeroUsize>,
    /// utf-8, latin1, shift_jis, utf-16le and so on, or base64. If omitted, base64 only for what is not text.
    encoding: Option<Encoding>,
}

impl Tool for ReadFile {
    const SPEC: Spec = Spec {
        name: "read_file",
        title: "Read a file",
        scope: Scope::ServersExec,
        cost: Cost::Command,
        effect: Effect::ReadsAsRoot,
        method: Method::POST,
        path: "/api/v1/servers/{server_id}/files/read",
    };
}

impl Operation for ReadFile {
    type Context = Call;
    type Output = Part;
    const DEADLINE: Option<Duration> = None;

    async fn perform(self, call: &Call) -> Result<Part> {
        if self.start_line.is_some() && self.offset.is_some() {
            return Err(Error::invalid("give start_line or offset, not both"));
        }
        let utf_16 = self.encoding.and_then(Encoding::foreign).filter(|charset| is_utf_16(charset));
        if utf_16.is_some() && self.start_line.is_some_and(|line| line.get() > 1) {
            return Err(Error::invalid("start_line: the lines of UTF-16 cannot be counted on the server; give offset"));
        }
        let most_chars = self.max_chars.map_or(DEFAULT_CHARS, |chars| chars.get().min(MOST_OUTPUT_CHARS));
        // The few more show whether the file goes on, and whether the first line of the window is whole.
        let most = most_chars * char::MAX_LEN_UTF8 + 8;
        let line = self.start_line.map_or(1, |line| line.get().clamp(-FURTHEST, FURTHEST));
        let offset = if line < 0 { 1 - most as i64 } else { self.offset.unwrap_or(0).clamp(-FURTHEST, FURTHEST) };
        let fetch = Fetch { line: line.max(1), offset, most, next: Next::Perhaps };
        let Fetched { ref bytes, start, size } = fetch.from(call, self.server_id, &self.path).await?;
        if let Some((asked, marked)) =
            utf_16.zip(marked_utf_16(bytes)).filter(|(asked, marked)| start == 0 && asked != marked)
        {
            return Err(Error::invalid(format!(
                "encoding: the file is marked as {}, not {}",
                marked.name(),
                asked.name()
            )));
        }
        let selection = Selection {
            last_lines: (line < 0).then_some(line.unsigned_abs() as usize),
            first_line: (line > 0 && offset == 0).then_some(line.unsigned_abs()),
            starts_anywhere: offset < 0,
            most_lines: self.line_count.map(NonZeroUsize::get),
            most_bytes: self.length.map(NonZeroUsize::get),
            most_chars,
            room: for_model::room(&call.caller, self.max_chars.is_some()),
            encoding: self.encoding,
            prefers_text: call.caller.mcp_id.is_some(),
        };
        Ok(Window { bytes, start, size }.select(&selection))
    }
}
