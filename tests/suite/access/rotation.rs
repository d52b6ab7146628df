use longarm_tests::{Account, Cluster, Person, SshHost, Visit, assert_has, eventually, text_at, until};
use serde_json::{Value, json};

use super::{KEYS, SOMEBODYS_KEY};
use crate::AWAIT_GO;

async fn rotate(account: &Account) -> String {
    text_at(&account.operator.post(&account.path("/key-rotation"), json!({})).await.expect(200), "management_key")
}

/// Waits until only this many servers are left, each with a reason.
async fn left(account: &Account, count: usize) -> Vec<Value> {
    let settled = async || {
        let pending =
            account.operator.get(&account.path("/key-rotation")).await.expect(200)["items"].as_array()?.clone();
        (pending.len() == count && pending.iter().all(|server| server["error"].is_string())).then_some(pending)
    };
    eventually("the rotation has gone as far as it can", settled).await
}

async fn resume(account: &Account) {
    account.operator.post(&account.path("/key-rotation/resume"), json!({})).await.expect(204);
}

#[tokio::test]
async fn servers_move_to_the_new_key_and_an_offline_one_keeps_the_old_until_it_is_back() {
    let visit = Visit::to(SshHost::builder().key_options("from=\"127.0.0.1\"")).await;
    let Visit { account, host, token, longarm, .. } = &visit;
    let (twin, offline_host) =
        (account.server_at("twin", host.addr()).await, SshHost::builder().dropbear().start().await);
    let offline = account.server("offline", &offline_host).await;
    host.append_line(KEYS, SOMEBODYS_KEY).await;
    offline_host.stop().await;

    rotate(account).await;
    left(account, 1).await;
    let newest = rotate(account).await;

    assert_has(
        &left(account, 1).await[0],
        json!({"server_id": offline.id, "step": "add_new_key", "error": "ssh_connection_failed (connect)"}),
    );
    assert_eq!(host.read(KEYS), format!("{SOMEBODYS_KEY}\nfrom=\"127.0.0.1\" {newest}\n"));
    let owner = Person::owner(&longarm.public, account, "owner@example.com").await;
    assert!(owner.get("/account/members").await.page().contains("Still reached by the old key"));
    offline_host.start_again().await;
    for server in [&visit.server, &twin, &offline] {
        token.mcp.run_with(server, "true", json!({"new_login": true})).await.stdout();
    }
    assert_eq!(offline_host.read(KEYS).trim(), account.management_key);

    resume(account).await;
    left(account, 0).await;
    assert_eq!(offline_host.read(KEYS).trim(), newest);
    token.mcp.run(&offline, "true").await.stdout();
    assert!(account.records().await.iter().any(|record| record["token_name"] == "Longarm"));
}

#[tokio::test]
async fn a_rotation_that_is_killed_at_any_step_leaves_a_working_key_and_resumes() {
    let hold = format!("$real \"$@\"; touch ~/moved; {AWAIT_GO}");
    let mut visit = Visit::to(SshHost::builder().wrapping("mv", &hold)).await;
    let new_key = rotate(&visit.account).await;

    // First just after the new key is added, and then just after the old one is removed.
    for keys in [2, 1] {
        visit.host.gets("moved").await;
        visit.longarm.crash().await;
        assert_eq!(visit.host.read(KEYS).lines().count(), keys);
        visit.host.restart().await;
        visit.host.sh("rm moved").await;
        visit.longarm.start_again().await;
        visit.run("true").await.stdout();
        resume(&visit.account).await;
    }

    left(&visit.account, 0).await;
    assert_eq!(visit.host.read(KEYS).trim(), new_key);
}

#[tokio::test]
async fn the_master_secret_is_replaced_without_losing_a_server() {
    let (mut cluster, host) =
        tokio::join!(Cluster::builder().executor_flag("--drain-delay", "0s").start(), SshHost::start());
    let (mut tenants, old) = (Vec::new(), std::fs::read_to_string(cluster.file("master-secret")).unwrap());
    for name in ["acme", "other"] {
        let account = cluster.account(name).await;
        tenants.push((account.server("web", &host).await, account.token(&["servers:exec"]).await, account));
    }
    let new = "n".repeat(40);

    cluster.write("master-secret", &format!("{new}\n{old}"));
    cluster.executors[0].restart().await;
    cluster.whole().await;
    until("executors that differ are refused", async || {
        cluster.operator.post("/api/v1/key-rotation", json!({})).await.status == 409
    })
    .await;
    cluster.executors[1].restart().await;
    until("it has begun", async || cluster.operator.post("/api/v1/key-rotation", json!({})).await.status == 200).await;

    let done =
        json!({"accounts_waiting": 0, "servers_on_old_keys": 0, "servers_to_clean": 0, "servers": [], "next": null});
    until("every key is new", async || {
        host.read(KEYS).lines().all(|line| tenants.iter().all(|(.., account)| line != account.management_key))
    })
    .await;
    until("nothing is left", async || cluster.operator.get("/api/v1/key-rotation").await.expect(200) == done).await;
    cluster.write("master-secret", &new);
    for executor in &mut cluster.executors {
        executor.restart().await;
    }
    for (server, token, _) in &tenants {
        until("it is reached without the old secret", async || !token.mcp.run(server, "true").await.is_error()).await;
    }
    assert_eq!(host.read(KEYS).lines().count(), 2);
}

#[tokio::test]
async fn a_server_stays_listed_while_a_program_still_serves_its_old_key() {
    let host = SshHost::builder().sshd_setting("AuthorizedKeysCommand /usr/bin/cat /etc/ssh/served");
    let Visit { account, host, longarm: _longarm, .. } =
        &Visit::to(host.sshd_setting("AuthorizedKeysCommandUser root")).await;
    host.write("/etc/ssh/served", &account.management_key).await;

    rotate(account).await;
    assert!(text_at(&left(account, 1).await[0], "error").contains("the old key still works"));

    host.write("/etc/ssh/served", "").await;
    resume(account).await;
    left(account, 0).await;
}

#[tokio::test]
async fn a_server_whose_master_secret_is_gone_is_rescued_by_installing_the_new_key() {
    let visit = Visit::start().await;
    // No master secret gives this key, as when the one that did has been retired too soon.
    let orphan = sqlx::query("UPDATE accounts SET management_key = $1").bind(super::SOMEBODYS_KEY);
    orphan.execute(&mut visit.longarm.sql().await).await.unwrap();
    visit.run("true").await.error("unavailable");

    visit.host.write(KEYS, rotate(&visit.account).await + "\n").await;

    until("it is reached again", async || {
        resume(&visit.account).await;
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        visit.account.operator.get(&visit.account.path("/key-rotation")).await.expect(200)["items"] == json!([])
    })
    .await;
    visit.run("true").await.stdout();
}
