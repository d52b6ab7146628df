//! A login that fails says at which stage, and that nothing ran.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use longarm_tests::{SshHost, Visit, eventually, text_at};
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;

/// Checks all that a failed login promises, for a command and for `get_server`. Returns the command's error.
pub async fn assert_fails_at(visit: &Visit, stage: &str) -> String {
    let error = visit.run("touch ~/m").await.error("ssh_connection_failed");
    assert!(error.contains(&format!("'{stage}'")) && error.contains("did not run"), "{error}");
    let record = visit.account.last_closed_record().await;
    assert_eq!((&record["state"], &record["error"]), (&json!("not_run"), &json!("ssh_connection_failed")));

    let server = visit.get_server().await.ok();
    assert_eq!((&server["reachable"], server.get("status")), (&json!(false), None), "{server}");
    let problem = &server["problem"];
    assert_eq!((&problem["code"], &problem["stage"]), (&json!("ssh_connection_failed"), &json!(stage)), "{server}");
    assert!(text_at(problem, "message").contains(stage), "{server}");
    assert!(!visit.host.has("m"));
    error
}

async fn readdress(visit: &Visit, addr: SocketAddr) {
    visit.account.change_server(&visit.server, json!({"port": addr.port()})).await;
}

#[tokio::test]
async fn an_unknown_name_fails_at_the_look_up_and_a_known_one_works_by_any_of_its_addresses() {
    // The host listens on the second address alone.
    let visit = Visit::builder().hosts_file("127.0.0.2 web.test\n127.0.0.1 web.test\n").start().await;

    visit.account.change_server(&visit.server, json!({"host": "wbe.test"})).await;
    assert!(assert_fails_at(&visit, "name look-up").await.contains("wbe.test"));

    visit.account.change_server(&visit.server, json!({"host": "web.test"})).await;
    visit.run("true").await.stdout();
}

#[tokio::test]
async fn a_stopped_server_fails_at_connect_and_works_once_it_is_back() {
    let visit = Visit::start().await;
    visit.host.stop().await;

    assert!(assert_fails_at(&visit, "connect").await.contains("firewall"));

    visit.host.start_again().await;
    visit.run("true").await.stdout();
}

#[tokio::test]
async fn a_port_that_is_silent_or_not_ssh_fails_at_the_handshake() {
    let visit = Visit::builder().flag("--handshake-timeout", "2s").start().await;
    let relay = visit.through_relay(Duration::ZERO).await;
    relay.freeze();
    assert_fails_at(&visit, "handshake").await;

    let web_server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    readdress(&visit, web_server.local_addr().unwrap()).await;
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = web_server.accept().await {
            let _ = socket.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").await;
        }
    });
    assert_fails_at(&visit, "handshake").await;
}

#[tokio::test]
async fn a_server_with_no_algorithm_in_common_fails_at_the_handshake() {
    let visit = Visit::to(SshHost::builder().sshd_setting("Ciphers 3des-cbc")).await;

    assert!(assert_fails_at(&visit, "handshake").await.contains("algorithm"));
}

#[tokio::test]
async fn a_refused_key_names_its_remedy() {
    let mut visit = Visit::start().await;
    for host in [SshHost::builder(), SshHost::builder().dropbear()] {
        visit.move_to(host).await;
        visit.host.remove_authorized_keys().await;
        assert!(assert_fails_at(&visit, "key refused").await.contains("authorized_keys"));
    }

    visit.move_to(SshHost::builder().sshd_setting("PermitRootLogin no")).await;
    assert!(assert_fails_at(&visit, "key refused").await.contains("PermitRootLogin"));

    visit.move_to(SshHost::builder().sshd_setting("AuthenticationMethods publickey,password")).await;
    assert!(assert_fails_at(&visit, "key refused").await.contains("AuthenticationMethods"));
}

#[tokio::test]
async fn a_refused_key_is_not_offered_over_and_over_and_works_once_it_is_added() {
    let visit = Visit::start().await;
    visit.host.remove_authorized_keys().await;

    for _ in 0..10 {
        assert!(visit.run("true").await.error("ssh_connection_failed").contains("key refused"));
    }
    let attempts = visit.host.authentication_attempts();
    assert!((2..=4).contains(&attempts), "{attempts}");

    visit.host.authorize(&visit.account.management_key).await;
    eventually("Longarm tries again", async || Some(visit.run("true").await).filter(|result| !result.is_error()))
        .await
        .stdout();
}

#[tokio::test]
async fn a_key_that_gives_no_shell_fails_at_the_session_and_quotes_the_server() {
    let cloud_image = SshHost::builder().key_options(r#"command="echo Please log in as ubuntu; exit 142""#);
    let mut visit = Visit::to(cloud_image).await;
    assert!(assert_fails_at(&visit, "session").await.contains("Please log in as ubuntu"));

    visit.move_to(SshHost::builder().login_shell("/usr/sbin/nologin")).await;
    assert!(assert_fails_at(&visit, "session").await.contains("not available"));

    visit.move_to(SshHost::builder().sshd_setting("MaxSessions 0")).await;
    assert!(assert_fails_at(&visit, "session").await.contains("MaxSessions"));

    let pam = "auth required pam_permit.so\naccount required pam_unix.so\nsession required pam_permit.so\n";
    let expired = SshHost::builder().sshd_setting("UsePAM yes").file("/etc/pam.d/sshd", pam);
    visit.move_to(expired.setup("chage -d 0 root")).await;
    assert!(assert_fails_at(&visit, "session").await.contains("expired"));
}

#[tokio::test]
async fn a_banner_that_is_not_utf8_is_never_taken_for_a_refused_key() {
    let with_banner = |banner: &[u8]| SshHost::builder().file("/etc/banner", banner).sshd_setting("Banner /etc/banner");
    let mut visit = Visit::to(with_banner("Accès réservé\n".as_bytes())).await;
    assert_eq!(visit.run("printf x").await.stdout(), "x");

    visit.move_to(with_banner(b"Acc\xe8s r\xe9serv\xe9\n")).await;

    assert!(assert_fails_at(&visit, "handshake").await.contains("Banner"));
}
