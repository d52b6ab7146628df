//! A replica or an executor dies under load.

use std::time::Instant;

use longarm_tests::Cluster;

use super::load::{BROKEN, Load, SUCCESS, assert_outcomes_known, attempt, endings};
use super::{Scene, smallest};
use crate::AWAIT_GO;

#[tokio::test]
async fn a_killed_replica_breaks_only_its_own_calls_and_their_outcomes_are_recorded() {
    let mut scene = Scene::start().await;
    let load = Load::start(&scene).await;
    let (there, elsewhere) = (load.hold(&scene, 0, 0).await, load.hold(&scene, 1, 0).await);

    scene.cluster.replicas[0].crash().await;
    scene.cluster.proxy.uses(1).await;
    let noticed = Instant::now();
    assert_eq!(there.await.unwrap(), BROKEN);
    load.flows().await;
    scene.host.write("go", "").await;

    assert_eq!(elsewhere.await.unwrap(), SUCCESS);
    let failed = load.finish(&scene).await;
    assert_eq!(endings(&failed), [BROKEN]);
    assert!(failed.iter().all(|call| call.began < noticed), "{failed:?}");
    assert_outcomes_known(&scene).await;
}

#[tokio::test]
async fn an_outcome_waits_in_its_executor_while_no_replica_runs() {
    let mut scene = Scene::on(smallest()).await;
    let (mcp, command) = (scene.cluster.replicas[0].mcp(&scene.token), format!("touch started; {AWAIT_GO}; exit 7"));

    let (ending, ()) = tokio::join!(attempt(&mcp, &scene.servers[0], &command), async {
        scene.host.gets("started").await;
        scene.cluster.replicas[0].crash().await;
    });
    assert_eq!(ending, BROKEN);
    scene.host.write("go", "").await;
    scene.cluster.executors[0].reports("longarm_executor_running", 0).await;
    assert!(scene.cluster.executors[0].metric("longarm_executor_unstored_outcomes").await > 0);

    scene.cluster.replicas[0].start().await;
    scene.cluster.whole().await;
    assert_eq!(scene.account.last_closed_record().await["exit_code"], 7);
    scene.cluster.executors[0].reports("longarm_executor_unstored_outcomes", 0).await;
}

#[tokio::test]
async fn a_killed_executor_leaves_only_its_own_calls_unknown() {
    assert_only_its_own_calls_suffer(async |cluster| cluster.executors[0].crash().await).await;
}

#[tokio::test]
async fn a_frozen_executor_leaves_only_its_own_calls_unknown() {
    assert_only_its_own_calls_suffer(async |cluster| cluster.executors[0].freeze()).await;
}

async fn assert_only_its_own_calls_suffer(lose_executor: impl AsyncFnOnce(&mut Cluster)) {
    let mut scene = Scene::on(Cluster::builder().replica_flag("--executor-grace", "5s")).await;
    let load = Load::start(&scene).await;
    let (there, elsewhere) = (load.hold(&scene, 0, 0).await, load.hold(&scene, 0, 1).await);

    lose_executor(&mut scene.cluster).await;
    for replica in &scene.cluster.replicas {
        replica.sees_executors("unreachable", 1).await;
    }
    let noticed = Instant::now();
    assert_eq!(there.await.expect("the held call"), "outcome_unknown");
    load.flows().await;
    scene.host.write("go", "").await;

    assert_eq!(elsewhere.await.expect("the held call"), SUCCESS);
    let failed = load.finish(&scene).await;
    assert_eq!(endings(&failed), ["outcome_unknown"]);
    assert!(failed.iter().all(|call| call.server == 0 && call.began < noticed), "{failed:?}");
    let records = scene.account.records().await;
    let unknown: Vec<_> = records.iter().filter(|record| record["state"] == "unknown").collect();
    assert!(!unknown.is_empty() && unknown.iter().all(|record| record["server_id"] == scene.servers[0].id));
}
