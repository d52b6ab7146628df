//! Every tool answers before a real client gives up. One test, since each case takes the whole 45 s.

use std::time::{Duration, Instant};

use longarm_tests::{Person, SshHost, ToolResult, Visit, assert_has, text_at};
use serde_json::json;

use crate::AWAIT_GO;
use crate::approvals::approval_id;

/// Well within the 60 s of a real client, on a busy machine too.
async fn in_time(call: impl Future<Output = ToolResult>) -> ToolResult {
    let began = Instant::now();
    let result = call.await;
    assert!((25..50).contains(&began.elapsed().as_secs()), "{:?}: {}", began.elapsed(), result.text());
    result
}

#[tokio::test]
async fn approval_login_command_and_kill_share_45_seconds_unless_the_caller_names_a_wait() {
    let visit = Visit::builder().flag("--session-timeout", "2m").start().await;
    let (mcp, account) = (&visit.token.mcp, &visit.account);
    let (slow_host, hung_host, guarded_host) = tokio::join!(
        SshHost::builder().bashrc("[ -e slept ] || { touch slept; sleep 20; }").start(),
        SshHost::builder().bashrc("sleep 100").start(),
        SshHost::start()
    );
    let (slow, hung) = (account.server("slow", &slow_host).await, account.server("hung", &hung_host).await);
    let guarded = account.server("guarded", &guarded_host).await;
    account.change_server(&guarded, json!({"requires_approval": true})).await;
    let member = Person::member(&visit.longarm.public, account, "member@example.com").await;
    visit.host.write("deploy", "#!/bin/sh\necho >>/root/deploys; sleep 50; echo deployed").await;
    visit.host.sh("chmod +x deploy").await;
    let deploy = json!({"executable": "/root/deploy", "timeout_seconds": 120});
    account.project(&visit.server, json!({})).await.approve("deploy", deploy).await;
    let programs = account.token(&["servers:cli"]).await.mcp;

    let plain = async {
        let result = in_time(visit.run(&format!("echo so far; {AWAIT_GO}"))).await.ok();
        assert_has(&result, json!({"timed_out": true, "stdout": "so far\n", "job_id": result["execution_id"]}));
    };
    let killed = async {
        let result = in_time(mcp.run_with(&slow, "trap '' TERM; sleep 600", json!({"kill_on_timeout": true}))).await;
        assert_has(&result.ok(), json!({"timed_out": true, "cancelled": true}));
    };
    let no_shell = async {
        assert!(in_time(mcp.run(&hung, "touch m")).await.error("unavailable").contains("did not run"));
    };
    let undecided = async {
        let id = approval_id(&mcp.run(&guarded, "true").await);
        in_time(mcp.run_with(&guarded, "true", json!({"approval_id": id}))).await.error("approval_required");
    };
    let approved_late = async {
        let id = approval_id(&mcp.run(&guarded, "sleep 600").await);
        let (result, ()) =
            tokio::join!(in_time(mcp.run_with(&guarded, "sleep 600", json!({"approval_id": id}))), async {
                tokio::time::sleep(Duration::from_secs(20)).await;
                member.post(&format!("/account/approvals/{id}/approve"), &[]).await.location();
            });
        assert_eq!(result.ok()["timed_out"], true);
    };
    let fleet = async {
        let result =
            in_time(mcp.call("run_fleet_command", json!({"command": "sleep 601", "server_ids": ["web"]}))).await;
        assert_eq!(result.ok()["still_running"][0]["server_id"], visit.server.id);
    };
    let following = async {
        let job = visit.run_with("sleep 602", json!({"background": true})).await.ok();
        assert_eq!(in_time(mcp.call("get_job", json!({"job_id": job["job_id"]}))).await.ok()["state"], "running");
    };
    let operation = async {
        let call = || programs.call("cli_execute", json!({"server_id": "web", "cli": "deploy", "command": ""}));
        assert!(text_at(&in_time(call()).await.ok(), "note").contains("this call again"));
        assert_has(&call().await.ok(), json!({"exit_code": 0, "stdout": "deployed\n"}));
        assert_eq!(visit.host.read("deploys"), "\n");
    };
    let explicit = async { visit.run_with("sleep 48", json!({"timeout_seconds": 100})).await.stdout() };
    let over_rest = async {
        let result =
            visit.token.rest.post("/api/v1/servers/web/exec", json!({"command": "sleep 49"})).await.expect(200);
        assert_eq!(result["exit_code"], 0);
    };

    tokio::join!(plain, killed, no_shell, undecided, approved_late, fleet, following, operation, explicit, over_rest);
}
