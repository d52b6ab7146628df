//! `longarm up`: its data directory, its secrets and its Postgres.

use std::fs;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;
use std::process::Command;

use longarm_tests::{Longarm, Process, SshHost, Visit, binary, until};
use nix::sys::signal::{Signal, kill};

use super::run_longarm;

const ANY_PORTS: [&str; 4] = ["--listen", "127.0.0.1:0", "--ops-listen", "127.0.0.1:0"];

async fn complaint_of_up(data_dir: &Path) -> String {
    let data_dir = data_dir.display().to_string();
    let (succeeded, stdout, stderr) = run_longarm(&[&["up", "--data-dir", &data_dir], &ANY_PORTS[..]].concat()).await;
    assert!(!succeeded && stdout.is_empty(), "{stdout}");
    stderr
}

#[tokio::test]
async fn it_starts_as_root_under_a_private_parent_with_a_long_path() {
    let parent = tempfile::tempdir().unwrap();
    let private = parent.path().join("a private directory, ".repeat(8));
    fs::DirBuilder::new().mode(0o700).create(&private).unwrap();

    let mut up = Process::spawn(
        Command::new(binary("longarm"))
            .arg("up")
            .env("LONGARM_PUBLIC_URL", "")
            .env("LONGARM_DATA_DIR", private.join("data"))
            .args(ANY_PORTS),
    );
    up.printed("Operator API on").await;

    for (name, mode) in [("", 0o700), ("postgres", 0o770), ("operator-token", 0o600), ("master-secret", 0o600)] {
        assert_eq!(fs::metadata(private.join("data").join(name)).unwrap().permissions().mode() & 0o777, mode, "{name}");
    }
    assert!(complaint_of_up(&private.join("data")).await.contains("another Longarm"));
    up.signal(Signal::SIGTERM);
    assert!(up.exited().await.success());
    assert!(!private.join("data/postgres/data/postmaster.pid").exists());
}

#[tokio::test]
async fn it_stops_rather_than_run_with_a_secret_that_is_missing_unreadable_or_wrong() {
    let mut visit = Visit::start().await;
    visit.longarm.stop().await;
    let data_dir = visit.longarm.data_dir();

    for (name, content, complaint) in [
        ("master-secret", None, "restore it"),
        ("fingerprint-key", None, "restore it"),
        ("master-secret", Some("0".repeat(64)), "not the one"),
        ("operator-token", Some(String::new()), "at least 32"),
    ] {
        let path = data_dir.join(name);
        let original = fs::read(&path).unwrap();
        content.map_or_else(|| fs::remove_file(&path), |content| fs::write(&path, content)).unwrap();
        let said = complaint_of_up(&data_dir).await;
        assert!(said.contains(name) && said.contains(complaint), "{said}");
        fs::write(&path, original).unwrap();
    }

    visit.longarm.start_again().await;
    visit.run("true").await.stdout();
}

#[tokio::test]
async fn postgres_is_started_again_when_it_dies() {
    let visit = Visit::start().await;
    visit.run("true").await.stdout();
    let first = visit.longarm.postgres_pid().unwrap();

    kill(first, Signal::SIGKILL).unwrap();

    until("a new Postgres is ready", async || {
        visit.longarm.postgres_pid().is_some_and(|pid| pid != first)
            && visit.longarm.ops.get("/readyz").await.status == 200
    })
    .await;
    visit.run("true").await.stdout();
    assert_eq!(visit.account.records().await.len(), 2);
}

#[tokio::test]
async fn by_default_no_private_address_is_dialled() {
    let (longarm, host) = tokio::join!(Longarm::builder().without_allowed_networks().start(), SshHost::start());
    let account = longarm.account("acme").await;
    let token = account.token(&["servers:exec"]).await;

    for name in ["127.0.0.1", "localhost", "::ffff:127.0.0.1"] {
        let server = account.server_with(name, host.addr(), serde_json::json!({"host": name})).await;
        assert!(token.mcp.run(&server, "true").await.error("address_not_allowed").contains("--allow-network"));
    }
    assert_eq!(host.connections(), 0);
}

#[tokio::test]
async fn another_process_of_the_postgres_user_cannot_reach_the_database() {
    let longarm = Longarm::start().await;
    fs::set_permissions(longarm.data_dir(), fs::Permissions::from_mode(0o755)).unwrap();
    let can_enter = |path: String| {
        let as_postgres = ["--reuid", "postgres", "--regid", "postgres", "--init-groups", "test", "-x", &path];
        Command::new("setpriv").args(as_postgres).status().unwrap().success()
    };

    assert!(can_enter(longarm.data_dir().display().to_string()));
    assert!(!can_enter(longarm.data_dir().join("postgres").display().to_string()));
    assert!(!can_enter(format!("/proc/{}/cwd", longarm.postgres_pid().unwrap())));
}
