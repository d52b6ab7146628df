//! The MCP project's conformance suite and Inspector, against the cluster. `tests/run` installs them.

use std::path::Path;
use std::process::{Output, Stdio};

use longarm_tests::{Cluster, Http, Person, Reply, ReservedPort, text_at, until};
use reqwest::{Method, Url};
use serde_json::{Value, json};
use tempfile::tempdir;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::clients::{LEGACY, MODERN, node};

const SCOPES: &[&str] = &["servers:read", "servers:exec"];

/// The other scenarios call the suite's own fixture tools, or need prompts or resources.
const SCENARIOS: [(&str, &str); 10] = [
    ("server-initialize", LEGACY),
    ("ping", LEGACY),
    ("tools-list", LEGACY),
    ("dns-rebinding-protection", LEGACY),
    ("tools-list", MODERN),
    ("dns-rebinding-protection", MODERN),
    ("server-stateless", MODERN),
    ("http-header-validation", MODERN),
    ("caching", MODERN),
    ("server-sse-multiple-streams", MODERN),
];

/// The checks that fail for want of the suite's fixture tools, or of prompts and resources.
const BASELINE: [&str; 7] = [
    "sep-2575-server-rejects-undeclared-capability",
    "sep-2575-missing-capability-http-400",
    "sep-2575-http-server-no-independent-requests-on-stream",
    "sep-2575-server-no-log-without-loglevel",
    "sep-2549-prompts-list-caching-hints",
    "sep-2549-resources-list-caching-hints",
    "sep-2549-resources-templates-list-caching-hints",
];

/// The checks that the suite skips, because Longarm offers neither subscriptions nor resources.
const SKIPPED: [&str; 6] = [
    "sep-2575-server-sends-subscription-ack",
    "sep-2575-server-tags-subscription-id",
    "sep-2575-server-honors-notification-filter",
    "sep-2575-server-sends-prompts-list-changed-on-subscription",
    "sep-2575-server-sends-tools-list-changed-on-subscription",
    "sep-2549-resources-read-caching-hints",
];

fn conformance(subject: &str, url: &str, results: &Path) -> Command {
    let mut suite = node();
    suite.args(["node_modules/.bin/conformance", subject, "--url", url, "--output-dir"]).arg(results);
    suite
}

fn spawn(command: &mut Command) -> (Child, Lines<BufReader<ChildStdout>>) {
    let mut child = command.stdout(Stdio::piped()).spawn().expect("starting Node.js, which tests/run installs");
    let lines = BufReader::new(child.stdout.take().expect("a pipe")).lines();
    (child, lines)
}

fn printed(output: &Output) -> String {
    format!("{}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr))
}

/// The suite's exit status is 0 after a skipped check or a warning too, so its saved results are what counts.
fn checks_in(results: &Path) -> Vec<Value> {
    let scenarios = results.read_dir().expect("the results");
    let files = scenarios.map(|scenario| std::fs::read(scenario.expect("a scenario").path().join("checks.json")));
    files.flat_map(|file| serde_json::from_slice::<Vec<Value>>(&file.expect("its checks")).expect("a list")).collect()
}

#[track_caller]
fn assert_outcomes(checks: &[Value], failures: &[&str], skipped: &[&str]) {
    for (status, expected) in [("FAILURE", failures), ("SKIPPED", skipped), ("WARNING", &[])] {
        let found: Vec<_> = checks.iter().filter(|check| check["status"] == status).collect();
        assert_eq!(found.iter().map(|check| text_at(check, "id")).collect::<Vec<_>>(), expected, "{}", json!(found));
    }
}

#[tokio::test]
async fn the_scenarios_for_a_server_of_tools() {
    let cluster = Cluster::start().await;
    let token = cluster.account("Acme").await.token(SCOPES).await;
    let upstream = cluster.proxy.addr().to_string();
    let (_proxy, mut lines) = spawn(node().args(["add-token.mjs", &upstream]).env("LONGARM_TOKEN", &token.secret));
    let url = format!("http://{}/mcp", lines.next_line().await.unwrap().unwrap());

    let mut all = Vec::new();
    for (scenario, revision) in SCENARIOS {
        let results = tempdir().unwrap();
        let mut suite = conformance("server", &url, results.path());
        let output = suite.args(["--scenario", scenario, "--spec-version", revision]).output().await.unwrap();
        let checks = checks_in(results.path());
        assert!(checks.iter().any(|check| check["status"] == "SUCCESS"), "{scenario}: {}", printed(&output));
        all.extend(checks);
    }

    assert_outcomes(&all, &BASELINE, &SKIPPED);
}

#[tokio::test]
async fn the_scenarios_for_an_authorization_server() {
    let cluster = Cluster::start().await;
    let owner = Person::owner(&cluster.public, &cluster.account("Acme").await, "owner@example.com").await;
    let (issuer, port, results) = (cluster.public.url(""), ReservedPort::any(), tempdir().unwrap());
    let callback = format!("http://{}/callback", port.addr());
    let client = json!({"client_name": "Conformance", "redirect_uris": [callback]});
    let client_id = text_at(&cluster.public.post("/oauth/register", client).await.expect(201), "client_id");

    let (mut suite, mut lines) = spawn(
        conformance("authorization", &issuer, results.path())
            .args(["--client-id", &client_id, "--resource", &cluster.public.url("/mcp")])
            .args(["--port", &port.addr().port().to_string()]),
    );
    while let Some(line) = lines.next_line().await.unwrap() {
        if let Some(start) = line.find("/oauth/authorize?") {
            let consent = owner.get(&line[start..]).await;
            let allowed = owner.post(consent.location(), &[("scopes", "servers:read")]).await;
            let back = Url::parse(allowed.location()).unwrap();
            let listener = Http::new(&format!("http://{}", port.addr()));
            let path = format!("{}?{}", back.path(), back.query().unwrap());
            until("the suite takes the code", async || {
                Reply::try_to(listener.request(Method::GET, &path)).await.is_ok()
            })
            .await;
        }
    }

    let checks = checks_in(results.path());
    assert_outcomes(&checks, &[], &[]);
    for id in ["authorization-server-metadata", "authorization-code-grant"] {
        assert!(checks.iter().any(|check| check["id"] == id && check["status"] == "SUCCESS"), "{}", json!(checks));
    }
    assert!(suite.wait().await.unwrap().success());
}

#[tokio::test]
async fn the_inspectors_strict_lint_finds_nothing() {
    let cluster = Cluster::start().await;
    let token = cluster.account("Acme").await.token(SCOPES).await;
    let home = tempdir().unwrap();

    for era in ["legacy", "modern"] {
        let output = node()
            .args(["node_modules/.bin/mcp-inspector", "--cli", &cluster.public.url("/mcp"), "--transport", "http"])
            .args(["--header", &format!("Authorization: Bearer {}", token.secret), "--stored-auth-only"])
            .args(["--protocol-era", era, "--method", "tools/list", "--strict", "--format", "json"])
            .env("HOME", home.path())
            .output()
            .await
            .unwrap();

        // Warnings do not change the exit status.
        assert!(output.status.success() && output.stderr.is_empty(), "{}", printed(&output));
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert!(report["result"]["tools"].as_array().unwrap().iter().any(|tool| tool["name"] == "run_server_command"));
        assert_eq!(report.get("schemaFindings"), None);
    }
}
