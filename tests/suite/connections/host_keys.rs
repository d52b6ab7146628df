//! The pin.

use longarm_tests::{SshHost, Visit};
use serde_json::json;

#[tokio::test]
async fn a_replaced_host_key_is_refused_before_authentication_whatever_its_type() {
    let mut visit = Visit::start().await;
    for new_type in ["ed25519", "ecdsa", "rsa"] {
        visit.move_to(SshHost::builder()).await;
        visit.run("true").await.stdout();
        let pinned = visit.host.host_key_fingerprints().await.remove(0);
        visit.host.replace_host_keys(&[new_type]).await;
        let (offered, attempts) =
            (visit.host.host_key_fingerprints().await.remove(0), visit.host.authentication_attempts());

        // Twice, since a refusal must not teach Longarm the new key.
        for _ in 0..2 {
            let error = visit.run("touch m").await.error("host_key_changed");
            assert!(error.contains(&pinned) && error.contains(&offered), "{error}");
        }

        assert_eq!(visit.host.authentication_attempts(), attempts);
        assert_eq!(visit.account.last_closed_record().await["state"], "not_run");
        assert!(!visit.host.has("m"));
    }
}

#[tokio::test]
async fn a_learnt_pin_outlives_a_restart_until_the_operator_replaces_it() {
    let mut visit = Visit::start().await;
    visit.run("true").await.stdout();
    visit.longarm.stop().await;
    visit.host.replace_host_keys(&["ed25519"]).await;
    visit.longarm.start_again().await;

    visit.run("true").await.error("host_key_changed");

    visit.account.change_server(&visit.server, json!({"host_key": visit.host.host_keys()[0]})).await;
    visit.run("true").await.stdout();
}

#[tokio::test]
async fn any_of_a_servers_keys_can_be_its_pin_and_no_other_servers() {
    let mut visit = Visit::start().await;
    let strangers_key = visit.host.host_keys().remove(0);
    for host in [SshHost::builder(), SshHost::builder().dropbear()] {
        visit.move_to(host.host_key_types(&["ed25519", "ecdsa", "rsa"])).await;

        visit.account.change_server(&visit.server, json!({"host_key": strangers_key})).await;
        visit.run("true").await.error("host_key_changed");
        assert_eq!(visit.host.authentication_attempts(), 0);

        for key in visit.host.host_keys() {
            visit.account.change_server(&visit.server, json!({"host_key": key})).await;
            visit.run("true").await.stdout();
        }
        assert_eq!(visit.host.logins(), 3);
    }
}
