//! Fetching part of a file's bytes.

use std::time::Duration;

use longarm_executor::protocol::Next;

use super::FilePath;
use crate::error::{Code, Result};
use crate::fields::ServerId;
use crate::gate::Call;
use crate::script::{header, number, unreadable};

pub struct Fetch {
    /// From 1. If it is more, the offset is not used.
    pub line: i64,
    /// Negative counts from the end.
    pub offset: i64,
    pub most: usize,
    pub next: Next,
}

pub struct Fetched {
    pub bytes: Vec<u8>,
    pub start: u64,
    /// Of the whole file.
    pub size: u64,
}

impl Fetch {
    pub async fn from(self, call: &Call, server: ServerId, path: &FilePath) -> Result<Fetched> {
        let (Self { line, offset, most, next }, mark) = (self, uuid::Uuid::new_v4().simple().to_string());
        let script = path.script().set("line", line).set("offset", offset).set("most", most).set("mark", &mark);
        // Only counting lines can take long, so a file that waits for data is given up on soon.
        let script = script.then(include_str!("read.sh")).within(Duration::from_secs(if line > 1 { 60 } else { 15 }));
        let output = script.printing_up_to(most + 200).followed(next).only_reading().run(call, server, &path.0).await?;

        let (words, rest) = header(&output)?;
        if words.first().is_some_and(|word| word.ends_with(':')) {
            return Err(
                Code::FileError.with(format!("the file cannot be read. The server said: {:.400}", words.join(" ")))
            );
        }
        let [size, start, longest] = words[..] else { return Err(unreadable()) };
        let (size, start, longest) = (number(size)?, number(start)?, number(longest)?);
        // A process that a start-up file has left behind can write to the same pipe.
        let length = memchr::memmem::find(rest, mark.as_bytes()).filter(|length| *length as u64 <= longest);
        let bytes = rest[..length.ok_or_else(|| {
            Code::ServerRefused
                .with("something else on the server printed into the answer, most likely from ~/.bashrc. Try again.")
        })?]
            .to_vec();
        // The file may have changed size since it was measured, and those in /sys only claim one.
        let end = start + bytes.len() as u64;
        let size = match bytes.len() {
            0 if start > 0 => size,
            length if length < most => end,
            _ => size.max(end),
        };
        Ok(Fetched { bytes, start, size })
    }
}
