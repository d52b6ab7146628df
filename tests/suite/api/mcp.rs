//! `/mcp` on the wire.

use longarm_tests::{McpReply, REVISIONS, Reply, ToolResult, Visit, text_at};
use reqwest::Method;
use serde_json::{Value, json};

use crate::AWAIT_GO;

#[tokio::test]
async fn every_revision_opens_lists_and_calls_without_a_session() {
    let visit = Visit::start().await;

    for revision in REVISIONS {
        let mcp = visit.token.mcp.speaking(revision);
        let opened = mcp.open().await;
        assert_eq!(opened.http.header("mcp-session-id"), None);
        let opened = opened.result();
        assert!(opened["protocolVersion"] == revision || opened["supportedVersions"] == json!(REVISIONS), "{opened}");
        let instructions = text_at(&opened, "instructions");
        assert!(instructions.len() < 2000 && instructions.contains("get_server"));

        assert!(mcp.tools().await.iter().any(|tool| tool["name"] == "run_server_command"));
        let result = mcp.run(&visit.server, "echo hi").await;
        assert_eq!(serde_json::from_str::<Value>(&result.text()).unwrap(), result.0["structuredContent"]);
        assert_eq!(result.stdout(), "hi\n");
    }
}

#[tokio::test]
async fn the_tool_list_is_small_private_portable_and_honest() {
    let visit = Visit::start().await;
    let every_scope = visit.account.token(&["servers:read", "servers:exec", "servers:cli"]).await;

    visit.account.project(&visit.server, json!({})).await.approve("true", json!({})).await;

    let list = every_scope.mcp.request("tools/list", json!({})).await;

    assert!(list.http.text.len() < 21_000, "{} bytes", list.http.text.len());
    assert_eq!(list.result()["cacheScope"], "private");
    for unportable in ["$ref", "$defs", "\"type\":[", "oneOf", "allOf", "\"format\":\"uint", "\"format\":\"int"] {
        assert!(!list.http.text.contains(unportable), "{unportable}");
    }
    for tool in list.result()["tools"].as_array().unwrap() {
        let (name, hints) = (text_at(tool, "name"), &tool["annotations"]);
        let only_reads =
            ["list_", "get_", "read_", "cli_list", "cli_describe"].iter().any(|verb| name.starts_with(verb));
        // Codex asks a person only where a tool is not read-only, and is destructive or reaches the outside world.
        let is_asked_about = !only_reads || ["read_file", "list_ssh_keys"].contains(&&*name);
        assert_eq!([&hints["readOnlyHint"], &hints["destructiveHint"]], [!is_asked_about, !only_reads], "{tool}");
        assert!(!is_asked_about || hints["openWorldHint"] == true, "{tool}");
        assert!(tool["title"].is_string() && tool["outputSchema"]["type"] == "object", "{tool}");
        assert!(tool["inputSchema"]["properties"].as_object().unwrap().values().all(|field| field["type"] != "object"));
    }
}

#[tokio::test]
async fn a_long_call_opens_its_response_early_and_keeps_it_alive() {
    let visit = Visit::start().await;
    let call = json!({"name": "run_server_command", "arguments": {"server_id": visit.server.id, "command": AWAIT_GO}});
    let mut with_progress = call.clone();
    with_progress["_meta"] = json!({"progressToken": "p"});

    let mut streams = Vec::new();
    for revision in [REVISIONS[1], REVISIONS[3]] {
        for (params, sign_of_life) in [(&call, ":\n\n"), (&with_progress, "notifications/progress")] {
            let response =
                visit.token.mcp.speaking(revision).prepare("tools/call", params.clone()).send().await.unwrap();
            streams.push((response, sign_of_life, String::new()));
        }
    }
    for (response, sign_of_life, text) in &mut streams {
        while text.matches(*sign_of_life).count() < 2 {
            text.push_str(str::from_utf8(&response.chunk().await.unwrap().expect("an open stream")).unwrap());
        }
    }
    visit.host.write("go", "").await;

    for (response, sign_of_life, text) in streams {
        let headers = response.headers().clone();
        let reply = McpReply { http: Reply { status: 200, headers, text: text + &response.text().await.unwrap() } };
        assert!(reply.is_stream());
        assert_eq!(reply.messages().len() > 1, sign_of_life != ":\n\n", "progress comes only where it was asked for");
        ToolResult(reply.result()).stdout();
    }
}

