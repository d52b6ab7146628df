//! Anyone may register, so what they can store is bounded.

use longarm_tests::{Assistant, until};
use serde_json::json;

use super::{Scene, assert_dead_end};

const SITE: &str = "https://app.example.com/callback";

#[tokio::test]
async fn registration_is_bounded_in_form_size_and_rate() {
    let scene = Scene::start().await;
    let register = async |metadata| scene.cluster.replicas[0].public.post("/oauth/register", metadata).await;

    for uris in [
        json!([]),
        json!(vec![SITE; 11]),
        json!([format!("{SITE}/{}", "a".repeat(1000))]),
        json!([SITE, "http://app.example.com/callback"]),
        json!(["javascript:alert(1)"]),
    ] {
        assert_eq!(register(json!({"redirect_uris": uris})).await.oauth_error(), "invalid_redirect_uri", "{uris}");
    }
    for metadata in
        [json!("text"), json!({"redirect_uris": SITE}), json!({"redirect_uris": [SITE], "client_name": "a\0b"})]
    {
        assert_eq!(register(metadata).await.oauth_error(), "invalid_client_metadata");
    }
    assert_eq!(register(json!({"redirect_uris": [SITE], "more": "a".repeat(16 << 10)})).await.status, 413);
    assert_eq!(scene.count("SELECT count(*) FROM oauth_clients").await, 1);

    let claimed = "https://claude.ai/oauth/mcp-oauth-client-metadata";
    let wordy = register(json!({"redirect_uris": [SITE], "client_name": "é".repeat(900), "client_id": claimed})).await;
    assert_eq!(wordy.expect(201)["client_name"], "é".repeat(60));
    assert_ne!(wordy.json()["client_id"], claimed);

    let mut accepted = 0;
    while register(json!({"redirect_uris": [SITE]})).await.status == 201 {
        accepted += 1;
        assert!(accepted < 400, "no throttle");
    }
    assert!(accepted >= 150, "{accepted}");
    let is_throttled = async || {
        let reply = register(json!({"redirect_uris": [SITE]})).await;
        reply.status == 429 && reply.header("retry-after").is_some()
    };
    until("a refusal says when to retry", is_throttled).await;
}

#[tokio::test]
async fn unused_clients_expire_or_are_crowded_out_and_used_ones_stay() {
    let scene = Scene::start().await;
    scene.connect().await;
    let oldest = Assistant::register(&scene.cluster.public).await;
    let fill = "INSERT INTO oauth_clients SELECT n, 'filler', '{}', false, now() + interval '1 day' + n * interval '1 microsecond'
                FROM generate_series(1, 9999) n";
    scene.age(fill).await;
    oldest.consent_page(&scene.owner).await;

    let newest = Assistant::register(&scene.cluster.public).await;
    assert_eq!(scene.count("SELECT count(*) FROM oauth_clients WHERE NOT used").await, 10_000);
    assert_dead_end(&oldest.ask(&scene.owner, &[]).await, 400, "not registered");
    newest.consent_page(&scene.owner).await;

    scene.age("UPDATE oauth_clients SET expires_at = expires_at - interval '1 day 1 second'").await;
    assert_dead_end(&newest.ask(&scene.owner, &[]).await, 400, "not registered");
    scene.connect().await;
}
