//! Each real client's published metadata, registration and redirects, replayed up to a working command.

use longarm_tests::{Assistant, Publisher, text_at};
use serde_json::{Value, json};

use super::{EVERYTHING, Scene, published, with_loopback_allowed};

const JWT_BEARER: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
const DEVICE_CODE: &str = "urn:ietf:params:oauth:grant-type:device_code";

/// The fields that they all have, and then the client's own. With a `client_id` it is a metadata document.
fn metadata(name: &str, own: Value) -> Value {
    let mut metadata = json!({
        "client_name": name,
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    });
    metadata.as_object_mut().expect("fields").extend(own.as_object().expect("fields").clone());
    metadata
}

/// Each way is a client's metadata, and the redirects that it then asks for. Allowed hosts are the default ones.
async fn replay(revision: &'static str, ways: &[(Value, &[&str])]) {
    let is_document = |metadata: &&Value| metadata["client_id"].is_string();
    let documents: Vec<_> = ways.iter().map(|(metadata, _)| metadata).filter(is_document).map(published).collect();
    let publisher = Publisher::start(&documents).await;
    let scene = Scene::reading_from(&publisher, with_loopback_allowed()).await;
    let (Scene { cluster, owner, account, .. }, (_host, server)) = (&scene, scene.server().await);

    for (metadata, redirects) in ways {
        for redirect in *redirects {
            let client = match metadata["client_id"].as_str() {
                Some(id) => Assistant::known_as(&cluster.public, id, redirect),
                None => Assistant::register_as(&cluster.public, metadata.clone(), redirect).await,
            };
            let asked = client.ask(owner, &[("scope", "servers:read servers:exec offline_access")]).await;
            let name = text_at(metadata, "client_name");
            assert!(owner.get(asked.location()).await.page().contains(&name), "{redirect}");
            let code = client.answer(owner.post(asked.location(), EVERYTHING).await.location(), "code");
            let first = client.connection(&client.redeem(&code, &[]).await);
            let mcp = client.connection(&client.refresh(&first.refresh, &[]).await).mcp.speaking(revision);
            mcp.open().await.result();
            assert_eq!(mcp.run(&server, "echo hello").await.stdout(), "hello\n");
            assert!(text_at(&account.last_closed_record().await, "token_name").ends_with(&format!(": {name}")));
        }
    }
}

#[tokio::test]
async fn claude() {
    let back = ["https://claude.ai/api/mcp/auth_callback"];
    let document = json!({
        "client_id": "https://claude.ai/oauth/mcp-oauth-client-metadata",
        "client_uri": "https://claude.ai",
        "redirect_uris": back,
        "grant_types": ["authorization_code", "refresh_token", JWT_BEARER],
    });
    let registration = json!({"redirect_uris": back, "token_endpoint_auth_method": "client_secret_post"});
    replay("2025-11-25", &[(metadata("Claude", document), &back), (metadata("Claude", registration), &back)]).await;
}

#[tokio::test]
async fn claude_code() {
    let document = json!({
        "client_id": "https://claude.ai/oauth/claude-code-client-metadata",
        "client_uri": "https://claude.ai",
        "redirect_uris": ["http://localhost/callback", "http://127.0.0.1/callback"],
    });
    let back = ["http://localhost:54212/callback", "http://127.0.0.1:3118/callback"];
    replay("2026-07-28", &[(metadata("Claude Code", document), &back)]).await;
}

#[tokio::test]
async fn chatgpt() {
    let back = ["https://chatgpt.com/connector_platform_oauth_redirect"];
    let document = json!({
        "client_id": "https://chatgpt.com/oauth/client.json",
        "client_uri": "https://chatgpt.com/",
        "redirect_uris": back,
        "grant_types": ["authorization_code", "refresh_token", JWT_BEARER],
        "token_endpoint_auth_method": "private_key_jwt",
        "token_endpoint_auth_methods_supported": ["none", "private_key_jwt"],
        "token_endpoint_auth_signing_alg": "RS256",
        "jwks_uri": "https://chatgpt.com/oauth/jwks.json",
    });
    let per_connector = ["https://chatgpt.com/connector/oauth/Ab3_x-9Qz"];
    let registration = metadata("ChatGPT", json!({"redirect_uris": per_connector}));
    replay("2025-11-25", &[(metadata("ChatGPT", document), &back), (registration, &per_connector)]).await;
}

