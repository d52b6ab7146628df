//! What a person sees and chooses.

use longarm_tests::{Assistant, Browser, PASSWORD, Person};
use serde_json::json;

use super::{EVERYTHING, Scene};

#[tokio::test]
async fn the_page_names_the_client_and_its_redirect_never_ticks_root_and_is_answered_once() {
    let scene = Scene::start().await;
    let (owner, site) = (&scene.owner, "https://app.example.com/callback");
    let metadata = json!({"client_name": "<b>Helpmate</b>", "redirect_uris": [site]});
    let client = Assistant::register_as(&scene.cluster.public, metadata, site).await;

    let path = client.consent_page(owner).await;
    let page = owner.get(&path).await;
    for shown in ["&lt;b&gt;Helpmate", "nobody has checked it", "<strong>app.example.com<", "Run commands as root"] {
        assert!(page.page().contains(shown), "{shown}");
    }
    assert!(page.header("content-security-policy").unwrap().contains("frame-ancestors 'none'"));
    assert_eq!(page.after("value=\"servers:read\"", '>'), " checked");
    let only_root = client.ask(owner, &[("scope", "servers:exec")]).await;
    for page in [page, owner.get(only_root.location()).await, owner.post(&path, &[]).await] {
        assert_eq!(page.after("value=\"servers:exec\"", '>'), "");
    }

    assert_eq!(
        client.answer(owner.post(&format!("{path}/deny"), EVERYTHING).await.location(), "error"),
        "access_denied"
    );
    assert_eq!(owner.post(&path, EVERYTHING).await.status, 404);
    let late = client.consent_page(owner).await;
    scene.age("UPDATE oauth_requests SET expires_at = expires_at - interval '15 minutes'").await;
    assert_eq!(owner.post(&late, EVERYTHING).await.status, 404);
    assert_eq!(scene.count("SELECT count(*) FROM tokens").await, 0);

    let path = client.consent_page(owner).await;
    let mut replies: [_; 2] = tokio::join!(owner.post(&path, EVERYTHING), owner.post(&path, EVERYTHING)).into();
    replies.sort_by_key(|reply| reply.status);
    assert_eq!(replies.map(|reply| reply.status), [303, 404]);
    assert_eq!(scene.count("SELECT count(*) FROM tokens").await, 1);
}

#[tokio::test]
async fn the_page_says_what_the_default_ticks_leave_out_and_its_remedy_works() {
    let scene = Scene::start().await;
    let (Scene { owner, client, .. }, (_host, web)) = (&scene, scene.server().await);
    let page_for = async |scope| owner.get(client.ask(owner, &[("scope", scope)]).await.location()).await;

    let page = page_for("servers:read servers:exec servers:cli").await;
    for said in [
        "Without “Run commands as root”, it cannot run commands",
        "Without “Run approved operations”, it cannot",
        "revoke it under Connected assistants, then sign in from the assistant again",
    ] {
        assert!(page.page().contains(said), "{said}");
    }
    let page = page_for("servers:read").await;
    assert!(page.page().contains("has not asked to run commands") && !page.page().contains("Without “"));

    let first = client.connect(owner, &[("scopes", "servers:read")]).await;
    first.mcp.run(&web, "echo hello").await.error("missing_scope");
    owner.post(&format!("/account/assistants/{}/revoke", scene.newest_grant().await), &[]).await.location();
    scene.assert_ended(&first).await;
    assert_eq!(scene.connect().await.mcp.run(&web, "echo hello").await.stdout(), "hello\n");
}

