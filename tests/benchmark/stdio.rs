//! A small MCP client for a server that speaks on its standard input and output.

use std::collections::HashMap;
use std::process::Stdio;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, bail, ensure};
use longarm_tests::ToolResult;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::{Mutex, mpsc, oneshot};

type Waiter = (u64, oneshot::Sender<Value>);

pub struct StdioServer {
    pub pid: u32,
    requests: Mutex<ChildStdin>,
    waiters: mpsc::UnboundedSender<Waiter>,
    next_id: AtomicU64,
    _killed_on_drop: Child,
}

impl StdioServer {
    pub async fn start(command: &mut Command) -> Result<Self> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let (waiters, registered) = mpsc::unbounded_channel();
        tokio::spawn(deliver_replies(child.stdout.take().context("no output pipe")?, registered));
        let server = Self {
            pid: child.id().context("the server ended at once")?,
            requests: Mutex::new(child.stdin.take().context("no input pipe")?),
            waiters,
            next_id: AtomicU64::new(0),
            _killed_on_drop: child,
        };
        let client = json!({"name": "longarm-bench", "version": env!("CARGO_PKG_VERSION")});
        server
            .request("initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}))
            .await?;
        server.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await?;
        Ok(server)
    }

    /// Calls a tool and returns the text of its result.
    pub async fn call(&self, tool: &str, arguments: Value) -> Result<String> {
        let ToolResult(mut result) = self.result(tool, arguments).await?;
        ensure!(result["isError"] != true, "{tool} failed: {result}");
        match result.pointer_mut("/content/0/text").map(Value::take) {
            Some(Value::String(text)) => Ok(text),
            _ => bail!("{tool} returned no text: {result}"),
        }
    }

    /// Calls a tool and returns its whole result, even one that reports an error.
    pub async fn result(&self, tool: &str, arguments: Value) -> Result<ToolResult> {
        self.request("tools/call", json!({"name": tool, "arguments": arguments})).await.map(ToolResult)
    }

    async fn request(&self, method: &str, params: Value) -> Result<Value> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (waiter, reply) = oneshot::channel();
        self.waiters.send((id, waiter)).context("the server has ended")?;
        self.send(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})).await?;
        let mut reply = reply.await.context("the server ended without a reply")?;
        reply.get_mut("result").map(Value::take).with_context(|| format!("{method} failed: {reply}"))
    }

    async fn send(&self, message: Value) -> Result<()> {
        Ok(self.requests.lock().await.write_all(format!("{message}\n").as_bytes()).await?)
    }
}

async fn deliver_replies(output: ChildStdout, mut registered: mpsc::UnboundedReceiver<Waiter>) -> Result<()> {
    let mut lines = BufReader::with_capacity(1 << 17, output).lines();
    let mut waiting = HashMap::new();
    while let Some(line) = lines.next_line().await? {
        let reply: Value = serde_json::from_str(&line)?;
        waiting.extend(std::iter::from_fn(|| registered.try_recv().ok()));
        if let Some(waiter) = reply["id"].as_u64().and_then(|id| waiting.remove(&id)) {
            waiter.send(reply).ok();
        }
    }
    Ok(())
}
