//! A key or a setting counts as changed only if sshd itself says so.

use longarm_tests::{SshHost, Visit, assert_has, text_at};
use serde_json::json;

use super::{KEYS, Laptop, SOMEBODYS_FINGERPRINT, SOMEBODYS_KEY, SPARE_KEY};

const DROP_IN: &str = "/etc/ssh/sshd_config.d/büro.conf";

#[tokio::test]
async fn a_key_goes_into_and_out_of_the_files_that_match_blocks_name() {
    let blocks = "Match Address 127.0.0.0/8\nAuthorizedKeysFile /etc/ssh/local\nMatch=Address 10.1.*,!10.9.9.9\nAuthorizedKeysFile /etc/ssh/office\n\
        Match Address 10.2.0.0/24,!10.2.0.0\nAuthorizedKeysFile .ssh/absent \"/etc/ssh/k eys\"\n";
    let visit = Visit::to(
        SshHost::builder().sshd_setting("PubkeyAcceptedAlgorithms ssh-ed25519,rsa-sha2-512").file(DROP_IN, blocks),
    )
    .await;
    let (host, laptop) = (&visit.host, Laptop::with_key("-t rsa -b 2048").await);
    host.authorize(SPARE_KEY).await;
    host.sh(&format!("cp {KEYS} /etc/ssh/local")).await;

    let added = visit.call("add_ssh_key", json!({"public_key": laptop.public_key()})).await.ok();
    assert!(laptop.can_log_in(host, "publickey", "").await && host.read(KEYS).contains("me@laptop"));
    host.write("/etc/ssh/office", laptop.public_key()).await;
    host.write("/etc/ssh/k eys", laptop.public_key()).await;

    assert_eq!(visit.call("remove_ssh_key", json!({"fingerprint": added["fingerprint"]})).await.ok()["removed"], 4);
    assert!(!laptop.can_log_in(host, "publickey", "").await && host.read("/etc/ssh/office").is_empty());
}

#[tokio::test]
async fn a_key_that_sshd_also_gets_from_a_program_is_not_reported_as_removed() {
    let host = SshHost::builder().file("/etc/directory", SOMEBODYS_KEY);
    let visit = Visit::to(
        host.sshd_setting("AuthorizedKeysCommand /usr/bin/cat /etc/directory\nAuthorizedKeysCommandUser root"),
    )
    .await;
    visit.host.authorize(&format!("{SOMEBODYS_KEY}\n{SPARE_KEY}")).await;

    let refusal =
        visit.call("remove_ssh_key", json!({"fingerprint": SOMEBODYS_FINGERPRINT})).await.error("server_refused");

    assert!(refusal.contains("STILL WORKS") && refusal.contains("AuthorizedKeysCommand"), "{refusal}");
}

#[tokio::test]
async fn a_certificate_and_a_key_that_sshd_would_not_take_are_refused_and_leave_no_line() {
    let visit = Visit::to(SshHost::builder().sshd_setting("PubkeyAcceptedAlgorithms ssh-ed25519")).await;
    let (laptop, before) = (Laptop::with_key("-t ecdsa").await, visit.host.read(KEYS));
    let certificate = laptop.sh("ssh-keygen -q -s key -I me key.pub; cat key-cert.pub").await.unwrap();
    let add = async |key: &str| visit.call("add_ssh_key", json!({"public_key": key})).await;

    for pasted in [&certificate, certificate.split(' ').nth(1).unwrap()] {
        assert!(add(pasted).await.error("invalid_input").contains("certificate"));
    }
    assert!(add(&laptop.public_key()).await.error("server_refused").contains("Its type"));
    assert_eq!(visit.host.read(KEYS), before);
}

#[tokio::test]
async fn a_server_that_allows_one_attempt_cannot_be_asked_and_the_result_says_so() {
    let visit = Visit::to(SshHost::builder().sshd_setting("MaxAuthTries 1")).await;
    visit.host.authorize(&format!("{SOMEBODYS_KEY}\n{SPARE_KEY}")).await;
    let removed = visit.call("remove_ssh_key", json!({"fingerprint": SOMEBODYS_FINGERPRINT})).await.ok();
    assert!(text_at(&removed, "note").contains("only the files") && !visit.host.read(KEYS).contains(SOMEBODYS_KEY));
}

#[tokio::test]
async fn passwords_go_off_however_an_include_or_a_match_is_spelt() {
    let (mut visit, laptop) = (Visit::start().await, Laptop::with_key("-t ed25519").await);
    for (include, block) in [
        (r"Include=/etc/ssh/more\ keys", "Match Address 127.0.0.1\nPasswordAuthentication yes"),
        ("\tinclude = \"/etc/ssh/more keys\"", "match\taddress 127.0.0.1\r\nPasswordAuthentication='YES'\r"),
        ("INCLUDE 'more keys'", "Match all\nPasswordAuthentication yes # for now"),
    ] {
        visit.move_to(SshHost::builder().sshd_setting(include).file("/etc/ssh/more keys", format!("{block}\n"))).await;
        visit.host.authorize(&laptop.public_key()).await;

        let off = visit.call("set_server_password_auth", json!({"enabled": false})).await.ok();

        let port = visit.host.addr().port();
        let said = laptop
            .sh(&format!("$SSH -oStrictHostKeyChecking=no -oPreferredAuthentications=none -p {port} root@127.0.0.1"))
            .await;
        assert!(said.as_ref().is_err_and(|said| said.contains("(publickey)")), "{include}: {said:?}");
        assert_has(&off, json!({"password_login": false}));
    }
}

#[tokio::test]
async fn a_change_that_sshd_does_not_see_is_rolled_back_and_not_reported_as_passwords_off() {
    let visit = Visit::start().await;
    visit.host.authorize(SPARE_KEY).await;
    // From now on scripts see another /etc/ssh/sshd_config than the listener does.
    visit.host.sh("cp -a /etc/ssh /run/ssh; cp /usr/bin/bash /run/bash").await;
    let own_view =
        "#!/bin/sh\nexec unshare -m sh -c 'mount --bind /run/ssh /etc/ssh; exec /run/bash \"$@\"' sh \"$@\"\n";
    visit.host.write("/run/login", own_view).await;
    visit.host.sh("chmod +x /run/login; sed -i '1s|[^:]*$|/run/login|' /etc/passwd").await;
    let before = visit.host.read("/run/ssh/sshd_config");

    let refusal = visit.call("set_server_password_auth", json!({"enabled": false})).await.error("server_refused");

    assert!(refusal.contains("still offered"), "{refusal}");
    assert_eq!(visit.host.read("/run/ssh/sshd_config"), before);
}

#[tokio::test]
async fn passwords_stay_on_if_only_longarms_address_may_use_a_key() {
    let visit =
        Visit::to(SshHost::builder().file(DROP_IN, "Match Address *,!127.0.0.1\nPubkeyAuthentication no\n")).await;
    visit.host.authorize(SPARE_KEY).await;
    let refusal = visit.call("set_server_password_auth", json!({"enabled": false})).await.error("server_refused");
    assert!(refusal.contains("PubkeyAuthentication"), "{refusal}");
}
