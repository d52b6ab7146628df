//! The official MCP clients, in both eras of the protocol. `tests/run` installs them.

use std::path::{Path, PathBuf};

use longarm_tests::{Visit, target_dir, text_at};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::browser::journey;

pub const LEGACY: &str = "2025-11-25";
pub const MODERN: &str = "2026-07-28";

/// The pinned Node.js, in the directory of the clients.
pub fn node() -> Command {
    let mut node = Command::new(target_dir().join("test-tools/node/node_modules/.bin/node"));
    node.current_dir(directory()).kill_on_drop(true);
    node
}

pub fn python_path() -> PathBuf {
    target_dir().join("test-tools/python/bin/python")
}

fn directory() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("clients")
}

fn typescript() -> Command {
    let mut node = node();
    node.arg("call.mjs");
    node
}

fn python() -> Command {
    let mut python = Command::new(python_path());
    python.current_dir(directory()).args(["-B", "call.py"]);
    python
}

async fn assert_client_works(mut client: Command, mode: &str, revision: &str) {
    let visit = Visit::start().await;

    let output = client
        .args([&visit.longarm.public.url("/mcp"), mode])
        .env("LONGARM_TOKEN", &visit.token.secret)
        .output()
        .await
        .expect("starting the client, which tests/run installs");

    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let seen: Value = serde_json::from_slice(&output.stdout).expect("the client's report");
    assert_eq!(seen["revision"], revision);
    assert!(seen["tools"].as_array().is_some_and(|tools| tools.contains(&json!("run_server_command"))), "{seen}");
    assert_eq!(seen["server"]["reachable"], true);
    assert_eq!((&seen["quick"]["stdout"], &seen["quick"]["exit_code"]), (&json!("Ж\n"), &json!(3)));
    assert_eq!(seen["slow"]["timed_out"], true);
    assert!(seen["progress"].as_u64() > Some(0), "{seen}");
    assert!(text_at(&seen, "refused").starts_with("invalid_command: "), "{seen}");
}

#[tokio::test]
async fn typescript_legacy() {
    assert_client_works(typescript(), "legacy", LEGACY).await;
}

#[tokio::test]
async fn typescript_modern() {
    assert_client_works(typescript(), "auto", MODERN).await;
}

#[tokio::test]
async fn typescript_first_sdk() {
    assert_client_works(typescript(), "sdk", LEGACY).await;
}

#[tokio::test]
async fn python_legacy() {
    assert_client_works(python(), "legacy", LEGACY).await;
}

#[tokio::test]
async fn python_modern() {
    assert_client_works(python(), "auto", MODERN).await;
}

#[tokio::test]
async fn from_the_bare_url_through_oauth() {
    journey("oauth").await;
}
