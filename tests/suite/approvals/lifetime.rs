//! What ends an approval, and what does not.

use longarm_tests::{Person, merged};
use serde_json::json;

use super::{approval_id, decide, guarded};

#[tokio::test]
async fn a_call_that_provably_ran_nothing_spends_no_approval() {
    let (visit, member) = guarded().await;
    let on_web = |arguments| merged(json!({"server_id": "web"}), arguments);
    for (tool, arguments) in [
        ("run_server_command", on_web(json!({"command": "echo >>n"}))),
        ("run_server_command", on_web(json!({"command": "echo >>n; true", "background": true}))),
        ("edit_file", on_web(json!({"path": "n", "old_text": "\n\n", "new_text": "edited"}))),
        ("run_fleet_command", json!({"command": "true", "server_ids": ["web"]})),
    ] {
        let id = approval_id(&visit.token.mcp.call(tool, arguments.clone()).await);
        decide(&member, &id, "approve").await;
        let call = async || visit.token.mcp.call(tool, merged(arguments.clone(), json!({"approval_id": id}))).await;

        visit.host.stop().await;
        assert!(call().await.text().contains("did not run"), "{tool}");
        visit.host.start_again().await;

        let result = call().await.ok();
        if result["job_id"].is_string() {
            visit.token.mcp.follow(&result, json!({})).await;
        }
        call().await.error("approval_used");
    }
    assert_eq!(visit.host.read("n"), "edited");
}

#[tokio::test]
async fn a_full_executor_spends_no_approval() {
    let visit = longarm_tests::Visit::builder().flag("--max-running", "1").start().await;
    let member = Person::member(&visit.longarm.public, &visit.account, "member@example.com").await;
    let job = visit.run_with(crate::AWAIT_GO, json!({"timeout_seconds": 1})).await.ok();
    super::require(&visit.account, &visit.server).await;
    let id = approval_id(&visit.run("true").await);
    decide(&member, &id, "approve").await;

    assert!(visit.run_with("true", json!({"approval_id": id})).await.error("unavailable").contains("safe to retry"));

    visit.host.write("go", "").await;
    visit.token.mcp.follow(&job, json!({})).await;
    visit.run_with("true", json!({"approval_id": id})).await.stdout();
}

#[tokio::test]
async fn an_approval_stays_dead_when_the_right_that_it_died_with_comes_back() {
    let (visit, member) = guarded().await;
    let (owner, guest) = (&visit.account, &visit.longarm.account("guest").await);
    let mut share = owner.share(&visit.server, guest, "manage").await;
    let guests = guest.token(&["servers:exec"]).await.mcp;
    let boss = Person::owner(&visit.longarm.public, owner, "owner@example.com").await;

    for lapse in ["stopped", "owner suspended", "guest suspended", "serviced", "unshared"] {
        let command = format!("touch m # {lapse}");
        let id = approval_id(&guests.run(&visit.server, &command).await);
        decide(&member, &id, "approve").await;
        for is_on in [true, false] {
            match lapse {
                "stopped" => drop(boss.post("/account/access", &[("stopped", &is_on.to_string())]).await.location()),
                "owner suspended" => drop(owner.change(json!({"suspended": is_on})).await),
                "guest suspended" => drop(guest.change(json!({"suspended": is_on})).await),
                "serviced" => drop(owner.change_server(&visit.server, json!({"serviced": is_on})).await),
                _ if is_on => drop(guest.operator.delete(&guest.path(&format!("/shares/{share}"))).await.expect(204)),
                _ => share = owner.share(&visit.server, guest, "manage").await,
            }
        }
        guests.run_with(&visit.server, &command, json!({"approval_id": id})).await.error("approval_expired");
    }
    assert!(!visit.host.has("m"));
}
