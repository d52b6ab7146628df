//! Arguments as clients really send them, and what a client is told.

use longarm_tests::{Person, REVISIONS, Visit, assert_has, text_at};
use serde_json::json;

use crate::approvals::approval_id;

#[tokio::test]
async fn loose_forms_run_and_are_the_same_request_to_an_approver() {
    let visit = Visit::start().await;
    let member = Person::member(&visit.longarm.public, &visit.account, "member@example.com").await;
    visit.account.change_server(&visit.server, json!({"requires_approval": true})).await;
    let strict = json!({"timeout_seconds": 30, "plain_text": true});
    let loose = json!({
        "server_id": "web", "timeout_seconds": "30", "plain_text": "true", "stdin": "", "idempotency_key": "", "label": "",
        "max_output_chars": "", "approval_id": "", "toolCallId": "call_1", "wait_for_previous": true,
    });

    let id = approval_id(&visit.run_with("echo ran", strict).await);
    assert_eq!(approval_id(&visit.run_with("echo ran", loose.clone()).await), id);
    member.post(&format!("/account/approvals/{id}/approve"), &[]).await.location();

    let approved = longarm_tests::merged(loose, json!({"approval_id": id, "toolCallId": "call_2"}));
    assert_eq!(visit.run_with("echo ran", approved).await.stdout(), "ran\n");
}

#[tokio::test]
async fn text_stays_text_and_nothing_never_means_everything() {
    let visit = Visit::start().await;
    let fleet = async |choice| {
        visit.token.mcp.call("run_fleet_command", longarm_tests::merged(json!({"command": "echo >>n"}), choice)).await
    };

    assert_eq!(fleet(json!({"server_ids": "[\"web\"]", "tags": ""})).await.ok()["groups"][0]["count"], 1);
    for nothing in [
        json!({"server_ids": "[]"}),
        json!({"server_ids": "", "tags": "[]"}),
        json!({"tags": [""]}),
        json!({"tags": " , "}),
    ] {
        fleet(nothing).await.error("invalid_input");
    }
    fleet(json!({"server_ids": [""]})).await.error("invalid_server_id");
    fleet(json!({"server_ids": vec!["web"; 1001]})).await.error("invalid_input");
    let unset_variable = json!({"command": "echo >>n", "idempotency_key": ""});
    visit.token.rest.post(&format!("/api/v1/servers/{}/exec", visit.server.id), unset_variable).await.expect(400);
    visit.run_with("echo >>n", json!({"dry_run": true})).await.error("invalid_input");
    assert_eq!(visit.host.read("n"), "\n");

    for content in ["[1, 2]", "null", ""] {
        visit
            .call("write_file", json!({"path": "f", "content": content, "mode": "", "create_parents": "false"}))
            .await
            .ok();
        assert_eq!(visit.host.read("f"), content);
    }
    visit.host.write("f", "ab").await;
    visit.call("edit_file", json!({"path": "f", "old_text": "a", "new_text": ""})).await.ok();
    assert_eq!(visit.host.read("f"), "b");
}

#[tokio::test]
async fn the_instructions_are_short_and_fit_the_tokens_scopes() {
    let visit = Visit::start().await;
    for revision in [REVISIONS[2], REVISIONS[3]] {
        let told = async |scopes: &[&str]| {
            text_at(&visit.account.token(scopes).await.mcp.speaking(revision).open().await.result(), "instructions")
        };
        let (reading, all) =
            (told(&["servers:read"]).await, told(&["servers:read", "servers:exec", "servers:cli"]).await);

        let first_line = all.lines().next().unwrap();
        assert!(first_line.contains("SSH") && first_line.contains("commands") && all.len() < 800, "{all}");
        assert!(all.contains("get_job") && all.contains("cli_list") && !all.contains("lacks"));
        assert!(!reading.contains("get_job") && !reading.contains("cli_list"), "{reading}");
        assert!(reading.contains("lacks servers:exec") && reading.contains(&visit.longarm.public.url("/account")));
    }
}

#[tokio::test]
async fn a_label_is_seen_by_the_account_and_by_nobody_else() {
    let visit = Visit::start().await;
    let (public, account) = (&visit.longarm.public, &visit.account);
    let (guest, label) = (visit.longarm.account("guest").await, " <b>zebra</b> nightly");
    account.share(&visit.server, &guest, "manage").await;
    let started = visit.run_with("sleep 600", json!({"background": true, "label": label})).await.ok();
    guest.token(&["servers:exec"]).await.mcp.run_with(&visit.server, "true", json!({"label": "okapi"})).await.stdout();
    visit.run_with("true", json!({"label": "x".repeat(81)})).await.error("invalid_input");
    let record = text_at(&started, "job_id");

    assert_has(&visit.token.mcp.jobs().await[0], json!({"label": label}));
    let auditor = account.token(&["audit:read"]).await.rest;
    assert_eq!(auditor.get(&format!("/api/v1/executions/{record}")).await.expect(200)["label"], label);
    let owner = Person::owner(public, account, "owner@example.com").await;
    for page in ["/account/jobs", "/account/activity", &format!("/account/activity/{record}")] {
        assert!(owner.get(page).await.page().contains("&lt;b&gt;zebra"), "{page}");
    }
    let by_guests = owner.get("/account/activity?by_guests=true").await;
    assert!(by_guests.page().contains("guest") && !by_guests.page().contains("okapi"));

    let staff = Person::staff(public, &visit.longarm.operator, "staff@example.com").await;
    for page in ["/activity".to_owned(), format!("/activity/{record}"), "/activity/export".to_owned()] {
        let shown = staff.get(&format!("/support/accounts/{}{page}", account.id)).await;
        assert!(
            shown.status == 200 && shown.text.contains("run_server_command") && !shown.text.contains("zebra"),
            "{page}"
        );
    }
    assert!(account.record(&record).await["label"].is_null());
}
