//! Settings to paste into each AI client.

use maud::{Markup, html};
use serde_json::json;

use super::widgets::snippet;

pub fn for_token(url: &str, token: &str) -> Markup {
    let bearer = format!("Bearer {token}");
    let headers = json!({ "Authorization": bearer });
    let bridge = json!({
        "command": "npx",
        "args": ["-y", "mcp-remote", url, "--header", "Authorization:${LONGARM_AUTH}"],
        "env": { "LONGARM_AUTH": bearer },
    });
    let over_http = json!({ "type": "http", "url": url, "headers": headers });
    let clients = [
        (
            "Claude Code",
            "Run in a terminal:",
            format!("claude mcp add --transport http --scope user longarm {url} --header 'Authorization: {bearer}'"),
        ),
        (
            "Claude",
            "In Claude Desktop, add to claude_desktop_config.json (it needs Node.js):",
            format!("{:#}", json!({ "mcpServers": { "longarm": bridge } })),
        ),
        (
            "Cursor",
            "Add to ~/.cursor/mcp.json:",
            format!("{:#}", json!({ "mcpServers": { "longarm": { "url": url, "headers": headers } } })),
        ),
        ("VS Code", "Add to your user mcp.json:", format!("{:#}", json!({ "servers": { "longarm": over_http } }))),
        (
            "Codex",
            "Add to ~/.codex/config.toml:",
            format!(
                "[mcp_servers.longarm]\nurl = \"{url}\"\nhttp_headers = {{ Authorization = \"{bearer}\" }}\ntool_timeout_sec = 330"
            ),
        ),
    ];
    html! {
        @for (place, (client, how, settings)) in clients.iter().enumerate() {
            details name="client" open[place == 0] { summary { (client) } p { (how) } (snippet(client, settings)) }
        }
    }
}
