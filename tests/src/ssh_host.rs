//! A customer's server: a throw-away machine that runs a real OpenSSH or Dropbear on loopback.

use std::net::SocketAddr;
use std::ops::Deref;
use std::path::Path;

use tokio::process::Command;

use crate::machine::Machine;
use crate::port::ReservedPort;
use crate::process::print_if_failing;
use crate::userland::Userland;
use crate::wait::until;

const LOG: &str = "/var/log/ssh.log";
const AUTHORIZED_KEYS: &str = ".ssh/authorized_keys";

/// What differs between the two servers.
struct Daemon {
    /// Makes `/etc/ssh/keys/$type` and prints its public half.
    make_key: &'static str,
    /// Runs in the foreground on `$addr`, and logs to standard error.
    serve: &'static str,
    logs_listening: &'static str,
    logs_connection: &'static str,
    logs_login: &'static str,
    logs_refusal: &'static str,
}

const OPENSSH: Daemon = Daemon {
    make_key: "ssh-keygen -q -N '' -t $type -f /etc/ssh/keys/$type; mv /etc/ssh/keys/$type.pub /run; cat /run/$type.pub",
    serve: "$sshd -D -e -f /etc/ssh/sshd_config -o ListenAddress=$addr $(printf ' -h %s' /etc/ssh/keys/*)",
    logs_listening: "Server listening on",
    logs_connection: "Connection from",
    logs_login: "Accepted publickey",
    logs_refusal: "Failed publickey",
};

const DROPBEAR: Daemon = Daemon {
    make_key: "dropbearkey -t $type -f /etc/ssh/keys/$type | grep -E '^(ssh|ecdsa)-'",
    serve: "/usr/sbin/dropbear -F -E -p $addr $(printf ' -r %s' /etc/ssh/keys/*)",
    logs_listening: "Not backgrounding",
    logs_connection: "Child connection from",
    logs_login: "Pubkey auth succeeded",
    logs_refusal: "(user '",
};

/// The first value of a setting wins, so a test's own settings go before these.
const SSHD_DEFAULTS: &str = "\
Include /etc/ssh/sshd_config.d/*.conf
LogLevel VERBOSE
PidFile /run/sshd.pid
PermitRootLogin yes
KbdInteractiveAuthentication no
Subsystem sftp internal-sftp
";

pub struct SshHostBuilder {
    daemon: &'static Daemon,
    userland: Userland,
    sshd_settings: String,
    host_key_types: Vec<String>,
    key_options: String,
    files: Vec<(String, Vec<u8>)>,
    setup: String,
}

impl SshHostBuilder {
    pub fn dropbear(mut self) -> Self {
        self.daemon = &DROPBEAR;
        self
    }

    pub fn userland(self, userland: Userland) -> Self {
        Self { userland, ..self }
    }

    /// A line of `sshd_config`, such as `MaxSessions 2`.
    pub fn sshd_setting(mut self, line: &str) -> Self {
        self.sshd_settings += &format!("{line}\n");
        self
    }

    /// Any of `ed25519` (the default), `ecdsa` and `rsa`.
    pub fn host_key_types(mut self, types: &[&str]) -> Self {
        self.host_key_types = types.iter().map(ToString::to_string).collect();
        self
    }

    /// Options that go before every authorized key, such as `command="..."`.
    pub fn key_options(mut self, options: &str) -> Self {
        self.key_options = format!("{options} ");
        self
    }

    pub fn file(mut self, path: &str, content: impl AsRef<[u8]>) -> Self {
        self.files.push((path.to_owned(), content.as_ref().to_owned()));
        self
    }

    pub fn bashrc(self, content: &str) -> Self {
        self.file(".bashrc", format!("{content}\n"))
    }

    /// A script to run on the machine before its SSH server starts.
    pub fn setup(mut self, script: &str) -> Self {
        self.setup += &format!("{script}\n");
        self
    }

    /// Puts a script before the program of that name, which it finds in `$real`.
    pub fn wrapping(self, name: &str, script: &str) -> Self {
        let path = format!("/usr/sbin/{name}");
        self.file(&path, format!("#!/bin/sh\nreal=/usr/bin/{name}\n{script}\n"))
            .setup(&format!("chmod +x {path}; cp -L /usr/bin/{name} /run/console/"))
    }

    pub fn login_shell(self, path: &str) -> Self {
        self.setup(&format!("test -x {path}; echo {path} >>/etc/shells; sed -i '1s|[^:]*$|{path}|' /etc/passwd"))
    }

    /// A user with a home and no password, who is not yet allowed to use sudo.
    pub fn user(self, name: &str) -> Self {
        self.setup(&format!(
            "echo {name}:x:1000:1000::/home/{name}:/bin/bash >>/etc/passwd; echo '{name}:*:19000:0:99999:7:::' >>/etc/shadow
             install -d -m 700 -o 1000 /home/{name} /home/{name}/.ssh; install -m 600 -o 1000 /dev/null /home/{name}/.ssh/authorized_keys"
        ))
    }

    /// Removes bash, and makes `sh` the login shell unless a later call names another.
    pub fn without_bash(self) -> Self {
        self.setup("rm -f /bin/bash").login_shell("/bin/sh")
    }

    /// Like Alpine: no bash, and BusyBox as `sh` and in place of every tool that it can stand in for.
    pub fn busybox(self) -> Self {
        self.userland(Userland::Gnu)
            .without_bash()
            .setup("for tool in $(busybox --list | grep -vx busybox); do ln -sf busybox /usr/bin/$tool; done")
    }

    pub async fn start(self) -> SshHost {
        self.userland.install(self).boot().await
    }

