//! Redis or Postgres goes away under load.

use std::time::Duration;

use longarm_tests::Cluster;

use super::load::{Load, SUCCESS, assert_outcomes_known, endings};
use super::{Scene, allowed, token_limited_to};

/// Long, so that a call which waited for Redis stands out however busy the machine is.
const REDIS_TIMEOUT: Duration = Duration::from_secs(3);

#[tokio::test]
async fn while_redis_is_stopped_or_frozen_calls_go_on_and_each_replica_allows_its_share() {
    let timeout = format!("{}s", REDIS_TIMEOUT.as_secs());
    let mut scene = Scene::on(Cluster::builder().replica_flag("--redis-timeout", &timeout)).await;
    let load = Load::start(&scene).await;
    scene.cluster.whole().await;

    scene.cluster.redis.stop().await;
    assert_goes_on_without_redis(&scene.cluster, &load).await;
    scene.cluster.redis.start().await;
    assert_counts_in_redis_again(&scene.cluster).await;

    scene.cluster.redis.freeze();
    assert_goes_on_without_redis(&scene.cluster, &load).await;
    scene.cluster.redis.thaw();
    assert_counts_in_redis_again(&scene.cluster).await;

    load.finish_unharmed(&scene).await;
}

async fn assert_goes_on_without_redis(cluster: &Cluster, load: &Load) {
    let token = token_limited_to(cluster, 11).await;
    for replica in &cluster.replicas {
        replica.reports("longarm_redis_up", 0).await;
        assert_eq!(allowed(&replica.rest(&token), 12).await, 5);
    }
    let calls = load.next(20).await;
    assert!(calls.iter().filter(|call| call.took >= REDIS_TIMEOUT).count() < calls.len() / 4, "{calls:?}");
}

async fn assert_counts_in_redis_again(cluster: &Cluster) {
    for replica in &cluster.replicas {
        replica.reports("longarm_redis_up", 1).await;
    }
    let token = token_limited_to(cluster, 11).await;
    assert_eq!(allowed(&cluster.replicas[0].rest(&token), 9).await, 9);
    assert_eq!(allowed(&cluster.replicas[1].rest(&token), 9).await, 2);
}

#[tokio::test]
async fn while_postgres_is_stopped_or_frozen_nothing_runs_and_afterwards_all_recovers() {
    let mut scene = Scene::start().await;
    let load = Load::start(&scene).await;
    let waiting = load.hold(&scene, 0, 0).await;

    scene.cluster.postgres.stop().await;
    assert_refuses_every_call(&scene.cluster, &load).await;
    scene.host.write("go", "").await;
    assert_eq!(waiting.await.unwrap(), SUCCESS, "a command that was already on record runs on");
    scene.cluster.postgres.start().await;
    load.flows().await;

    scene.cluster.postgres.freeze();
    assert_refuses_every_call(&scene.cluster, &load).await;
    scene.cluster.postgres.thaw();

    assert_eq!(endings(&load.finish(&scene).await), ["unavailable"]);
    assert_outcomes_known(&scene).await;
    assert!(scene.cluster.replicas[0].metric("longarm_postgres_errors_total").await > 0);
}

async fn assert_refuses_every_call(cluster: &Cluster, load: &Load) {
    for replica in &cluster.replicas {
        assert!(replica.is_ready().await, "the proxy would answer in its place, and not say that nothing ran");
    }
    let calls = load.next(4).await;
    assert_eq!(endings(&calls), ["unavailable"]);
    assert!(calls.iter().all(|call| call.took < Duration::from_secs(15)), "{calls:?}");
}
