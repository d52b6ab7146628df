//! Codes and refresh tokens at the token endpoint.

use super::{EVERYTHING, Scene};
use longarm_tests::{Assistant, Mcp};

const FOREIGN: (&str, &str) = ("resource", "https://other.example.com/mcp");

#[tokio::test]
async fn a_code_works_once_for_the_request_that_it_answers_and_a_replay_revokes_the_grant() {
    let scene = Scene::start().await;
    let (client, other) = (&scene.client, Assistant::register(&scene.cluster.public).await);
    let code = client.code(&scene.owner, EVERYTHING).await;
    let wrong = "w".repeat(43);
    let faults = [
        (("code_verifier", &*wrong), "invalid_grant"),
        // The challenge itself, as `plain` would have it.
        (("code_verifier", "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM"), "invalid_grant"),
        (("code_verifier", ""), "invalid_request"),
        (("redirect_uri", "https://other.example.com/callback"), "invalid_grant"),
        (("redirect_uri", "http://127.0.0.1:7778/callback"), "invalid_grant"),
        (("client_id", &other.id), "invalid_grant"),
        (FOREIGN, "invalid_target"),
        (("grant_type", "client_credentials"), "unsupported_grant_type"),
    ];
    let assert_faults_are_refused = async || {
        for (change, error) in faults {
            assert_eq!(client.redeem(&code, &[change]).await.oauth_error(), error, "{change:?}");
        }
    };

    assert_faults_are_refused().await;
    let connection = client.connection(&client.redeem(&code, &[]).await);
    assert_faults_are_refused().await;
    assert!(scene.accepts(&connection.access).await, "having seen a code is not enough to end its grant");

    assert_eq!(client.redeem(&code, &[]).await.oauth_error(), "invalid_grant");
    scene.assert_ended(&connection).await;

    let late = client.code(&scene.owner, EVERYTHING).await;
    scene.age("UPDATE oauth_credentials SET expires_at = expires_at - interval '2 minutes'").await;
    assert_eq!(client.redeem(&late, &[]).await.oauth_error(), "invalid_grant");
}

#[tokio::test]
async fn of_two_simultaneous_redemptions_on_two_replicas_one_succeeds_and_the_other_revokes_it() {
    let scene = Scene::start().await;
    let [first, second] = scene.on_each_replica();

    for _ in 0..8 {
        let code = scene.client.code(&scene.owner, EVERYTHING).await;
        let mut replies: [_; 2] = tokio::join!(first.redeem(&code, &[]), second.redeem(&code, &[])).into();
        replies.sort_by_key(|reply| reply.status);
        assert_eq!(replies[1].oauth_error(), "invalid_grant");
        scene.assert_ended(&first.connection(&replies[0])).await;
    }
}

#[tokio::test]
async fn a_refresh_token_may_be_retried_for_two_minutes_and_later_revokes_its_family() {
    let scene = Scene::start().await;
    let [first, second] = scene.on_each_replica();
    let (original, unrelated) = (scene.connect().await, scene.connect().await);

    let (one, other) = tokio::join!(first.refresh(&original.refresh, &[]), second.refresh(&original.refresh, &[]));
    scene.age("UPDATE oauth_credentials SET used_at = used_at - interval '90 seconds'").await;
    let retried = second.refresh(&original.refresh, &[]).await;
    let children = [one, other, retried].map(|reply| first.connection(&reply));
    for child in &children {
        assert!(child.refresh == children[0].refresh && child.refresh != original.refresh);
        assert!(scene.accepts(&child.access).await);
    }
    let grandchild = first.connection(&first.refresh(&children[0].refresh, &[]).await);
    let late = second.connection(&second.refresh(&original.refresh, &[]).await);
    assert!(late.refresh == grandchild.refresh, "a late retry gets the unspent token");

    scene.age("UPDATE oauth_credentials SET used_at = used_at - interval '31 seconds'").await;
    assert_eq!(second.refresh(&original.refresh, &[]).await.oauth_error(), "invalid_grant");
    for relative in children.iter().chain([&original, &grandchild]) {
        scene.assert_ended(relative).await;
    }
    assert!(scene.accepts(&unrelated.access).await);
    let events = scene.cluster.operator.get(&scene.account.path("/events")).await;
    assert!(events.page().contains("was used twice"));
}

#[tokio::test]
async fn each_secret_works_only_in_its_own_place_and_time() {
    let scene = Scene::start().await;
    let (client, other) = (&scene.client, Assistant::register(&scene.cluster.public).await);
    let (connection, code) = (scene.connect().await, client.code(&scene.owner, EVERYTHING).await);

    for secret in [&code, &connection.refresh] {
        let disguised = format!("lgo_{}", &secret[4..]);
        assert!(!scene.accepts(secret).await && !scene.accepts(&disguised).await);
    }
    for secret in [&code, &connection.access] {
        assert_eq!(client.refresh(secret, &[]).await.oauth_error(), "invalid_grant");
    }
    let in_query = Mcp::new(scene.cluster.public.clone()).prepare("tools/list", serde_json::json!({}));
    assert_eq!(in_query.query(&[("access_token", &connection.access)]).send().await.unwrap().status(), 401);
    assert_eq!(other.refresh(&connection.refresh, &[]).await.oauth_error(), "invalid_grant");
    assert_eq!(client.refresh(&connection.refresh, &[FOREIGN]).await.oauth_error(), "invalid_target");
    assert!(scene.accepts(&connection.access).await);

    scene.age("UPDATE oauth_credentials SET expires_at = expires_at - interval '1 hour'").await;
    let expired = connection.mcp.open().await.http;
    assert_eq!(expired.status, 401);
    assert!(expired.header("www-authenticate").unwrap().contains("error=\"invalid_token\""));
    let renewed = client.connection(&client.refresh(&connection.refresh, &[]).await);
    assert!(scene.accepts(&renewed.access).await && !scene.accepts(&connection.access).await);

    scene.age("UPDATE oauth_credentials SET expires_at = expires_at - interval '90 days'").await;
    scene.assert_ended(&renewed).await;
}

#[tokio::test]
async fn a_refresh_waits_while_the_account_is_suspended_and_spends_nothing() {
    let scene = Scene::start().await;
    let connection = scene.connect().await;

    scene.age("UPDATE accounts SET suspended = true").await;
    assert_eq!(scene.client.refresh(&connection.refresh, &[]).await.expect(503)["error"], "temporarily_unavailable");
    assert_eq!(scene.count("SELECT count(used_at) FROM oauth_credentials WHERE kind = 'refresh'").await, 0);
    scene.age("UPDATE accounts SET suspended = false").await;
    scene.client.refresh(&connection.refresh, &[]).await.expect(200);
}

#[tokio::test]
async fn a_forgotten_token_is_told_to_sign_in_again_even_from_a_throttled_address() {
    let scene = Scene::start().await;
    let connection = scene.connect().await;

    scene.age("DELETE FROM oauth_credentials").await;
    for _ in 0..80 {
        scene.assert_ended(&connection).await;
    }
}
