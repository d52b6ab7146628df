//! The whole configuration is checked before anything listens.

use std::fs;

use longarm_tests::Node;

use super::{Scene, refusal, smallest};

/// Makes all the mistakes at once. `None` leaves a flag out.
async fn assert_names_each(node: &Node, mistakes: &[(&str, Option<&str>)]) {
    let mut node = node.copy();
    for (flag, value) in mistakes {
        match value {
            Some(value) => node.flag(flag, value),
            None => node.without_flag(flag),
        };
    }
    let said = refusal(&mut node).await;
    for (flag, _) in mistakes {
        assert!(said.contains(flag), "{flag} is not named in: {said}");
    }
    assert!(!said.contains("hunter2"), "a secret was quoted: {said}");
}

#[tokio::test]
async fn every_mistake_is_named_in_one_go() {
    let cluster = smallest().start().await;
    let (short, empty) = (cluster.write("short", "hunter2"), cluster.write("empty", ""));
    let not_postgres = cluster.write("not-postgres", "postgres://longarm:hunter2@127.0.0.1:port/postgres");
    let [missing, other_key] = ["missing", "store.key"].map(|name| cluster.file(name).display().to_string());

    let mistakes = [
        ("--database-url-file", Some(not_postgres.as_str())),
        ("--redis-url-file", Some(&short)),
        ("--executor-ca-file", Some(&empty)),
        ("--ticket-keys-file", Some(&short)),
        ("--fingerprint-keys-file", Some(&missing)),
        ("--operator-token-file", None),
        ("--executors", Some("no-port")),
    ];
    assert_names_each(&cluster.replicas[0], &mistakes).await;

    let mistakes = [
        ("--master-secret-file", Some(short.as_str())),
        ("--ticket-keys-file", Some(&empty)),
        ("--tls-cert-file", Some(&missing)),
        ("--tls-key-file", None),
    ];
    assert_names_each(&cluster.executors[0], &mistakes).await;
    assert_names_each(&cluster.executors[0], &[("--tls-key-file", Some(&other_key))]).await;
}

#[tokio::test]
async fn secrets_can_be_variables_and_a_replica_starts_while_redis_is_away() {
    let mut scene = Scene::on(smallest()).await;
    scene.cluster.redis.stop().await;
    let mut replica = scene.cluster.replicas[0].copy();
    for secret in ["database-url", "redis-url", "ticket-keys", "fingerprint-keys", "operator-token"] {
        let variable = format!("LONGARM_{}", secret.to_uppercase().replace('-', "_"));
        let value = fs::read_to_string(scene.cluster.file(secret)).unwrap();
        replica.without_flag(&format!("--{secret}-file")).env(&variable, &value);
    }

    replica.start().await;

    replica.mcp(&scene.token).run(&scene.servers[0], "true").await.stdout();
    replica.ops.with_token(&scene.cluster.operator_token).get("/api/v1/accounts").await.expect(200);
    assert!(replica.logs().lines().any(|line| line.contains("WARN") && line.contains("Redis")), "{}", replica.logs());
    scene.cluster.redis.start().await;
    replica.reports("longarm_redis_up", 1).await;
}
