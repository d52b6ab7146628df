//! The test hosts give real root, so what keeps them apart from this machine is tested too.

use longarm_tests::{Relay, SshHost, until};
use tokio::process::Command;
use uuid::Uuid;

#[tokio::test]
async fn a_login_to_a_test_host_leaves_nothing_behind() {
    for host in [SshHost::builder(), SshHost::builder().dropbear(), SshHost::builder().busybox()] {
        let host = host.start().await;
        let relay = Relay::to(host.addr());
        let dir = tempfile::tempdir().unwrap();
        host.issue_client_key(&dir.path().join("key")).await;
        let name = Uuid::new_v4();
        let files = ["/root", "/etc", "/etc/ssh", "/usr/bin", "/run", "/var", "/home", "/tmp"]
            .map(|dir| format!("{dir}/{name}"));

        let login = Command::new("ssh")
            .current_dir(&dir)
            .args(["-F", "none", "-i", "key", "-oIdentityAgent=none", "-oBatchMode=yes"])
            .args(["-oUserKnownHostsFile=known", "-oStrictHostKeyChecking=accept-new"])
            .args(["-p", &relay.addr().port().to_string(), "root@127.0.0.1"])
            .arg(format!("touch {}; setsid sleep 600 >/dev/null 2>&1 &", files.join(" ")))
            .output()
            .await
            .unwrap();

        assert!(login.status.success(), "{login:?}");
        assert_eq!((host.connections(), host.logins(), host.authentication_attempts()), (1, 1, 1));
        for file in &files {
            assert!(host.has(file) && !std::fs::exists(file).unwrap(), "{file}");
        }
        let processes = host.processes();
        assert!(processes.len() >= 2, "the SSH server and sleep: {processes:?}");
        drop(host);
        let gone = async || processes.iter().all(|pid| !std::fs::exists(format!("/proc/{pid}")).unwrap());
        until("the host's processes are gone", gone).await;
    }
}
