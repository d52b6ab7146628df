//! The commands that are timed, and the check of what each must print.

use std::cell::Cell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use longarm_tests::SshHost;

use crate::contender::{Contender, OUTPUT_CAP};
use crate::measure::Work;

const CALL_DEADLINE: Duration = Duration::from_secs(60);
/// Larger output repeats a file of this size, so that the server only copies from its page cache.
const LARGEST_FILE: usize = 10_000_000;

/// Prints a number that no other call prints, and then a given amount of text.
pub struct Script {
    after_echo: String,
    text: String,
    bytes: usize,
    calls: Cell<u64>,
}

impl Script {
    pub async fn printing(bytes: usize, host: &SshHost) -> Self {
        let mut text = log_text(bytes.min(LARGEST_FILE));
        let mut after_echo = String::new();
        if bytes > 0 {
            let file = format!("text-{bytes}");
            host.write(&file, &text).await;
            after_echo = format!("; cat{}", format!(" {file}").repeat(bytes / text.len()));
        }
        text.truncate(OUTPUT_CAP);
        Self { after_echo, text, bytes, calls: Cell::new(0) }
    }
}

impl Work<dyn Contender> for Script {
    fn pid(contender: &(dyn Contender + 'static)) -> u32 {
        contender.pid()
    }

    async fn time(&self, contender: &(dyn Contender + 'static), caller: usize) -> Result<Duration> {
        let number = self.calls.replace(self.calls.get() + 1);
        let command = format!("echo {number}{}", self.after_echo);
        let started = Instant::now();
        let call = if self.bytes > 0 { contender.run_large(caller, &command) } else { contender.run(caller, &command) };
        let output = tokio::time::timeout(CALL_DEADLINE, call).await.context("no reply")??;
        let elapsed = started.elapsed();

        let mut head = format!("{number}\n");
        let total = head.len() + self.bytes;
        head.push_str(&self.text);
        head.truncate(OUTPUT_CAP);
        let expected = with_cut_mark(head, total);
        // A terminal session drops the last newline.
        ensure!(
            output.trim_end_matches('\n') == expected.trim_end_matches('\n'),
            "call {number} returned {} bytes that differ from the {} expected: {output:.200}",
            output.len(),
            expected.len(),
        );
        Ok(elapsed)
    }
}

pub fn with_cut_mark(head: String, total: usize) -> String {
    match total - head.len() {
        0 => head,
        more => format!("{head}...[truncated, {more} more chars]"),
    }
}

/// Lines like an access log's, with the quotes and newlines that JSON must escape.
pub fn log_text(bytes: usize) -> String {
    let lines = (0_u32..).map(|n| format!("192.0.2.{} - - \"GET /items/{n} HTTP/1.1\" 200 {}\n", n % 250, n % 9973));
    lines.flat_map(String::into_bytes).take(bytes).map(char::from).collect()
}
