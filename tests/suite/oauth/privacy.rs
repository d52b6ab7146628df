//! Nothing that stands for a grant is kept.

use longarm_tests::Mcp;

use super::{EVERYTHING, Scene, two_replicas};
use crate::cluster::privacy::holds;

#[tokio::test]
async fn codes_and_tokens_reach_neither_postgres_nor_redis_nor_the_logs() {
    let cluster = two_replicas().flag("--log-level", "trace").replica_flag("--drain-delay", "0s");
    let mut scene = Scene::on(cluster).await;
    let (Scene { cluster, owner, client, .. }, (_host, server)) = (&scene, scene.server().await);
    cluster.redis.cli(&["CONFIG", "SET", "appendonly", "yes"]).await;

    let path = client.consent_page(owner).await;
    let code = client.answer(owner.post(&path, EVERYTHING).await.location(), "code");
    let verifier = "wrong-verifier-".repeat(3);
    client.redeem(&code, &[("code_verifier", &verifier)]).await.oauth_error();
    let first = client.connection(&client.redeem(&code, &[]).await);
    let second = client.connection(&client.refresh(&first.refresh, &[]).await);
    let grant = owner.post(&format!("/account/servers/{}/grants", server.id), EVERYTHING).await.snippet("Token");
    for token in [&second.access, &grant] {
        Mcp::new(cluster.public.with_token(token)).run(&server, "true").await.stdout();
    }
    client.redeem(&code, &[]).await.oauth_error();
    client.revoke(&second.refresh).await.expect(200);
    scene.assert_ended(&second).await;
    assert_eq!(owner.get(&path).await.status, 404);

    let cluster = &mut scene.cluster;
    for replica in &mut cluster.replicas {
        assert!(replica.stop().await.success());
    }
    cluster.postgres.stop().await;
    let (logs, postgres) = (cluster.logs() + &cluster.postgres.logs(), &cluster.postgres.data_dir);
    assert!(logs.contains("OAuth request refused") && holds(postgres, "Helpmate"), "the search must find things");
    let request = path.rsplit('/').next().unwrap();
    for secret in [request, &code, &verifier, &first.access, &first.refresh, &second.access, &second.refresh, &grant] {
        assert!(
            !logs.contains(secret) && !holds(postgres, secret) && !holds(&cluster.redis.data_dir, secret),
            "{secret}"
        );
    }
}
