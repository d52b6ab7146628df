//! Each tool, over MCP and REST.

use futures::StreamExt;
use longarm_tests::{Relay, Reply, Token, merged, text_at};
use reqwest::Method;
use serde_json::{Value, json};

use super::{Place, Timings};
use crate::contender::OUTPUT_CAP;
use crate::script::log_text;
use crate::stage::ROUND_TRIP;

/// Ten times a large customer's.
const SERVERS: usize = 5000;
/// What `read_file` returns over REST by default.
const READ_CHARS: usize = 16_000;
const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIP7Y0hVd6t0mJ3bq0mQ3Yl0H2kq5o0s7k3m0cQ1n2b3";

struct Client<'a> {
    token: &'a Token,
    /// The OpenAPI document, if it calls over REST.
    routes: Option<&'a Value>,
}

impl Client<'_> {
    async fn call(&self, tool: &str, arguments: Value) -> Value {
        let Some(routes) = self.routes else { return self.token.mcp.call(tool, arguments).await.ok() };
        let paths = routes["paths"].as_object().into_iter().flatten();
        let mut operations = paths
            .flat_map(|(path, methods)| methods.as_object().into_iter().flatten().map(move |method| (path, method)));
        let (path, (method, _)) =
            operations.find(|(_, (_, operation))| operation["operationId"] == tool).expect("a route");
        let (mut path, mut fields) = (path.clone(), arguments.as_object().cloned().unwrap_or_default());
        fields.retain(|name, value| {
            let filled = path.replace(&format!("{{{name}}}"), value.as_str().unwrap_or_default());
            std::mem::replace(&mut path, filled.clone()) == filled
        });
        let rest = &self.token.rest;
        let request = if method == "get" {
            rest.request(Method::GET, &path).query(&fields)
        } else {
            rest.request(Method::POST, &path).json(&fields)
        };
        Reply::to(request).await.expect(200)
    }
}

