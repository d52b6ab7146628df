//! Servers by name.

use longarm_tests::{Person, Server, SshHost, Visit, assert_has};
use serde_json::json;

use crate::approvals::approval_id;

fn named(name: &str) -> Server {
    Server { id: name.to_owned() }
}

#[tokio::test]
async fn a_name_is_that_of_exactly_one_own_server_on_the_tokens_list() {
    let visit = Visit::start().await;
    let (mcp, account) = (&visit.token.mcp, &visit.account);
    let ran_on = async |mcp: &longarm_tests::Mcp, name: &str| {
        let result = mcp.run(&named(name), "true").await.ok();
        account.record(result["execution_id"].as_str().unwrap()).await["server_id"].clone()
    };
    let (neighbour, its_host) = (visit.longarm.account("neighbour").await, SshHost::start().await);
    for name in ["web", "lent"] {
        neighbour.share(&neighbour.server(name, &its_host).await, account, "manage").await;
    }
    let twins = [account.server_at("db", visit.host.addr()).await, account.server_at("db", visit.host.addr()).await];
    let upper = account.server_at("Web", visit.host.addr()).await;
    let posing = uuid::Uuid::new_v4().to_string();
    account.server_at(&posing, visit.host.addr()).await;

    assert_eq!(ran_on(mcp, " web ").await, visit.server.id);
    assert_eq!(ran_on(mcp, "Web").await, upper.id);
    for name in ["WEB", "db", "lent", "nowhere", "", "a\0b"] {
        mcp.run(&named(name), "true").await.error("invalid_server_id");
    }
    mcp.run(&named(&posing), "true").await.error("not_found");
    let listed = account.token_with(json!({"scopes": ["servers:exec"], "server_ids": [twins[1].id]})).await.mcp;
    assert_eq!(ran_on(&listed, "DB").await, twins[1].id);
    listed.run(&named("web"), "true").await.error("invalid_server_id");
    assert_eq!(its_host.connections(), 0);
}

#[tokio::test]
async fn approvals_and_keys_bind_the_id_that_a_name_had() {
    let visit = Visit::start().await;
    let (mcp, account, key) = (&visit.token.mcp, &visit.account, json!({"idempotency_key": "once"}));
    let member = Person::member(&visit.longarm.public, account, "member@example.com").await;
    mcp.run_with(&named("web"), "echo >>n", key.clone()).await.stdout();
    assert_has(&visit.run_with("echo >>n", key.clone()).await.ok(), json!({"replayed": true}));
    account.change_server(&visit.server, json!({"requires_approval": true})).await;
    let id = approval_id(&mcp.run(&named("web"), "echo >>n").await);
    member.post(&format!("/account/approvals/{id}/approve"), &[]).await.location();

    account.change_server(&visit.server, json!({"name": "old"})).await;
    account.server_at("web", visit.host.addr()).await;

    mcp.run_with(&named("web"), "echo >>n", key).await.error("conflict");
    mcp.run_with(&named("web"), "echo >>n", json!({"approval_id": id})).await.error("approval_mismatch");
    mcp.run_with(&named("old"), "echo >>n", json!({"approval_id": id})).await.stdout();
    assert_eq!(visit.host.read("n"), "\n\n");
}
