//! Faulty authorization requests.

use longarm_tests::Assistant;
use serde_json::json;

use super::{Scene, assert_dead_end};

#[tokio::test]
async fn a_faulty_request_is_answered_only_at_a_registered_redirect_and_never_waits_for_consent() {
    let scene = Scene::start().await;
    let Scene { cluster, owner, client, .. } = &scene;
    let site = "https://app.example.com/callback";
    let hosted = Assistant::register_as(&cluster.public, json!({"redirect_uris": [site]}), site).await;

    for (client, foreign) in [
        (client, site),
        (client, "http://localhost:7777/callback"),
        (client, "http://127.0.0.1:7777/callback/more"),
        (client, "http://127.0.0.1:7777@other.example.com/callback"),
        (&hosted, "https://app.example.com:8443/callback"),
        (&hosted, "https://app.example.com/callback?next=elsewhere"),
        (&hosted, "https://app.example.com.example.net/callback"),
        (&hosted, "http://app.example.com/callback"),
    ] {
        for response_type in ["code", "token"] {
            let reply = client.ask(owner, &[("redirect_uri", foreign), ("response_type", response_type)]).await;
            assert_dead_end(&reply, 400, "has not registered");
        }
    }
    assert_dead_end(&client.ask(owner, &[("client_id", "unknown")]).await, 400, "not registered");

    let beside = cluster.public.url("/api/v1");
    for (changes, error) in [
        (&[("code_challenge", ""), ("code_challenge_method", "")][..], "invalid_request"),
        (&[("code_challenge_method", "")], "invalid_request"),
        (&[("code_challenge_method", "plain")], "invalid_request"),
        (&[("code_challenge", "short")], "invalid_request"),
        (&[("response_type", "token")], "unsupported_response_type"),
        (&[("resource", "https://other.example.com/mcp")], "invalid_target"),
        (&[("resource", &beside)], "invalid_target"),
    ] {
        assert_eq!(client.answer(client.ask(owner, changes).await.location(), "error"), error, "{changes:?}");

        // Anyone can register a site, so the browser goes there only if the person clicks.
        let page = hosted.ask(owner, changes).await;
        assert_eq!((page.status, page.header("location")), (400, None));
        let link = format!("{site}{}", page.after(&format!("href=\"{site}"), '"').replace("&amp;", "&"));
        assert_eq!(hosted.answer(&link, "error"), error, "{changes:?}");
    }
    assert_eq!(scene.count("SELECT count(*) FROM oauth_requests").await, 0);
}
