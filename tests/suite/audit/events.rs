//! Each kind of act leaves its event.

use longarm_tests::{Account, Browser, PASSWORD, Person, Visit, text_at, until};
use serde_json::json;

use super::events;

const OWNER: &str = "owner@example.com";

async fn assert_recorded(account: &Account, actor: &str, actions: &[&str]) {
    let events = events(account).await;
    let own = events.iter().filter(|event| event["actor"] == actor);
    assert_eq!(own.map(|event| text_at(event, "action")).collect::<Vec<_>>(), actions);
}

async fn first_id(account: &Account, list: &str) -> String {
    text_at(&account.operator.get(&account.path(list)).await.expect(200)["items"][0], "id")
}

#[tokio::test]
async fn an_owners_acts_are_recorded_in_order() {
    let Visit { longarm, account, server, token, .. } = &Visit::start().await;
    let owner = Person::owner(&longarm.public, account, OWNER).await;
    let member = Person::member(&longarm.public, account, "member@example.com").await;
    let (guest, server) = (longarm.account("guest").await, format!("/account/servers/{}", server.id));
    let member = format!("/account/members/{}", member.member_id(account).await);
    let mut expected = vec!["member.joined", "sign_in.began"];
    let mut act = async |path: String, fields: &[(&str, &str)], actions: &[&'static str]| {
        assert!(owner.post(&path, fields).await.status < 400, "{path}");
        expected.extend(actions);
        assert_recorded(account, OWNER, &expected).await;
    };

    act("/account/servers/new".into(), &[("host", "web1.example.com")], &["server.added"]).await;
    act(server.clone(), &[("forget_host_key", "true")], &["server.changed"]).await;
    act(format!("{server}/shares"), &[("with_account_id", &guest.id), ("access", "view")], &["share.offered"]).await;
    act(format!("/account/shares/{}/end", first_id(account, "/shares").await), &[], &["share.ended"]).await;
    act(format!("{server}/remove"), &[], &["server.removed"]).await;
    act("/account/api-tokens/new".into(), &[("name", "new"), ("scopes", "servers:read")], &["token.created"]).await;
    act(format!("/account/api-tokens/{}/revoke", token.id), &[], &["token.revoked"]).await;
    act("/account/invitations".into(), &[("email", "new@example.com"), ("role", "member")], &["member.invited"]).await;
    let invitation = first_id(account, "/invitations").await;
    act(format!("/account/invitations/{invitation}/withdraw"), &[], &["invitation.withdrawn"]).await;
    act(member.clone(), &[("role", "owner")], &["member.changed"]).await;
    act(format!("{member}/remove"), &[], &["member.removed"]).await;
    act("/account/access".into(), &[("stopped", "true")], &["access.stopped"]).await;
    act("/account/access".into(), &[("stopped", "false")], &["access.resumed"]).await;
    let passwords = [("current_password", PASSWORD), ("password", PASSWORD)];
    act("/security/password".into(), &passwords, &["password.changed", "sign_in.began"]).await;
    let code = owner.add_second_factor().await.next_code();
    act("/security/second-factor/remove".into(), &[("code", &code)], &["second_factor.added", "second_factor.removed"])
        .await;
    act("/sign-out".into(), &[], &["sign_in.ended"]).await;

    assert_recorded(&guest, "another account", &["share.offered", "share.ended"]).await;
    assert_recorded(
        account,
        "operator",
        &["account.created", "account.changed", "server.added", "token.created", "member.invited", "member.invited"],
    )
    .await;
}

#[tokio::test]
async fn refusals_and_a_tokens_acts_are_recorded() {
    let Visit { longarm, account, server, .. } = &Visit::start().await;
    let token = account.token(&["servers:write", "audit:read"]).await;
    token.mcp.run(server, "true").await.error("missing_scope");
    token.rest.patch(&format!("/api/v1/servers/{}", server.id), json!({"name": "renamed"})).await.expect(200);
    token.rest.get("/api/v1/executions/export").await.page();
    assert_recorded(account, &token.id, &["refused", "server.changed", "exported"]).await;

    let member = Person::member(&longarm.public, account, "member@example.com").await;
    member.post("/account/access", &[("stopped", "false")]).await;
    assert_recorded(account, &member.email, &["member.joined", "sign_in.began", "refused"]).await;

    Browser::new(&longarm.public).sign_in(&member.email, "a wrong guess").await;
    let is_recorded =
        async || events(account).await.iter().any(|event| text_at(event, "detail").contains("wrong password"));
    until("the wrong password is recorded", is_recorded).await;
}

#[tokio::test]
async fn a_customer_sees_what_staff_did_but_not_who_they_are() {
    let Visit { longarm, account, token, .. } = &Visit::start().await;
    let owner = Person::owner(&longarm.public, account, OWNER).await;
    let staff = Person::staff(&longarm.public, &longarm.operator, "staff@example.com").await;
    let console = format!("/support/accounts/{}", account.id);

    staff.post("/support", &[("text", "acme")]).await.page();
    staff.post(&format!("{console}/look-up"), &[("command", "true")]).await.page();
    staff.get(&format!("{console}/activity/export")).await.page();
    staff.post(&format!("{console}/api-tokens/{}/revoke", token.id), &[]).await.location();
    staff.post(&format!("{console}/suspend"), &[]).await.location();

    let actions = ["account.viewed", "command.looked_up", "exported", "token.revoked", "account.suspended"];
    assert_recorded(account, &staff.email, &actions).await;
    assert!(longarm.operator.get("/api/v1/events").await.page().contains("accounts.searched"));
    assert_eq!(owner.get("/account/audit-log/export").await.page().matches("support staff").count(), actions.len());
    for path in ["/account/audit-log", "/account/audit-log/export"] {
        assert!(!owner.get(path).await.page().contains(&staff.email), "{path}");
    }
}
