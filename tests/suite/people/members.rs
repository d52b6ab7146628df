//! Roles, leaving, and the switch that stops all AI access.

use longarm_tests::{Mcp, Person, Visit, text_at};
use serde_json::json;

use super::{OWNER, with_owner};
use crate::AWAIT_GO;

#[tokio::test]
async fn an_account_keeps_an_owner() {
    let (longarm, account, first) = with_owner().await;
    let path = async |person: &Person| format!("/account/members/{}", person.member_id(&account).await);
    let first_path = path(&first).await;
    assert_eq!(first.post(&first_path, &[("role", "member")]).await.status, 409);
    assert_eq!(first.post(&format!("{first_path}/remove"), &[]).await.status, 409);

    let second = Person::owner(&longarm.public, &account, "second@example.com").await;
    let (remove_first, remove_second) = (format!("{first_path}/remove"), path(&second).await + "/remove");
    tokio::join!(first.post(&remove_second, &[]), second.post(&remove_first, &[]));
    let members = longarm.operator.get(&account.path("/members")).await.expect(200);
    assert_eq!((members["items"].as_array().unwrap().len(), &members["items"][0]["role"]), (1, &json!("owner")));
}

#[tokio::test]
async fn a_leavers_tokens_pages_and_invitations_end_at_once() {
    let Visit { longarm, host, account, server, .. } = &Visit::start().await;
    let owner = Person::owner(&longarm.public, account, OWNER).await;
    let leaver = Person::owner(&longarm.public, account, "leaver@example.com").await;
    let kept = longarm.public.with_token(&owner.token(&["servers:read"]).await);
    let lost = longarm.public.with_token(&leaver.token(&["servers:read", "servers:exec"]).await);
    leaver.post("/account/invitations", &[("email", "friend@example.com"), ("role", "owner")]).await.location();

    let (assistant, command) = (Mcp::new(lost.clone()), format!("touch started; {AWAIT_GO}"));
    let (waiting, ()) = tokio::join!(assistant.run(server, &command), async {
        host.gets("started").await;
        owner.post(&format!("/account/members/{}/remove", leaver.member_id(account).await), &[]).await.location();
        assert_eq!(lost.get("/api/v1/servers").await.status, 401);
    });
    waiting.error("access_revoked");
    assert_eq!(leaver.get("/account/servers").await.location(), "/security");
    assert_eq!(longarm.operator.get(&account.path("/invitations")).await.expect(200)["items"], json!([]));

    longarm
        .operator
        .post(&account.path("/members"), json!({"email": leaver.email, "role": "member"}))
        .await
        .expect(201);
    assert_eq!((lost.get("/api/v1/servers").await.status, kept.get("/api/v1/servers").await.status), (401, 200));
}

#[tokio::test]
async fn staff_are_never_members_and_members_never_staff() {
    let (longarm, account, owner) = with_owner().await;
    let staff = Person::staff(&longarm.public, &longarm.operator, "staff@example.com").await;
    let as_owner = json!({"email": staff.email, "role": "owner"});

    assert_eq!(longarm.operator.post(&account.path("/members"), as_owner.clone()).await.status, 409);
    assert_eq!(longarm.operator.post("/api/v1/staff", json!({"email": owner.email})).await.status, 409);
    let invitation = longarm.operator.post(&account.path("/invitations"), as_owner).await.link();
    assert_eq!(staff.post(&invitation, &[]).await.status, 409);
    assert_eq!(
        staff.post("/account/api-tokens/new", &[("name", "mine"), ("scopes", "servers:exec")]).await.status,
        404
    );
    assert!(!longarm.operator.get(&account.path("/members")).await.page().contains(&staff.email));
    assert_eq!(longarm.operator.get(&account.path("/tokens")).await.expect(200)["items"], json!([]));

    let id = text_at(&longarm.operator.get("/api/v1/staff").await.expect(200)["items"][0], "id");
    longarm.operator.delete(&format!("/api/v1/staff/{id}")).await.expect(204);
    assert_eq!(staff.get("/support").await.location(), "/sign-in");
}

#[tokio::test]
async fn the_stop_switch_ends_waiting_calls_of_the_account_and_of_its_guests() {
    let Visit { longarm, host, account, server, token } = &Visit::start().await;
    let owner = Person::owner(&longarm.public, account, OWNER).await;
    let member = Person::member(&longarm.public, account, "member@example.com").await;
    let guest = longarm.account("guest").await;
    account.share(server, &guest, "manage").await;
    let guest = guest.token(&["servers:exec"]).await;

    let [own_command, guests_command] = ["own", "guest"].map(|mark| format!("touch {mark}; {AWAIT_GO}"));
    let (own, guests, ()) =
        tokio::join!(token.mcp.run(server, &own_command), guest.mcp.run(server, &guests_command), async {
            tokio::join!(host.gets("own"), host.gets("guest"));
            member.post("/account/access", &[("stopped", "true")]).await.location();
        });
    own.error("access_revoked");
    guests.error("access_revoked");
    assert_eq!(token.rest.get("/api/v1/servers").await.status, 401);
    guest.mcp.run(server, "true").await.error("not_found");

    owner.post("/account/access", &[("stopped", "false")]).await.location();
    assert_eq!(token.mcp.run(server, "echo back").await.stdout(), "back\n");
}

#[tokio::test]
async fn with_no_servers_list_servers_links_to_the_page_that_adds_one() {
    let (longarm, account, owner) = with_owner().await;
    let assistant = account.token(&["servers:read"]).await.mcp;

    let note = text_at(&assistant.call("list_servers", json!({})).await.ok(), "note");
    assert!(note.contains(&longarm.public.url("/account/servers")), "{note}");
    owner.post("/account/servers/new", &[("host", "web1.example.com")]).await.location();
    assert_eq!(assistant.call("list_servers", json!({})).await.ok().get("note"), None);
}
