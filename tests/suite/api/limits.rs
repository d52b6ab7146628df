//! The limits on each account.

use futures::future::join_all;
use longarm_tests::{Longarm, SshHost, Visit, text_at};
use serde_json::json;

use crate::AWAIT_GO;

#[tokio::test]
async fn an_account_gets_30_commands_and_120_calls_over_all_its_tokens() {
    let (longarm, host) = tokio::join!(Longarm::start(), SshHost::start());
    let account = longarm.account_with_default_limits("acme").await;
    let server = account.server("web", &host).await;
    let scopes = ["servers:read", "servers:exec"];
    let tokens = [account.token(&scopes).await, account.token(&scopes).await];

    let commands = join_all((0..40).map(|n| tokens[n % 2].mcp.run(&server, "echo x >>runs"))).await;
    let refused: Vec<_> = commands.iter().filter(|result| result.is_error()).collect();
    assert_eq!((refused.len(), host.read("runs").lines().count(), account.records().await.len()), (10, 30, 30));
    assert!(refused[0].error("rate_limited").contains("30 commands a minute"));

    // The 10 that were refused count too, and get_server is no command.
    assert_eq!(tokens[0].mcp.call("get_server", json!({"server_id": server.id})).await.ok()["reachable"], true);
    let calls = join_all((0..90).map(|n| tokens[n % 2].rest.get("/api/v1/servers"))).await;
    let refused: Vec<_> = calls.iter().filter(|reply| reply.status != 200).collect();
    assert_eq!(refused.len(), 11);
    assert_eq!(refused[0].problem(), (429, "rate_limited".to_owned()));
    let seconds: u64 = refused[0].header("retry-after").unwrap().parse().unwrap();
    assert!((1..=60).contains(&seconds) && refused[0].text.contains(&format!("in {seconds} seconds")));

    let neighbour = longarm.account_with_default_limits("neighbour").await.token(&scopes).await;
    neighbour.rest.get("/api/v1/servers").await.expect(200);
    account.raise_limits().await;
    tokens[0].mcp.run(&server, "true").await.stdout();
}

#[tokio::test]
async fn past_the_cap_on_waiting_commands_only_that_account_is_refused() {
    let visit = Visit::builder().flag("--max-running-per-server", "1").start().await;
    let guest = visit.longarm.account("guest").await;
    visit.account.share(&visit.server, &guest, "manage").await;
    let command = format!("touch started; {AWAIT_GO}");

    let (first, ()) = tokio::join!(visit.run(&command), async {
        visit.host.gets("started").await;
        assert!(visit.run("touch m").await.error("unavailable").contains("did not run"));
        guest.token(&["servers:exec"]).await.mcp.run(&visit.server, "touch go").await.stdout();
    });

    first.stdout();
    assert_eq!(visit.run("ls m || true").await.stdout(), "");
}

#[tokio::test]
async fn hung_jobs_never_shut_an_account_out_and_none_is_killed_to_make_room() {
    let visit =
        Visit::builder().flag("--max-running-per-server", "1").flag("--max-running-per-account", "2").start().await;
    let mut jobs = Vec::new();
    for job in 0..2 {
        let command = format!("{AWAIT_GO}; echo late && echo {job} >>done");
        jobs.push(text_at(&visit.run_with(&command, json!({"timeout_seconds": 1})).await.ok(), "execution_id"));
    }

    visit.run("true").await.stdout();

    assert_eq!(visit.account.closed_record(&jobs[0]).await["state"], "unknown");
    visit.host.write("go", "").await;
    visit.host.gets_lines("done", 2).await;
    assert_eq!(visit.account.closed_record(&jobs[1]).await["exit_code"], 0);
}

#[tokio::test]
async fn a_record_with_the_wrong_user_does_not_answer_for_one_that_is_right() {
    let visit = Visit::start().await;
    let wrong_user = visit.account.server_with("wrong", visit.host.addr(), json!({"user": "ubuntu"})).await;
    let stale_pin = json!({"host_key": visit.account.management_key});
    let wrong_pin = visit.account.server_with("stale", visit.host.addr(), stale_pin).await;

    for (server, code) in [(wrong_user, "ssh_connection_failed"), (wrong_pin, "host_key_changed")] {
        let mut errors = Vec::new();
        for _ in 0..3 {
            errors.push(visit.token.mcp.run(&server, "true").await.error(code).contains("will not try"));
        }
        assert_eq!(errors, [false, false, true]);
    }

    assert_eq!(visit.get_server().await.ok()["reachable"], true);
}
