//! Longarm as a contender, called over MCP or over REST.

use std::net::SocketAddr;

use anyhow::{Result, bail};
use futures::future::LocalBoxFuture;
use longarm_tests::{Account, Longarm, Server, SshHost, Token, merged, text_at};
use serde_json::{Value, json};

use crate::contender::{Contender, Name, OUTPUT_CAP};

pub struct LongarmUp {
    pub account: Account,
    longarm: Longarm,
    token: Token,
    pub server: Server,
    over_rest: bool,
}

impl LongarmUp {
    pub async fn start(name: Name, host: &SshHost, address: SocketAddr) -> Self {
        let longarm = Longarm::start().await;
        let account = longarm.account("bench").await;
        host.authorize(&account.management_key).await;
        let server = account.server_at("bench", address).await;
        let token = account.token(&["servers:exec", "servers:cli"]).await;
        Self { account, longarm, token, server, over_rest: name == Name::LongarmRest }
    }

    /// Calls an operation by its name as a tool, or by its path under `/api/v1`.
    pub async fn call(&self, tool: &str, path: &str, arguments: Value) -> Value {
        if self.over_rest {
            self.token.rest.post(&format!("/api/v1/{path}"), arguments).await.expect(200)
        } else {
            self.token.mcp.call(tool, arguments).await.ok()
        }
    }

    /// Likewise, for an operation on the server at the address that it was started with.
    pub async fn on_server(&self, tool: &str, path: &str, mut arguments: Value) -> Value {
        if !self.over_rest {
            arguments["server_id"] = json!(self.server.id);
        }
        self.call(tool, &format!("servers/{}/{path}", self.server.id), arguments).await
    }

    pub async fn exec(&self, command: &str, options: Value) -> Value {
        self.on_server("run_server_command", "exec", merged(json!({"command": command}), options)).await
    }

    pub async fn await_job(&self, started: &Value) -> Value {
        if self.over_rest {
            self.token
                .rest
                .post(&format!("/api/v1/jobs/{}/wait", text_at(started, "job_id")), json!({}))
                .await
                .expect(200)
        } else {
            self.token.mcp.follow(started, json!({})).await
        }
    }
}

/// The output of a command that exited with 0.
pub fn clean_output(result: &Value) -> Result<String> {
    if result["exit_code"] != 0 {
        bail!("no clean exit: {result}");
    }
    Ok(text_at(result, "stdout"))
}

impl Contender for LongarmUp {
    fn run<'a>(&'a self, _caller: usize, command: &'a str) -> LocalBoxFuture<'a, Result<String>> {
        Box::pin(async move { clean_output(&self.exec(command, json!({})).await) })
    }

    fn run_large<'a>(&'a self, _caller: usize, command: &'a str) -> LocalBoxFuture<'a, Result<String>> {
        Box::pin(async move { clean_output(&self.exec(command, json!({"max_output_chars": OUTPUT_CAP})).await) })
    }

    fn pid(&self) -> u32 {
        self.longarm.process.pid()
    }
}