#[tokio::test]
async fn a_caller_that_hangs_up_stops_nothing() {
    let visit = Visit::start().await;
    let command = format!("touch started; {AWAIT_GO}; echo late; exit 4");

    tokio::select! {
        result = visit.run(&command) => panic!("{result:?}"),
        () = visit.host.gets("started") => {}
    }
    visit.host.write("go", "").await;

    assert_eq!(visit.account.last_closed_record().await["exit_code"], 4);
}

#[tokio::test]
async fn the_oldest_revision_may_send_a_batch() {
    let visit = Visit::start().await;
    let call = json!({"name": "run_server_command", "arguments": {"server_id": visit.server.id, "command": "echo hi"}});
    let notification = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    let batch = json!([notification, {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}, {"id": 2}]);

    let replies = visit.token.rest.post("/mcp", batch.clone()).await.expect(200);

    assert_eq!(replies[0]["result"]["structuredContent"]["stdout"], "hi\n");
    assert!(replies[1]["error"].is_object() && replies[2].is_null(), "{replies}");
    assert_eq!(visit.token.rest.post("/mcp", json!([notification])).await.status, 202);
    assert_eq!(visit.token.rest.post("/mcp", json!(vec![&notification; 21])).await.status, 400);
    let later =
        visit.token.rest.request(Method::POST, "/mcp").header("mcp-protocol-version", REVISIONS[1]).json(&batch);
    assert_eq!(Reply::to(later).await.status, 400);
}

#[tokio::test]
async fn only_the_public_host_and_allowed_origins_pass() {
    let builder = Visit::builder().flag("--public-url", "https://longarm.example.com");
    let visit = builder.flag("--allow-origin", "https://app.example.com").start().await;

    for (header, value, status) in [
        ("host", "longarm.example.com", 200),
        ("host", "other.example.com", 403),
        ("origin", "https://longarm.example.com", 200),
        ("origin", "https://app.example.com", 200),
        ("origin", "https://other.example.com", 403),
    ] {
        let reply = Reply::to(visit.token.mcp.prepare("tools/list", json!({})).header(header, value)).await;
        assert_eq!(reply.status, status, "{value}");
    }
    let ping = json!({"jsonrpc": "2.0", "id": 1, "method": "ping"});
    let only_json = visit.token.rest.request(Method::POST, "/mcp").header("accept", "application/json").json(&ping);
    assert_eq!(Reply::to(only_json).await.expect(200)["result"], json!({}));
    assert_eq!(visit.token.rest.get("/mcp").await.status, 405);
    assert!(visit.longarm.public.get("/mcp").await.header("www-authenticate").unwrap().starts_with("Bearer"));
}

#[tokio::test]
async fn a_browser_lets_only_pages_of_allowed_origins_call() {
    let visit = Visit::builder().flag("--allow-origin", "https://app.example.com").start().await;
    for (origin, is_allowed) in [("https://app.example.com", true), ("https://other.example.com", false)] {
        let preflight =
            visit.longarm.public.request(Method::OPTIONS, "/mcp").header("access-control-request-method", "POST");
        let preflight =
            Reply::to(preflight.header("origin", origin).header("access-control-request-headers", "authorization"))
                .await;
        let call = Reply::to(visit.token.mcp.prepare("tools/list", json!({})).header("origin", origin)).await;
        assert_eq!((preflight.status, preflight.header("access-control-allow-headers")), (200, Some("authorization")));
        assert_eq!(
            [&preflight, &call].map(|reply| reply.header("access-control-allow-origin")),
            [is_allowed.then_some(origin); 2]
        );
    }
}
