//! Rate limits, counted in Redis.

use futures::future::join_all;
use longarm_tests::Cluster;

use super::{Scene, allowed, token_limited_to};

#[tokio::test]
async fn redis_keeps_limits_exact_across_replicas_and_their_restarts() {
    // A busy machine must not pass for an outage.
    let mut scene = Scene::on(Cluster::builder().executors(1).replica_flag("--redis-timeout", "20s")).await;
    let (cluster, host) = (&mut scene.cluster, &scene.host);
    let account = cluster.account_with_default_limits("limited").await;
    let server = account.server("web", host).await;
    let token = account.token(&["servers:read", "servers:exec"]).await;

    // Unevenly, so that half the limit for each replica would give another count.
    let clients: Vec<_> = (0..40).map(|n| cluster.replicas[usize::from(n % 4 == 0)].mcp(&token)).collect();
    let results = join_all(clients.iter().map(|mcp| mcp.run(&server, "echo x >>runs"))).await;
    let refused = results.iter().filter(|result| result.is_error()).map(|result| result.error("rate_limited"));
    assert_eq!((refused.count(), host.read("runs").lines().count(), account.records().await.len()), (10, 30, 30));

    cluster.replicas[0].crash().await;
    cluster.replicas[0].start().await;
    cluster.whole().await;
    // The 10 that were refused count too.
    assert_eq!(allowed(&token.rest, 100).await, 80);
    for replica in &cluster.replicas {
        let reply = replica.rest(&token).get("/api/v1/servers").await;
        assert!((1..=60).contains(&reply.header("retry-after").unwrap().parse().unwrap()));
    }

    assert_eq!(allowed(&token_limited_to(cluster, 3).await.rest, 8).await, 3, "a neighbour has its own count");
    let keys = cluster.redis.cli(&["KEYS", "*"]).await;
    assert!(keys.contains(&account.id) || keys.contains(&account.id.replace('-', "")), "{keys}");
    for key in keys.lines() {
        assert_ne!(cluster.redis.cli(&["TTL", key]).await, "-1\n", "{key} never expires");
    }
}
