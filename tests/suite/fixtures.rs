//! The test hosts give real root, so what keeps them apart from this machine is tested too.

use longarm_tests::{SshHost, until};
use uuid::Uuid;

#[tokio::test]
async fn a_login_to_a_test_host_leaves_nothing_behind() {
    for host in [SshHost::builder(), SshHost::builder().dropbear(), SshHost::builder().busybox()] {
        let host = host.start().await;
        let name = Uuid::new_v4();
        let dirs = ["/root", "/etc", "/etc/ssh", "/usr/bin", "/run", "/var", "/home", "/tmp"];
        let files = dirs.map(|dir| format!("{dir}/{name}"));

        host.plain_ssh(&format!("touch {}; setsid sleep 600 >/dev/null 2>&1 &", files.join(" "))).await;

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
