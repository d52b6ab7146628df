//! Temporary grants. The denial matrix shows that they work on `/mcp` only.

use longarm_tests::{Mcp, PASSWORD, Person, Reply, Server, text_at};
use serde_json::{Value, json};

use super::{EVERYTHING, Scene, assert_ends_a_waiting_call};

async fn by_operator(scene: &Scene, server: &Server, fields: Value) -> Reply {
    scene.cluster.operator.post(&scene.account.path(&format!("/servers/{}/grants", server.id)), fields).await
}

async fn from_page(person: &Person, server: &Server, minutes: &str) -> Reply {
    let fields = [EVERYTHING, &[("minutes", minutes)]].concat();
    person.post(&format!("/account/servers/{}/grants", server.id), &fields).await
}

#[tokio::test]
async fn a_grant_reaches_one_server_for_an_hour_at_most() {
    let scene = Scene::start().await;
    let (Scene { cluster, account, owner, .. }, (host, web)) = (&scene, scene.server().await);
    let (db, neighbour) = (account.server_at("db", host.addr()).await, cluster.account("neighbour").await);
    let viewed = neighbour.server_at("viewed", host.addr()).await;
    neighbour.share(&viewed, account, "view").await;

    for fields in [
        json!({"scopes": ["servers:read"], "minutes": 61}),
        json!({"scopes": ["servers:read"], "minutes": 0}),
        json!({"scopes": []}),
        json!({"scopes": ["servers:write"]}),
        json!({"scopes": ["servers:read", "audit:read"]}),
    ] {
        assert_eq!(by_operator(&scene, &web, fields).await.problem(), (400, "invalid_input".to_owned()));
    }
    assert_eq!(
        cluster.operator.get(&account.path("/tokens?kinds=")).await.problem(),
        (400, "invalid_input".to_owned())
    );
    assert_eq!(from_page(owner, &web, "61").await.status, 400);
    assert_eq!(from_page(owner, &viewed, "60").await.status, 404);

    let page = from_page(owner, &web, "10").await;
    assert_eq!(page.snippet("URL"), cluster.public.url("/mcp"));
    let mcp = Mcp::new(cluster.public.with_token(&page.snippet("Token")));
    assert_eq!(mcp.run(&web, "echo hello").await.stdout(), "hello\n");
    assert_eq!(account.last_closed_record().await["token_name"], "Temporary access to web");
    mcp.run(&db, "touch m").await.error("not_found");
    let listed = mcp.call("list_servers", json!({})).await.text();
    assert!(listed.contains(&web.id) && !listed.contains(&db.id) && !listed.contains(&viewed.id));

    let reader = text_at(&by_operator(&scene, &web, json!({"scopes": ["servers:read"]})).await.expect(201), "token");
    Mcp::new(cluster.public.with_token(&reader)).run(&web, "touch m").await.error("missing_scope");
    assert_eq!(scene.client.refresh(&reader, &[]).await.oauth_error(), "invalid_grant");
    assert!(!host.has("m"));

    scene.age("UPDATE tokens SET expires_at = expires_at - interval '10 minutes'").await;
    assert!(!scene.accepts(&page.snippet("Token")).await && scene.accepts(&reader).await);
    scene.age("UPDATE tokens SET expires_at = expires_at - interval '50 minutes'").await;
    assert!(!scene.accepts(&reader).await);

    scene.age("UPDATE sign_ins SET proved_at = now() - interval '1 hour'").await;
    assert!(from_page(owner, &web, "10").await.location().starts_with("/sign-in?"));
}

#[tokio::test]
async fn expiry_revocation_and_its_makers_leaving_each_end_a_grants_waiting_call() {
    let scene = Scene::start().await;
    let (Scene { cluster, account, owner, .. }, (host, server)) = (&scene, scene.server().await);
    let member = Person::member(&cluster.public, account, "member@example.com").await;

    for way in ["expiry", "revocation", "leaving"] {
        let token = from_page(&member, &server, "60").await.snippet("Token");
        assert_ends_a_waiting_call(&Mcp::new(cluster.public.with_token(&token)), &host, &server, async {
            let path = match way {
                "expiry" => return scene.age("UPDATE tokens SET expires_at = now()").await,
                "revocation" => format!("/account/assistants/{}/revoke", scene.newest_grant().await),
                _ => format!("/account/members/{}/remove", member.member_id(account).await),
            };
            owner.post(&path, &[]).await.location();
        })
        .await;
        assert!(!scene.accepts(&token).await, "{way}");
    }
}

#[tokio::test]
async fn a_grant_needs_a_recent_sign_in_which_leads_back_to_its_server() {
    let scene = Scene::start().await;
    let (owner, (_host, server)) = (&scene.owner, scene.server().await);
    scene.age("UPDATE sign_ins SET proved_at = now() - interval '1 hour'").await;

    let form = owner.get(from_page(owner, &server, "10").await.location()).await;
    let next = form.after("name=\"next\" value=\"", '"');
    let back = owner.post("/sign-in", &[("email", &owner.email), ("password", PASSWORD), ("next", &next)]).await;
    assert_eq!(back.location(), format!("/account/servers/{}", server.id));
    assert_eq!(scene.count("SELECT count(*) FROM tokens WHERE prefix LIKE 'lgt%'").await, 0);
    assert_eq!(from_page(owner, &server, "10").await.status, 200);
    assert_eq!(scene.count("SELECT count(*) FROM tokens WHERE prefix LIKE 'lgt%'").await, 1);
}