pub async fn measure(Place { name, public, account, host, .. }: &Place<'_>, timings: &mut Timings) {
    let server = account.server("web", host).await;
    let project = account.project(&server, json!({"folders": ["/root"]})).await;
    project
        .approve(
            "cat",
            json!({"operations": [{"command": "small"}, {"command": "large"}], "max_output_bytes": 4 << 20}),
        )
        .await;
    let register = async |number: usize| {
        account
            .server_with(&format!("node-{number}"), host.addr(), json!({"tags": [format!("rack-{}", number / 20)]}))
            .await
    };
    futures::stream::iter(0..SERVERS).map(register).buffer_unordered(8).count().await;
    for (file, bytes) in [("small", 700), ("large", 1_000_000)] {
        host.write(file, log_text(bytes) + "\nend-a").await;
    }
    host.sh("for n in $(seq 100); do cat large; done >huge; truncate -s 10G sparse").await;
    host.authorize(&format!("{KEY}d owner")).await;
    let (token, document) = (
        account.token(&["servers:read", "servers:exec", "servers:cli"]).await,
        public.get("/api/v1/openapi.json").await.expect(200),
    );
    let (command, relay) = ("run_server_command", Relay::delayed(host.addr(), ROUND_TRIP / 2));

    for (interface, routes) in [("MCP", None), ("REST", Some(&document))] {
        let (client, way) = (Client { token: &token, routes }, &format!("{name}, {interface}"));
        let on = |fields| merged(json!({"server_id": server.id}), fields);
        // Large output has explicit caps, because MCP's defaults are smaller than REST's.
        let print = |fields| on(merged(json!({"max_output_chars": OUTPUT_CAP}), fields));
        let read = |fields| on(merged(json!({"max_chars": READ_CHARS}), fields));
        let ended =
            client.call(command, on(json!({"command": "cat large", "background": true}))).await["job_id"].take();
        for (tool, case, arguments) in [
            ("list_servers", "50 of 5,000", json!({})),
            ("list_servers", "500 of 5,000", json!({"limit": 500})),
            ("list_servers", "a search in 5,000", json!({"search": "node-4999"})),
            ("get_server", "with its new login", on(json!({}))),
            (command, "`true`", on(json!({"command": "true"}))),
            (command, "8,000 characters", on(json!({"command": format!("true # {}", "é".repeat(7990))}))),
            (command, "100 kB of stdin", on(json!({"command": "wc -c", "stdin": log_text(100_000)}))),
            (command, "1 MB of stdin", on(json!({"command": "wc -c", "stdin": log_text(1_000_000)}))),
            (command, "100 MB of output", print(json!({"command": "cat huge"}))),
            (command, "100 MB of output as plain text", print(json!({"command": "cat huge", "plain_text": true}))),
            (command, "`true` in the background", on(json!({"command": "true", "background": true}))),
            ("run_fleet_command", "20 servers", json!({"command": "true", "tags": ["rack-7"]})),
            ("get_job", "the end of an ended background job", json!({"job_id": ended, "tail_chars": OUTPUT_CAP})),
            ("list_jobs", "all", json!({})),
            ("read_file", "700 B", on(json!({"path": "small"}))),
            ("read_file", "the start of 1 MB", read(json!({"path": "large"}))),
            ("read_file", "line 1,000,000 of 100 MB", read(json!({"path": "huge", "start_line": 1_000_000}))),
            ("read_file", "the end of 10 GB", on(json!({"path": "sparse", "offset": -1000}))),
            ("write_file", "700 B", on(json!({"path": "written", "content": log_text(700)}))),
            ("write_file", "1 MB", on(json!({"path": "written", "content": log_text(1_000_000)}))),
            ("list_ssh_keys", "2 keys", on(json!({}))),
            ("reboot_server", "not waiting; a stand-in `reboot`", on(json!({"wait_seconds": 0}))),
            ("cli_list", "among 5,000 servers", json!({})),
            ("cli_describe", "2 operations", on(json!({"cli": "cat"}))),
            ("cli_execute", "700 B", on(json!({"cli": "cat", "command": "small"}))),
            ("cli_execute", "1 MB", on(json!({"cli": "cat", "command": "large", "max_output_bytes": 1 << 20}))),
        ] {
            timings
                .time(&format!("`{tool}`, {case}"), way, async || drop(client.call(tool, arguments.clone()).await))
                .await;
        }

        for (path, case) in [("small", "700 B"), ("large", "1 MB")] {
            let edit =
                async |number| on(json!({"path": path, "old_text": "\nend-", "new_text": format!("\nend-{number}")}));
            timings
                .time_after(&format!("`edit_file`, {case}"), way, edit, async |edit| {
                    drop(client.call("edit_file", edit).await)
                })
                .await;
        }
        let switch = async |number: usize| on(json!({"enabled": number % 2 == 1}));
        let set = async |switch| drop(client.call("set_server_password_auth", switch).await);
        timings.time_after("`set_server_password_auth`, off and on", way, switch, set).await;

        let key = on(json!({"public_key": format!("{KEY}c")}));
        let fingerprint = on(json!({"fingerprint": client.call("add_ssh_key", key.clone()).await["fingerprint"]}));
        let add = async || drop(client.call("add_ssh_key", key.clone()).await);
        let remove = async || drop(client.call("remove_ssh_key", fingerprint.clone()).await);
        timings.time_after("`add_ssh_key`", way, async |_| remove().await, async |()| add().await).await;
        timings.time_after("`remove_ssh_key`", way, async |_| add().await, async |()| remove().await).await;
        let start = async |_| client.call(command, on(json!({"command": "sleep 600", "background": true}))).await;
        let cancel =
            async |job: Value| drop(client.call("cancel_job", json!({"job_id": text_at(&job, "job_id")})).await);
        timings.time_after("`cancel_job`", way, start, cancel).await;

        for (case, address, pin) in [
            ("loopback", host.addr(), host.host_keys().pop()),
            ("40 ms link", relay.addr(), host.host_keys().pop()),
            ("40 ms link, no pin yet", relay.addr(), None),
        ] {
            let register = async |_| account.server_with("new", address, json!({"host_key": pin})).await.id;
            let first = async |id| drop(client.call(command, json!({"server_id": id, "command": "true"})).await);
            timings.time_after(&format!("First call to a server, {case}"), way, register, first).await;
        }
    }
    timings.time("`tools/list`", &format!("{name}, MCP"), async || drop(token.mcp.tools().await)).await;
}
