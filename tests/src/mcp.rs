//! A small MCP client over HTTP, written from the specification so that it shares no code with the product.

use std::sync::atomic::{AtomicU64, Ordering};

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::account::Server;
use crate::http::{Http, Reply, merged, text_at};

const MODERN: &str = "2026-07-28";
pub const REVISIONS: [&str; 4] = ["2025-03-26", "2025-06-18", "2025-11-25", MODERN];

/// It keeps no session, so it needs no `initialize` before a call.
#[derive(Clone)]
pub struct Mcp {
    http: Http,
    revision: &'static str,
    /// Each request has an id of its own unless this is set.
    id: Option<u64>,
}

impl Mcp {
    /// Speaks the newest revision to `/mcp`.
    pub fn new(http: Http) -> Self {
        Self { http, revision: MODERN, id: None }
    }

    pub fn speaking(&self, revision: &'static str) -> Self {
        Self { revision, ..self.clone() }
    }

    /// As the TypeScript SDK, whose ids start again with each connection.
    pub fn with_id(&self, id: u64) -> Self {
        Self { id: Some(id), ..self.speaking("2025-11-25") }
    }

    /// Sends `notifications/cancelled` for the id of [`Self::with_id`].
    pub async fn give_up(&self) {
        let params = json!({"requestId": self.id, "reason": "Request timed out"});
        self.http
            .post("/mcp", json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params}))
            .await
            .expect(202);
    }

    /// A request as this revision wants it, for a test to alter or to send in its own way.
    pub fn prepare(&self, method: &str, mut params: Value) -> RequestBuilder {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);

        let mut request =
            self.http.request(Method::POST, "/mcp").header("accept", "application/json, text/event-stream");
        if self.revision != REVISIONS[0] && method != "initialize" {
            request = request.header("mcp-protocol-version", self.revision);
        }
        if self.revision == MODERN {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = json!(MODERN);
            let capabilities = &mut params["_meta"]["io.modelcontextprotocol/clientCapabilities"];
            *capabilities = capabilities.as_object().cloned().unwrap_or_default().into();
            request = request.header("mcp-method", method);
            if let Some(name) = params["name"].as_str().or(params["taskId"].as_str()) {
                request = request.header("mcp-name", name);
            }
        }
        let id = self.id.unwrap_or_else(|| NEXT_ID.fetch_add(1, Ordering::Relaxed));
        request.json(&json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}))
    }

    pub async fn request(&self, method: &str, params: Value) -> McpReply {
        McpReply { http: Reply::to(self.prepare(method, params)).await }
    }

    /// `server/discover`, or `initialize` in the revisions before it.
    pub async fn open(&self) -> McpReply {
        if self.revision == MODERN {
            return self.request("server/discover", json!({})).await;
        }
        let client = json!({"name": "longarm-tests", "version": "0"});
        self.request("initialize", json!({"protocolVersion": self.revision, "capabilities": {}, "clientInfo": client}))
            .await
    }

    pub async fn tools(&self) -> Vec<Value> {
        self.request("tools/list", json!({})).await.result()["tools"].as_array().expect("a list of tools").clone()
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> ToolResult {
        self.try_call(tool, arguments).await.expect("an HTTP response")
    }

    /// For when the connection may break.
    pub async fn try_call(&self, tool: &str, arguments: Value) -> reqwest::Result<ToolResult> {
        let request = self.prepare("tools/call", json!({"name": tool, "arguments": arguments}));
        Ok(ToolResult(McpReply { http: Reply::try_to(request).await? }.result()))
    }

    pub async fn run(&self, server: &Server, command: &str) -> ToolResult {
        self.run_with(server, command, json!({})).await
    }

    /// `options` are further arguments of `run_server_command`.
    pub async fn run_with(&self, server: &Server, command: &str, options: Value) -> ToolResult {
        self.call("run_server_command", merged(json!({"server_id": server.id, "command": command}), options)).await
    }

    /// `get_job` for the job that a result names. `options` are its further arguments.
    pub async fn follow(&self, started: &Value, options: Value) -> Value {
        self.call("get_job", merged(json!({"job_id": started["job_id"]}), options)).await.ok()
    }

    pub async fn cancel(&self, started: &Value) -> Value {
        self.call("cancel_job", json!({"job_id": started["job_id"]})).await.ok()
    }

    pub async fn jobs(&self) -> Vec<Value> {
        self.call("list_jobs", json!({})).await.ok()["jobs"].as_array().expect("a list of jobs").clone()
    }
}

/// The answer to one request, whether it came as plain JSON or as an event stream.
#[derive(Debug)]
pub struct McpReply {
    pub http: Reply,
}

impl McpReply {
    pub fn is_stream(&self) -> bool {
        self.http.header("content-type").is_some_and(|kind| kind.starts_with("text/event-stream"))
    }

    /// Any notifications, and then the response.
    #[track_caller]
    pub fn messages(&self) -> Vec<Value> {
        if !self.is_stream() {
            return vec![self.http.json()];
        }
        let data =
            self.http.text.lines().filter_map(|line| line.strip_prefix("data:")).filter(|data| !data.trim().is_empty());
        data.map(|data| serde_json::from_str(data).expect("an event holds one line of JSON")).collect()
    }

    #[track_caller]
    pub fn result(&self) -> Value {
        assert_eq!(self.http.status, 200, "{}", self.http.text);
        self.response_field("result")
    }

    /// The JSON-RPC error.
    #[track_caller]
    pub fn error(&self) -> Value {
        self.response_field("error")
    }

    #[track_caller]
    fn response_field(&self, field: &str) -> Value {
        let value = self.messages().pop().and_then(|mut response| response.get_mut(field).map(Value::take));
        value.unwrap_or_else(|| panic!("no `{field}` in {self:?}"))
    }
}

/// The result of `tools/call`.
#[derive(Debug)]
pub struct ToolResult(pub Value);

impl ToolResult {
    pub fn is_error(&self) -> bool {
        self.0["isError"] == true
    }

    #[track_caller]
    pub fn text(&self) -> String {
        text_at(&self.0["content"][0], "text")
    }

    /// The structured content of a call that must have succeeded.
    #[track_caller]
    pub fn ok(mut self) -> Value {
        assert!(!self.is_error(), "the call failed: {}", self.text());
        self.0["structuredContent"].take()
    }

    /// The output of a command that must have exited with 0.
    #[track_caller]
    pub fn stdout(self) -> String {
        let result = self.ok();
        assert_eq!(result["exit_code"], 0, "{result}");
        text_at(&result, "stdout")
    }

    /// The code with which an error's text starts.
    pub fn error_code(&self) -> Option<String> {
        self.is_error().then(|| self.text().split(": ").next().unwrap_or_default().to_owned())
    }

    /// The text of a call that must have failed with this code.
    #[track_caller]
    pub fn error(&self, code: &str) -> String {
        assert_eq!(self.error_code().as_deref(), Some(code), "{}", self.text());
        self.text()
    }
}
