//! Claude Code, Codex, Gemini CLI, opencode and the TypeScript SDK. The checks are in `clients/assistants`.

use std::path::{Path, PathBuf};

use longarm_tests::{Account, Cluster, Http, Longarm, Person, SshHost};
use serde_json::json;
use tokio::process::Command;

fn directory() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("clients/assistants")
}

/// The value of `--oauth-client-file`: there is no way out to the makers' sites.
fn metadata_documents() -> String {
    let files = std::fs::read_dir(directory().join("documents")).expect("the documents");
    files.map(|file| file.expect("a document").path().display().to_string()).collect::<Vec<_>>().join(",")
}

async fn run_checks(public: &Http, account: Account) {
    let routes = std::fs::read_to_string("/proc/self/net/route").expect("the list of routes");
    assert_eq!(routes.lines().skip(1).count(), 0, "use tests/release clients, which cuts off the network");

    let host = SshHost::start().await;
    let server = account.server("web-1", &host).await;
    let owner = Person::owner(public, &account, "owner@example.com").await;
    let stage = json!({"url": public.url(""), "ownerCookie": owner.cookie(), "serverId": server.id});

    let status = Command::new(directory().join("node_modules/.bin/node"))
        .args(["--test-reporter=spec", "checks.mjs"])
        .current_dir(directory())
        .env("STAGE", stage.to_string())
        .kill_on_drop(true)
        .status()
        .await
        .expect("starting Node.js, which tests/release clients installs");
    assert!(status.success(), "{status}");
}

#[tokio::test]
#[ignore = "needs the makers' programs; tests/release clients runs it"]
async fn with_longarm_up() {
    let longarm = Longarm::builder().flag("--oauth-client-file", &metadata_documents()).start().await;
    run_checks(&longarm.public, longarm.account("acme").await).await;
}

#[tokio::test]
#[ignore = "needs the makers' programs; tests/release clients runs it"]
async fn with_a_cluster() {
    let cluster = Cluster::builder().replica_flag("--oauth-client-file", &metadata_documents()).start().await;
    run_checks(&cluster.public, cluster.account("acme").await).await;
}
