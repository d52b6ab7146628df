//! Ways in which one right could be stretched into another.

use longarm_tests::{Browser, PASSWORD, Relay, Visit, text_at};
use serde_json::json;

use super::{OWNER, age, is_signed_in, with_owner};

#[tokio::test]
async fn an_address_typed_into_a_providers_panel_leads_to_nobody_elses_account() {
    let (longarm, victims, _owner) = with_owner().await;
    let other = longarm.account("other").await;
    let members = other.path("/members");

    let with_identity = json!({"email": OWNER, "role": "owner", "issuer": "https://id.example.com", "subject": "7"});
    assert_eq!(longarm.operator.post(&members, with_identity).await.status, 409);

    let member = longarm.operator.post(&members, json!({"email": OWNER, "role": "owner"})).await.expect(201);
    let link = longarm.operator.post(&format!("{members}/{}/sign-in-links", text_at(&member, "id")), json!({})).await;
    let browser = Browser::new(&longarm.public);
    assert_eq!(browser.post(&link.link(), &[]).await.location(), "/");
    assert!(browser.get("/account/members").await.page().contains(&other.id));
    assert_eq!(browser.post(&format!("/accounts/{}/enter", victims.id), &[]).await.status, 403);
    assert_eq!(browser.post("/security/second-factor", &[]).await.status, 403);
}

#[tokio::test]
async fn an_old_sign_in_hands_out_no_access() {
    let (longarm, account, owner) = with_owner().await;
    let server =
        longarm.operator.post(&account.path("/servers"), json!({"name": "web", "host": "web.example.com"})).await;
    let server = format!("/account/servers/{}", text_at(&server.expect(201), "id"));
    let (guest, member) = (longarm.account("guest").await, owner.member_id(&account).await);
    age(&longarm, "UPDATE sign_ins SET proved_at = now() - interval '1 hour'").await;

    for (path, fields) in [
        (format!("{server}/shares"), &[("with_account_id", guest.id.as_str()), ("access", "manage")][..]),
        (server.clone(), &[("forget_host_key", "true")]),
        ("/account/invitations".to_owned(), &[("email", "new@example.com"), ("role", "owner")]),
        (format!("/account/members/{member}"), &[("role", "owner")]),
        ("/account/access".to_owned(), &[("stopped", "false")]),
    ] {
        assert!(owner.post(&path, fields).await.location().starts_with("/sign-in?"), "{path}");
    }
    assert_eq!(owner.post("/account/access", &[("stopped", "true")]).await.location(), "/account/members");
}

#[tokio::test]
async fn removing_a_second_factor_completes_no_sign_in_that_was_waiting_for_it() {
    let (longarm, _, owner) = with_owner().await;
    let authenticator = owner.add_second_factor().await;
    let waiting = Browser::new(&longarm.public);
    assert_eq!(waiting.sign_in(OWNER, PASSWORD).await.location(), "/sign-in/code");

    owner.post("/security/second-factor/remove", &[("code", &authenticator.next_code())]).await.location();

    assert!(is_signed_in(&owner).await && !is_signed_in(&waiting).await);
}

#[tokio::test]
async fn a_customer_cannot_reach_an_unpinned_serviced_machine_under_another_address() {
    let visit = Visit::start().await;
    visit.account.change_server(&visit.server, json!({"serviced": true})).await;
    let (alias, writer) = (Relay::to(visit.host.addr()), visit.account.token(&["servers:write"]).await);

    let twin = writer.rest.post("/api/v1/servers", json!({"name": "twin", "host": alias.addr().to_string()})).await;
    let twin = longarm_tests::Server { id: text_at(&twin.expect(201), "id") };

    visit.token.mcp.run(&twin, "true").await.error("not_found");
    assert_eq!(visit.host.authentication_attempts(), 0);
}