#[tokio::test]
async fn a_grant_has_only_the_scopes_servers_and_account_that_were_chosen() {
    let scene = Scene::start().await;
    let (Scene { cluster, account, owner, client }, (host, web)) = (&scene, scene.server().await);
    let (db, second) = (account.server_at("db", host.addr()).await, cluster.account("second").await);
    let theirs = second.server("theirs", &host).await;

    let reader = client.connect(owner, &[("scopes", "servers:read")]).await;
    let widened = client.refresh(&reader.refresh, &[("scope", "servers:read servers:exec")]).await;
    for reader in [reader, client.connection(&widened)] {
        assert_eq!(reader.scope, "servers:read");
        reader.mcp.run(&web, "touch m").await.error("missing_scope");
    }
    let narrow = client.connect(owner, &[EVERYTHING, &[("server_ids", &web.id)]].concat()).await;
    assert_eq!(narrow.mcp.run(&web, "echo hello").await.stdout(), "hello\n");
    narrow.mcp.run(&db, "touch m").await.error("not_found");

    let to_read = client.ask(owner, &[("scope", "servers:read")]).await;
    assert_eq!(owner.post(to_read.location(), EVERYTHING).await.status, 400);
    let greedy = client.ask(owner, &[("scope", "servers:write audit:read")]).await;
    assert_eq!(owner.post(greedy.location(), &[("scopes", "servers:write")]).await.status, 400);
    let path = client.consent_page(owner).await;
    assert_eq!(owner.post(&path, &[EVERYTHING, &[("server_ids", &theirs.id)]].concat()).await.status, 404);

    let invitation = json!({"email": owner.email, "role": "member"});
    owner.post(&cluster.operator.post(&second.path("/invitations"), invitation).await.link(), &[]).await.location();
    owner.post(&format!("/accounts/{}/enter", account.id), &[]).await.location();
    let (page, enter) = (owner.get(&path).await, format!("/accounts/{}/enter", second.id));
    assert!(page.page().contains(&enter));
    assert_eq!(owner.post(&enter, &[("next", &page.after("name=\"next\" value=\"", '"'))]).await.location(), path);
    let code = client.answer(owner.post(&path, EVERYTHING).await.location(), "code");
    let elsewhere = client.connection(&client.redeem(&code, &[]).await);
    assert_eq!(elsewhere.mcp.run(&theirs, "echo hello").await.stdout(), "hello\n");
    elsewhere.mcp.run(&web, "touch m").await.error("not_found");
    assert!(!host.has("m"));
}

#[tokio::test]
async fn an_account_entered_in_another_tab_is_not_the_one_that_gets_connected() {
    let Scene { cluster, account, owner, client } = &Scene::start().await;
    let (second, invitation) = (cluster.account("second").await, json!({"email": owner.email, "role": "member"}));
    owner.post(&cluster.operator.post(&second.path("/invitations"), invitation).await.link(), &[]).await.location();
    owner.post(&format!("/accounts/{}/enter", account.id), &[]).await.location();
    let path = client.consent_page(owner).await;
    let page = owner.get(&path).await;
    let (_, form) = page.page().split_once(&format!("action=\"{path}\"")).unwrap();
    let hidden = form.split("type=\"hidden\" name=\"").skip(1).map(|input| input.split('"').collect::<Vec<_>>());
    let fields: Vec<_> = hidden.map(|parts| (parts[0], parts[2])).chain(EVERYTHING.iter().copied()).collect();

    owner.post(&format!("/accounts/{}/enter", second.id), &[]).await.location();
    let reply = owner.send(owner.form(&path, &fields)).await;

    assert!((400..500).contains(&reply.status), "{reply:?}");
    owner.post(&format!("/accounts/{}/enter", account.id), &[]).await.location();
    client.answer(owner.send(owner.form(&path, &fields)).await.location(), "code");
}

#[tokio::test]
async fn consent_needs_a_recent_sign_in_which_leads_back_to_it() {
    let scene = Scene::start().await;
    let member = Person::member(&scene.cluster.public, &scene.account, "member@example.com").await;
    scene.age("UPDATE sign_ins SET proved_at = now() - interval '1 hour'").await;

    for browser in [&Browser::new(&scene.cluster.public), &*member] {
        let path = scene.client.consent_page(browser).await;
        assert!(browser.post(&path, EVERYTHING).await.location().starts_with("/sign-in?"));
        let form = browser.get(browser.get(&path).await.location()).await;
        let next = form.after("name=\"next\" value=\"", '"');
        let back = browser.post("/sign-in", &[("email", &member.email), ("password", PASSWORD), ("next", &next)]).await;
        assert_eq!(back.location(), path);
        scene.client.answer(browser.post(&path, EVERYTHING).await.location(), "code");
    }
}
