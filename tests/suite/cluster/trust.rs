//! Each link between the parts is authenticated.

use std::fs;

use longarm_tests::{Cluster, until};

use super::{EXECUTIONS, OTHER_KEY, Scene, allowed, refusal, smallest, token_limited_to};

#[tokio::test]
async fn postgres_and_redis_work_over_tls_and_a_wrong_password_or_authority_is_named() {
    let scene =
        Scene::on(Cluster::builder().executors(1).stores_with_tls().replica_flag("--redis-timeout", "20s")).await;
    let cluster @ Cluster { postgres, redis, replicas, .. } = &scene.cluster;
    scene.assert_every_path_works().await;
    let token = token_limited_to(cluster, 6).await;
    assert_eq!([allowed(&replicas[0].rest(&token), 5).await, allowed(&replicas[1].rest(&token), 5).await], [5, 1]);

    let other_ca = fs::read_to_string(cluster.file("other-ca.pem")).unwrap();
    for (flag, content, named) in [
        ("--database-url-file", postgres.url.replace(postgres.password(), "mistyped-password"), "--database-url"),
        ("--database-url-file", postgres.url.replace("ca.pem", "other-ca.pem"), "--database-url"),
        ("--redis-url-file", redis.url.replace(redis.password(), "mistyped-password"), "--redis-url"),
        ("--redis-ca-file", other_ca, "--redis-"),
    ] {
        let mut replica = replicas[0].copy();
        replica.flag(flag, cluster.write("mistake", &content));
        let said = refusal(&mut replica).await;
        assert!(said.contains(named), "{said}");
        assert!(["mistyped-password", postgres.password(), redis.password()].iter().all(|word| !said.contains(word)));
    }
}

#[tokio::test]
async fn a_replica_with_a_wrong_ticket_key_authority_or_tls_name_runs_nothing() {
    let Scene { cluster, host, token, servers, .. } = &Scene::on(smallest()).await;

    for (flag, value) in [
        ("--ticket-keys-file", cluster.write("other-key", OTHER_KEY)),
        ("--executor-ca-file", cluster.file("other-ca.pem").display().to_string()),
        ("--executor-tls-name", "someone-else".to_owned()),
    ] {
        let mut replica = cluster.replicas[0].copy();
        replica.flag(flag, value);
        replica.start_listening().await;
        replica.sees_executors("unreachable", 1).await;
        replica.mcp(token).run(&servers[0], "touch m").await.error("unavailable");
        assert!(!replica.is_ready().await, "{flag}");
    }

    assert!(cluster.executors[0].metric("longarm_executor_tickets_refused_total").await > 0);
    token.mcp.run(&servers[0], "true").await.stdout();
    assert!(!host.has("m"));
}

#[tokio::test]
async fn an_executor_with_another_master_secret_gets_no_work() {
    let mut scene = Scene::start().await;
    let other_secret = scene.cluster.write("other-secret", OTHER_KEY);
    scene.cluster.executors[1].flag("--master-secret-file", other_secret);
    scene.cluster.executors[1].restart().await;
    // A new replica has no earlier sight of the pool to go by.
    scene.cluster.replicas[1].crash().await;
    scene.cluster.replicas[1].start().await;
    for replica in &scene.cluster.replicas {
        until("the cause is logged", async || replica.logs().contains("master secret")).await;
    }

    scene.assert_every_path_works().await;
    for _ in 0..4 {
        let account = scene.cluster.account("new").await;
        let server = account.server("web", &scene.host).await;
        account.token(&["servers:exec"]).await.mcp.run(&server, "true").await.stdout();
    }
    scene.cluster.executors[0].stop().await;
    for replica in &scene.cluster.replicas {
        replica.mcp(&scene.token).run(&scene.servers[1], "true").await.error("unavailable");
    }

    assert_eq!(scene.cluster.executors[1].metric(EXECUTIONS).await, 0);
    assert_eq!(scene.host.authentication_attempts(), scene.host.logins());
}
