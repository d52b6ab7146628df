//! The calls of one task, as the model sees them.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use longarm_tests::{Mcp, ToolResult};
use serde_json::{Value, json};

use crate::peers::Peer;

/// Ends a strategy that would page for ever.
const MOST_CALLS: usize = 50;

#[derive(Default)]
pub struct Cost {
    pub calls: usize,
    /// The text content of each result, once. Structured content repeats that text, and is not counted.
    pub result_bytes: usize,
    /// As compact JSON.
    pub argument_bytes: usize,
    pub longest_call: Duration,
}

#[derive(Default)]
pub struct Transcript {
    pub cost: Cost,
    pub last_text: String,
}

impl Transcript {
    /// Returns the structured content. An error result is a failure.
    pub async fn call_longarm(&mut self, mcp: &Mcp, tool: &str, arguments: Value) -> Result<Value> {
        let mut result = self.record(arguments, async |arguments| Ok(mcp.try_call(tool, arguments).await?)).await?;
        ensure!(!result.is_error(), "{tool} failed: {}", self.last_text);
        Ok(result.0["structuredContent"].take())
    }

    /// An error result counts as any other, because that is how the peers report a non-zero exit.
    pub async fn call_peer(&mut self, peer: &Peer, tool: &str, arguments: Value) -> Result<()> {
        self.record(arguments, async |arguments| peer.server.result(tool, arguments).await).await.map(drop)
    }

    /// Whether the last result holds all these texts, as they are or inside a JSON string.
    pub fn shows(&self, needed: &[&str]) -> bool {
        needed.iter().all(|text| {
            let quoted = json!(text).to_string();
            self.last_text.contains(text) || self.last_text.contains(&quoted[1..quoted.len() - 1])
        })
    }

    pub fn must_show(&self, needed: &[&str]) -> Result<()> {
        let (calls, text) = (self.cost.calls, &self.last_text);
        ensure!(self.shows(needed), "{needed:?} not found in {calls} calls; the last result starts: {text:.300}");
        Ok(())
    }

    async fn record(
        &mut self,
        arguments: Value,
        call: impl AsyncFnOnce(Value) -> Result<ToolResult>,
    ) -> Result<ToolResult> {
        ensure!(self.cost.calls < MOST_CALLS, "not done after {MOST_CALLS} calls");
        self.cost.calls += 1;
        self.cost.argument_bytes += arguments.to_string().len();
        let started = Instant::now();
        let result = call(arguments).await?;
        self.cost.longest_call = self.cost.longest_call.max(started.elapsed());
        let blocks = result.0["content"].as_array().into_iter().flatten();
        self.last_text = blocks.filter_map(|block| block["text"].as_str()).collect();
        self.cost.result_bytes += self.last_text.len();
        Ok(result)
    }
}
