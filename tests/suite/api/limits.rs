//! The limits on each account.

use futures::future::join_all;
use longarm_tests::{Longarm, SshHost, Visit};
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
async fn past_the_cap_on_running_commands_only_that_account_is_refused() {
    let visit = Visit::builder().flag("--max-running-per-server", "1").start().await;
    let guest = visit.longarm.account("guest").await;
    visit.account.share(&visit.server, &guest, "manage").await;
    assert_eq!(visit.run_with(AWAIT_GO, json!({"timeout_seconds": 1})).await.ok()["timed_out"], true);

    assert!(visit.run("touch m").await.error("unavailable").contains("did not run"));

    guest.token(&["servers:exec"]).await.mcp.run(&visit.server, "touch go").await.stdout();
    longarm_tests::until("there is room again", async || !visit.run("true").await.is_error()).await;
    assert!(!visit.host.has("m"));
}
