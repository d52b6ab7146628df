//! Shares, and the `serviced` mark.

use longarm_tests::{SshHost, Token, Visit};
use serde_json::{Value, json};

async fn listed(token: &Token) -> Value {
    token.mcp.call("list_servers", json!({})).await.ok()["servers"].take()
}

#[tokio::test]
async fn a_share_works_once_accepted_with_the_owners_key_and_the_callers_tags_and_limits() {
    let visit = Visit::start().await;
    let Visit { longarm, account: owner, server, .. } = &visit;
    owner.change_server(server, json!({"tags": ["owners"]})).await;
    let guest = longarm.account("guest").await;
    let token = guest.token(&["servers:read", "servers:exec"]).await;

    let share = owner.offer(server, &guest, "manage").await;
    let accept = format!("/shares/{share}/accept");
    assert_eq!(longarm.operator.post(&owner.path(&accept), json!({})).await.status, 404);
    assert_eq!(listed(&token).await, json!([]));
    token.mcp.run(server, "true").await.error("not_found");

    longarm.operator.post(&guest.path(&accept), json!({"tags": ["guests"]})).await.expect(200);
    assert_eq!(token.mcp.run(server, "whoami").await.stdout(), "root\n");
    assert_eq!(listed(&token).await[0]["tags"], json!(["guests"]));
    assert_eq!(listed(&visit.token).await[0]["tags"], json!(["owners"]));
    assert_eq!((guest.records().await.len(), owner.records().await.len()), (1, 0));

    guest.change(json!({"commands_per_minute": 1})).await;
    token.mcp.run(server, "true").await.error("rate_limited");
    visit.run("true").await.stdout();
}

#[tokio::test]
async fn a_share_cannot_be_passed_on_and_its_server_cannot_be_changed() {
    let Visit { longarm, account: owner, server, .. } = &Visit::start().await;
    let (guest, third) = (longarm.account("guest").await, longarm.account("third").await);
    owner.share(server, &guest, "manage").await;
    let path = guest.path(&format!("/servers/{}", server.id));

    let passed_on =
        longarm.operator.post(&format!("{path}/shares"), json!({"with_account_id": third.id, "access": "view"})).await;
    let changed = longarm.operator.patch(&path, json!({"forget_host_key": true})).await;

    assert_eq!((passed_on.status, changed.status, longarm.operator.delete(&path).await.status), (404, 404, 404));
}

#[tokio::test]
async fn a_view_only_server_is_listed_with_the_reason() {
    let visit = Visit::start().await;
    let guest = visit.longarm.account("guest").await;
    let token = guest.token(&["servers:read", "servers:exec"]).await;
    let assert_view_only = async |reason: &str| {
        let server = &listed(&token).await[0];
        assert!(
            server["access"] == "view" && server["view_only_reason"].as_str().unwrap().contains(reason),
            "{server}"
        );
        token.mcp.run(&visit.server, "true").await.error("not_found");
    };

    visit.account.share(&visit.server, &guest, "view").await;
    assert_view_only("shared").await;
    visit.account.share(&visit.server, &guest, "manage").await;
    visit.account.change(json!({"suspended": true})).await;
    assert_view_only("stopped").await;
    visit.account.change_server(&visit.server, json!({"serviced": true})).await;
    assert_view_only("serviced").await;
}

#[tokio::test]
async fn a_second_record_for_a_serviced_machine_does_not_escape_the_mark() {
    let visit = Visit::start().await;
    let Visit { account, host, token, .. } = &visit;
    account.change_server(&visit.server, json!({"serviced": true})).await;

    let same_address = account.server_at("same address", host.addr()).await;
    token.mcp.run(&same_address, "touch m").await.error("not_found");

    account.change_server(&visit.server, json!({"host_key": host.host_keys()[0]})).await;
    let relay = longarm_tests::Relay::to(host.addr());
    let other_address = account.server_at("other address", relay.addr()).await;
    token.mcp.run(&other_address, "touch m").await.error("not_found");
    assert_eq!(account.last_closed_record().await["state"], "not_run");
    assert_eq!(host.authentication_attempts(), 0);

    let other_machine = SshHost::start().await;
    token.mcp.run(&account.server("other machine", &other_machine).await, "true").await.stdout();
}