    async fn boot(self) -> SshHost {
        let machine = Machine::start().await;
        machine.write("/etc/ssh/sshd_config", self.sshd_settings + SSHD_DEFAULTS).await;
        for (path, content) in &self.files {
            machine.write(path, content).await;
        }
        machine.sh(&format!("touch {LOG} {AUTHORIZED_KEYS}\n{}", self.setup)).await;
        let host = SshHost { machine, daemon: self.daemon, port: ReservedPort::any(), key_options: self.key_options };
        host.make_host_keys(&self.host_key_types.join(" ")).await;
        host.start_again().await;
        host
    }
}

/// Also a [`Machine`], for looking at its files and working at its console.
pub struct SshHost {
    machine: Machine,
    daemon: &'static Daemon,
    port: ReservedPort,
    key_options: String,
}

impl SshHost {
    /// OpenSSH with its default limits, where root logs in to bash.
    pub async fn start() -> Self {
        Self::builder().start().await
    }

    pub fn builder() -> SshHostBuilder {
        SshHostBuilder {
            daemon: &OPENSSH,
            userland: Userland::usual(),
            sshd_settings: String::new(),
            host_key_types: vec!["ed25519".to_owned()],
            key_options: String::new(),
            files: Vec::new(),
            setup: String::new(),
        }
    }

    pub fn addr(&self) -> SocketAddr {
        self.port.addr()
    }

    /// Lets the holder of this public key log in as root.
    pub async fn authorize(&self, public_key: &str) {
        self.append_line(AUTHORIZED_KEYS, &format!("{}{}", self.key_options, public_key.trim())).await;
    }

    /// Makes and authorizes a key for some other SSH client, and saves its private half at `path`, outside the machine.
    pub async fn issue_client_key(&self, path: &Path) {
        let made = Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(path).status();
        assert!(made.await.expect("starting ssh-keygen").success(), "ssh-keygen failed");
        self.authorize(&std::fs::read_to_string(path.with_added_extension("pub")).expect("the public key")).await;
    }

    /// What `ssh host command` prints, with OpenSSH's own client.
    pub async fn plain_ssh(&self, command: &str) -> String {
        let dir = tempfile::tempdir().expect("a temporary directory");
        self.issue_client_key(&dir.path().join("key")).await;
        let output = Command::new("ssh")
            .current_dir(&dir)
            .args(["-F", "none", "-i", "key", "-oIdentitiesOnly=yes", "-oIdentityAgent=none", "-oBatchMode=yes"])
            .args(["-oUserKnownHostsFile=known", "-oStrictHostKeyChecking=accept-new"])
            .args(["-p", &self.addr().port().to_string(), "root@127.0.0.1", command])
            .output()
            .await
            .expect("starting ssh");
        assert!(output.status.success(), "{output:?}");
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    pub async fn remove_authorized_keys(&self) {
        self.write(AUTHORIZED_KEYS, "").await;
    }

    /// The public host keys as OpenSSH writes them, in the order of their types.
    pub fn host_keys(&self) -> Vec<String> {
        self.read("/etc/ssh/host_keys.pub").lines().map(str::to_owned).collect()
    }

    /// The host keys' `SHA256:` fingerprints, by `ssh-keygen`.
    pub async fn host_key_fingerprints(&self) -> Vec<String> {
        self.sh("ssh-keygen -lf /etc/ssh/host_keys.pub | cut -d' ' -f2").await.lines().map(str::to_owned).collect()
    }

    /// Restarts with new host keys, as a reinstalled server or an impostor would.
    pub async fn replace_host_keys(&self, types: &[&str]) {
        self.make_host_keys(&types.join(" ")).await;
        self.restart().await;
    }

    /// Ends the SSH server, its connections and their commands. New connections are refused.
    pub async fn stop(&self) {
        self.end_processes().await;
    }

    pub async fn start_again(&self) {
        let starts = self.logged(self.daemon.logs_listening);
        // The release checks run some tests on another version too.
        let sshd = std::env::var("LONGARM_TEST_SSHD").unwrap_or("/usr/sbin/sshd".to_owned());
        self.sh(&format!("addr={} sshd='{sshd}'; setsid {} >>{LOG} 2>&1 &", self.addr(), self.daemon.serve)).await;
        until("the SSH server listens", async || self.logged(self.daemon.logs_listening) > starts).await;
    }

    pub async fn restart(&self) {
        self.stop().await;
        self.start_again().await;
    }

    /// The SSH server's log, over all its restarts.
    pub fn log(&self) -> String {
        self.read(LOG)
    }

    pub fn connections(&self) -> usize {
        self.logged(self.daemon.logs_connection)
    }

    pub fn logins(&self) -> usize {
        self.logged(self.daemon.logs_login)
    }

    /// Keys offered, whether accepted or refused. Dropbear logs a refusal only when the client leaves.
    pub fn authentication_attempts(&self) -> usize {
        self.logins() + self.logged(self.daemon.logs_refusal)
    }

    fn logged(&self, text: &str) -> usize {
        self.log().matches(text).count()
    }

    async fn make_host_keys(&self, types: &str) {
        let make_key = self.daemon.make_key;
        self.sh(&format!(
            "rm -rf /etc/ssh/keys; mkdir /etc/ssh/keys
             for type in {types}; do {make_key}; done >/etc/ssh/host_keys.pub"
        ))
        .await;
    }
}

impl Deref for SshHost {
    type Target = Machine;

    fn deref(&self) -> &Machine {
        &self.machine
    }
}

impl Drop for SshHost {
    fn drop(&mut self) {
        print_if_failing("the SSH server", &std::fs::read_to_string(self.path(LOG)).unwrap_or_default());
    }
}