#[tokio::test]
async fn codex() {
    let document = |id: &str| {
        let own = json!({
            "client_id": format!("https://chatgpt.com/oauth/codex{id}/client.json"),
            "client_uri": "https://chatgpt.com/codex",
            "application_type": "native",
            "redirect_uris": [format!("http://127.0.0.1/callback{id}"), format!("http://localhost/callback{id}")],
            "token_endpoint_auth_methods_supported": ["none"],
        });
        metadata("Codex", own)
    };
    let (shared, per_server) = (["http://127.0.0.1:45891/callback"], ["http://localhost:1455/callback/Ab3_x-9Qz"]);
    replay("2025-06-18", &[(document(""), &shared), (document("/Ab3_x-9Qz"), &per_server)]).await;
}

#[tokio::test]
async fn cursor() {
    let back = [
        "cursor://anysphere.cursor-mcp/oauth/callback",
        "https://www.cursor.com/agents/mcp/oauth/callback",
        "http://localhost:8787/callback",
    ];
    let document = json!({"client_id": "https://cursor.com/oauth/mcp-client.json", "redirect_uris": back[1..]});
    let registration = json!({"redirect_uris": back});
    replay("2025-11-25", &[(metadata("Cursor", registration), &back), (metadata("Cursor", document), &back[1..])])
        .await;
}

#[tokio::test]
async fn vs_code() {
    let (port, site) = ("http://127.0.0.1:33418/", "https://vscode.dev/redirect");
    let insiders = "https://insiders.vscode.dev/redirect";
    let registration = json!({
        "application_type": "native",
        "grant_types": ["authorization_code", "refresh_token", DEVICE_CODE],
        "redirect_uris": [insiders, site, "http://127.0.0.1/", port],
    });
    let mut document = registration.clone();
    document["client_id"] = json!("https://vscode.dev/oauth/client-metadata.json");
    document["redirect_uris"] = json!([port, site]);
    let [document, registration] = [document, registration].map(|own| metadata("Visual Studio Code", own));
    let back = [port, site, "http://127.0.0.1:33418", "http://127.0.0.1:59656/"];
    replay("2025-11-25", &[(document, &back), (registration, &[insiders, "http://127.0.0.1:59656/"])]).await;
}

/// The ids are the real ones. Except for Grok's, the redirects only stand for their kind.
#[tokio::test]
async fn clients_known_by_one_url() {
    let document =
        |name, id: &str, redirects: Value| metadata(name, json!({"client_id": id, "redirect_uris": redirects}));
    let (grok, notion) = ("https://grok.com/connectors-oauth-exchange-code/", "https://www.notion.so/callback");
    // More redirects than a registration may have, and one with a scheme of its own.
    let mut many: Vec<_> = (0..20).map(|path| format!("http://127.0.0.1:6274/callback/{path}")).collect();
    many.push("mcpjam://oauth/callback".to_owned());
    let ways: [(Value, &[&str]); 5] = [
        (
            document(
                "Copilot CLI",
                "https://github.com/copilot/cli/client-metadata.json",
                json!(["http://127.0.0.1/"]),
            ),
            &["http://127.0.0.1:52505/"],
        ),
        (
            document("Goose", "https://goose-docs.ai/oauth/client-metadata.json", json!(["http://127.0.0.1/callback"])),
            &["http://127.0.0.1:41234/callback"],
        ),
        (document("Grok", "https://grok.com/oauth/mcp-client.json", json!([grok])), &[grok]),
        (document("Notion", "https://www.notion.so/oauth/mcp-client-metadata.json", json!([notion])), &[notion]),
        (
            document("MCPJam", "https://www.mcpjam.com/.well-known/oauth/client-metadata.json", json!(many)),
            &["http://127.0.0.1:6274/callback/19"],
        ),
    ];
    replay("2025-11-25", &ways).await;
}
