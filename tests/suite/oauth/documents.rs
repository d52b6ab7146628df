//! Client ID Metadata Documents, whose URL a stranger chooses.

use longarm_tests::{Assistant, Published, Publisher, Reply};

use super::{EVERYTHING, Scene, assert_dead_end, document, published, two_replicas, with_loopback_allowed};

const GOOD: &str = "https://allowed.test/good.json";
const REDIRECT: &str = "https://allowed.test/callback";

fn page(url: &str) -> Published {
    published(&document(url, REDIRECT))
}

async fn ask(scene: &Scene, id: &str) -> Reply {
    Assistant::known_as(&scene.cluster.public, id, REDIRECT).ask(&scene.owner, &[]).await
}

#[tokio::test]
async fn a_document_must_be_small_its_own_and_served_directly_by_an_allowed_host() {
    let at = |name: &str| format!("https://allowed.test/{name}");
    let padded = |name, bytes| Published { body: format!("{:bytes$}", page(&at(name)).body), ..page(&at(name)) };
    let publisher = Publisher::start(&[
        page(GOOD),
        page("https://other.test/good.json"),
        page("https://sub.allowed.test/good.json"),
        Published { status: 302, header: ("location", at("target")), ..page(&at("moved")) },
        Published { url: at("target"), ..page(&at("moved")) },
        Published { url: at("impostor"), ..page(GOOD) },
        Published { body: "<html>".to_owned(), ..page(&at("html")) },
        Published { header: ("cache-control", "no-store".to_owned()), ..page(&at("fleeting")) },
        padded("largest", 16 << 10),
        padded("too-large", (16 << 10) + 1),
    ])
    .await;
    let cluster = with_loopback_allowed().replica_flag("--oauth-client-host", "allowed.test");
    let scene = Scene::reading_from(&publisher, cluster).await;

    for host in ["other.test", "sub.allowed.test", "allowed.test@other.test", "user@allowed.test"] {
        assert_dead_end(&ask(&scene, &format!("https://{host}/good.json")).await, 400, "not allowed here");
    }
    for path in ["", "a/../good.json", "good.json#part"] {
        assert_dead_end(&ask(&scene, &at(path)).await, 400, "not a usable url");
    }
    assert_eq!(publisher.connections().await, 0);

    for (name, cause) in
        [("moved", "302"), ("impostor", "not its own URL"), ("html", "in JSON"), ("too-large", "over 16 KiB")]
    {
        assert_dead_end(&ask(&scene, &at(name)).await, 503, "could not be fetched");
        assert!(scene.cluster.logs().lines().any(|line| line.contains("metadata document") && line.contains(cause)));
    }
    assert_eq!(publisher.requests().await, 4, "the redirect is not followed");

    for (name, fetches) in [("good.json", 1), ("largest", 1), ("fleeting", 2)] {
        let before = publisher.requests().await;
        for _replica in 0..2 {
            assert!(ask(&scene, &at(name)).await.location().starts_with("/account/consent/"), "{name}");
        }
        assert_eq!(publisher.requests().await - before, fetches, "{name}");
    }
    let client = Assistant::known_as(&scene.cluster.public, GOOD, REDIRECT);
    let foreign = client.ask(&scene.owner, &[("redirect_uri", "https://other.test/callback")]).await;
    assert_dead_end(&foreign, 400, "has not registered");
    let faulty = client.ask(&scene.owner, &[("code_challenge", "")]).await;
    assert_eq!(client.answer(faulty.location(), "error"), "invalid_request");

    let before = publisher.requests().await;
    scene.age("UPDATE oauth_clients SET expires_at = expires_at - interval '300 seconds'").await;
    assert!(
        scene.owner.get(&client.consent_page(&scene.owner).await).await.page().contains("described by allowed.test")
    );
    assert_eq!(publisher.requests().await, before + 1);
}

#[tokio::test]
async fn an_exact_url_is_allowed_without_the_rest_of_its_host() {
    let known = "https://github.com/copilot/cli/client-metadata.json";
    let neighbours = ["https://github.com/stranger/client.json", "https://allowed.test/stranger.json"];
    let publisher = Publisher::start(&[known, GOOD, neighbours[0], neighbours[1]].map(page)).await;
    let scene = Scene::reading_from(&publisher, with_loopback_allowed().replica_flag("--oauth-client-url", GOOD)).await;

    for neighbour in neighbours {
        assert_dead_end(&ask(&scene, neighbour).await, 400, "--oauth-client-url");
    }
    assert_eq!(publisher.connections().await, 0);

    for (id, host) in [(known, "github.com"), (GOOD, "allowed.test")] {
        let consent = scene.owner.get(ask(&scene, id).await.location()).await;
        assert!(consent.page().contains(&format!("described by {host}")) && consent.page().contains(id), "{id}");
    }
}

#[tokio::test]
async fn a_private_address_is_not_dialled_even_if_its_host_is_allowed_and_a_pinned_copy_needs_no_fetch() {
    let pinned = "https://allowed.test/pinned.json";
    let (publisher, copy) = (Publisher::start(&[page(GOOD)]).await, tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&copy, page(pinned).body).unwrap();
    let address = publisher.hosts.split(' ').next().unwrap();
    let cluster = two_replicas()
        .replica_flag("--oauth-client-host", &format!("allowed.test,{address}"))
        .replica_flag("--oauth-client-file", copy.path().to_str().unwrap());
    let mut scene = Scene::reading_from(&publisher, cluster).await;

    assert_dead_end(&ask(&scene, GOOD).await, 503, "could not be fetched");
    assert_dead_end(&ask(&scene, &format!("https://{address}/good.json")).await, 400, "not a usable url");
    let connection =
        Assistant::known_as(&scene.cluster.public, pinned, REDIRECT).connect(&scene.owner, EVERYTHING).await;
    assert!(scene.accepts(&connection.access).await);
    assert_eq!(publisher.connections().await, 0);

    let replica = &mut scene.cluster.replicas[0];
    replica.crash().await;
    replica.flag("--oauth-allow-network", format!("{address}/32"));
    replica.start().await;
    let browser = longarm_tests::Browser::new(&replica.public);
    Assistant::known_as(&scene.cluster.public, GOOD, REDIRECT).consent_page(&browser).await;
    assert_eq!(publisher.connections().await, 1, "the guard alone was in the way");
}

#[tokio::test]
async fn a_document_that_was_consented_to_outlasts_failed_fetches_by_a_day() {
    let publisher = Publisher::start(&[page(GOOD)]).await;
    let cluster = with_loopback_allowed().replica_flag("--oauth-client-host", "allowed.test");
    let scene = Scene::reading_from(&publisher, cluster).await;
    Assistant::known_as(&scene.cluster.public, GOOD, REDIRECT).connect(&scene.owner, EVERYTHING).await;

    // The publisher has no such page.
    let missing = "https://allowed.test/good.json.gone";
    scene.age("UPDATE oauth_clients SET id = id || '.gone', expires_at = now() WHERE id LIKE 'https:%'").await;
    assert!(ask(&scene, missing).await.location().starts_with("/account/consent/"));
    scene.age("UPDATE oauth_clients SET expires_at = expires_at - interval '1 day'").await;
    assert_dead_end(&ask(&scene, missing).await, 503, "could not be fetched");
}
