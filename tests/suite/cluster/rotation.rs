//! Keys change while the cluster runs.

use std::fs;

use longarm_tests::{Node, eventually, text_at, until};

use super::Scene;
use super::load::Load;

const RINGS: [&str; 3] = ["ticket-keys", "fingerprint-keys", "operator-token"];

fn new_key(ring: &str) -> String {
    format!("the-new-and-quite-long-enough-key-of-{ring}")
}

/// A replica outside the proxy's round that has one ticket key, to show whether executors take that.
async fn witness(scene: &Scene, file: &str, key: &str) -> Node {
    let mut replica = scene.cluster.replicas[0].copy();
    replica.flag("--ticket-keys-file", scene.cluster.write(file, key));
    replica.start_listening().await;
    replica
}

async fn operator_gets(scene: &Scene, token: &str, status: u16) {
    for replica in &scene.cluster.replicas {
        let answered = async || replica.ops.with_token(token).get("/api/v1/accounts").await.status == status;
        until(&format!("the operator is told {status}"), answered).await;
    }
}

async fn fingerprint_on(replica: &Node, scene: &Scene) -> String {
    let result = replica.mcp(&scene.token).run(&scene.servers[0], "true").await.ok();
    let record = scene.account.path(&format!("/executions/{}", text_at(&result, "execution_id")));
    let operator = replica.ops.with_token(&scene.cluster.operator_token);
    text_at(&operator.get(&record).await.expect(200), "fingerprint")
}

#[tokio::test]
async fn ticket_keys_the_fingerprint_key_and_the_operator_token_rotate_with_no_failed_call() {
    let mut scene = Scene::start().await;
    let load = Load::start(&scene).await;
    let old_keys = RINGS.map(|ring| fs::read_to_string(scene.cluster.file(ring)).unwrap().trim().to_owned());
    let write_rings = |scene: &Scene, content: fn(&str, &str) -> String| {
        for (ring, old) in RINGS.iter().zip(&old_keys) {
            scene.cluster.write(ring, &content(old, &new_key(ring)));
        }
    };
    let (old_token, new_token) = (scene.cluster.operator_token.clone(), new_key("operator-token"));
    let old_fingerprint = fingerprint_on(&scene.cluster.replicas[0], &scene).await;
    let with_old_key = witness(&scene, "old-key", &old_keys[0]).await;
    let with_new_key = witness(&scene, "new-key", &new_key("ticket-keys")).await;

    write_rings(&scene, |old, new| format!("{old}\n{new}"));
    with_new_key.sees_executors("ready", 2).await;
    operator_gets(&scene, &new_token, 200).await;
    assert_eq!(fingerprint_on(&scene.cluster.replicas[1], &scene).await, old_fingerprint);

    write_rings(&scene, |old, new| format!("{new}\n{old}"));
    let mut new_fingerprints = Vec::new();
    for replica in &scene.cluster.replicas {
        let changed = async || Some(fingerprint_on(replica, &scene).await).filter(|new| *new != old_fingerprint);
        new_fingerprints.push(eventually("the fingerprint key changes", changed).await);
    }
    assert_eq!(new_fingerprints[0], new_fingerprints[1]);

    // The ticket keys go last: once this change shows, a replica has had another turn at reading the one before.
    scene.cluster.write("operator-token", &new_token);
    operator_gets(&scene, &old_token, 401).await;
    with_old_key.sees_executors("ready", 2).await;
    write_rings(&scene, |_, new| new.to_owned());
    with_old_key.sees_executors("ready", 0).await;
    with_old_key.mcp(&scene.token).run(&scene.servers[0], "true").await.error("unavailable");

    // A ring that is broken by mistake leaves the last good keys in force.
    write_rings(&scene, |_, _| "short".to_owned());
    for node in scene.cluster.nodes() {
        until("the mistake is logged", async || node.logs().contains("ticket-keys")).await;
    }
    scene.account.operator = scene.cluster.operator.with_token(&new_token);
    load.finish_unharmed(&scene).await;
}
