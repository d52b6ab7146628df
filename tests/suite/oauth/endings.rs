//! How a connected assistant is listed, recorded and ended.

use longarm_tests::{Assistant, Person, until};

use super::{EVERYTHING, Scene, assert_ends_a_waiting_call};

#[tokio::test]
async fn each_way_of_ending_a_grant_ends_its_waiting_call_and_its_tokens() {
    let scene = Scene::start().await;
    let (Scene { cluster, account, owner, .. }, (host, server)) = (&scene, scene.server().await);
    let member = Person::member(&cluster.public, account, "member@example.com").await;
    let (bystander, [waits, revokes]) = (scene.connect().await, scene.on_each_replica());

    let stranger = Assistant::register(&cluster.public).await;
    assert_eq!(stranger.revoke(&bystander.refresh).await.oauth_error(), "invalid_grant");
    revokes.revoke("unknown").await.expect(200);
    let owners = format!("/account/assistants/{}/revoke", scene.newest_grant().await);
    assert_eq!(member.post(&owners, &[]).await.status, 403);

    let remove_member = format!("/account/members/{}/remove", member.member_id(account).await);
    for way in ["access token", "refresh token", "dashboard", "leaving"] {
        let (connection, grant) = (waits.connect(&member, EVERYTHING).await, scene.newest_grant().await);
        let spare_code = waits.code(&member, EVERYTHING).await;
        assert_ends_a_waiting_call(&connection.mcp, &host, &server, async {
            let (reply, status) = match way {
                "access token" => (revokes.revoke(&connection.access).await, 200),
                "refresh token" => (revokes.revoke(&connection.refresh).await, 200),
                "dashboard" => (member.post(&format!("/account/assistants/{grant}/revoke"), &[]).await, 303),
                _ => (owner.post(&remove_member, &[]).await, 303),
            };
            assert_eq!(reply.status, status, "{way}");
        })
        .await;
        scene.assert_ended(&connection).await;
        assert_eq!(revokes.redeem(&spare_code, &[]).await.status, if way == "leaving" { 400 } else { 200 }, "{way}");
    }
    assert!(scene.accepts(&bystander.access).await);
}

#[tokio::test]
async fn records_and_the_dashboard_name_the_client_across_refreshes() {
    let scene = Scene::start().await;
    let ((_host, server), first) = (scene.server().await, scene.connect().await);
    let is_unused = async || scene.owner.get("/account/assistants").await.after("\"Last used\">", '<') == "Never";
    assert!(is_unused().await);

    let second = scene.client.connection(&scene.client.refresh(&first.refresh, &[]).await);
    for connection in [first, second] {
        connection.mcp.run(&server, "true").await.stdout();
        let record = scene.account.last_closed_record().await;
        assert_eq!(record["token_name"], "127.0.0.1: Helpmate");
        assert_eq!(record["token_id"], scene.newest_grant().await);
    }
    until("its last use shows", async || !is_unused().await).await;
    for page in ["assistants", "activity", "audit-log"] {
        assert!(scene.owner.get(&format!("/account/{page}")).await.page().contains("127.0.0.1: Helpmate"), "{page}");
    }
}

#[tokio::test]
async fn expired_rows_are_deleted_and_a_live_grant_stays() {
    let mut scene = Scene::start().await;
    let connection = scene.connect().await;
    Assistant::register(&scene.cluster.public).await.consent_page(&scene.owner).await;
    scene.age("UPDATE oauth_requests SET expires_at = expires_at - interval '2 days'").await;
    scene.age("UPDATE oauth_clients SET expires_at = expires_at - interval '2 days'").await;
    scene.age("UPDATE oauth_credentials SET expires_at = expires_at - interval '2 days'").await;

    scene.cluster.replicas[0].crash().await;
    scene.cluster.replicas[0].start().await;
    until("only the refresh token is left", async || scene.count("SELECT count(*) FROM oauth_credentials").await == 1)
        .await;
    assert_eq!(scene.count("SELECT count(*) FROM oauth_requests").await, 0);
    assert_eq!(scene.count("SELECT count(*) FROM oauth_clients").await, 1);
    scene.on_each_replica()[1].refresh(&connection.refresh, &[]).await.expect(200);
}
