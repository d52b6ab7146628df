//! SSH settings, keys and their rotation, and the ways to private servers.

mod agent;
mod in_force;
mod jump;
mod keys;
mod passwords;
mod provider_key;
mod reboot;
mod rotation;
mod sudo;

use std::path::PathBuf;
use std::process::Command;

use longarm_tests::SshHost;
use tempfile::TempDir;

use crate::operating::run;

pub const KEYS: &str = ".ssh/authorized_keys";
/// Nobody has its private half.
pub const SOMEBODYS_KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIP7Y0hVd6t0mJ3bq0mQ3Yl0H2kq5o0s7k3m0cQ1n2b3c owner@laptop";
pub const SOMEBODYS_FINGERPRINT: &str = "SHA256:lvaFOv1kn0iEOdQhpIxb1UKIyOjkPG/cQigEhs1LB0s";
/// A second one, so that the first is not the owner's last.
pub const SPARE_KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIP7Y0hVd6t0mJ3bq0mQ3Yl0H2kq5o0s7k3m0cQ1n2b3d owner@desk";

/// A person's computer, with OpenSSH's own client.
struct Laptop(TempDir);

impl Laptop {
    /// `options` go to ssh-keygen.
    async fn with_key(options: &str) -> Self {
        let laptop = Self(tempfile::tempdir().expect("a temporary directory"));
        laptop.sh(&format!("ssh-keygen -q -N '' -C me@laptop -f key {options}")).await.expect("a new key");
        laptop
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn public_key(&self) -> String {
        std::fs::read_to_string(self.path("key.pub")).expect("the public key")
    }

    /// In the script, `$SSH` reads no configuration and knows no host.
    async fn sh(&self, script: &str) -> Result<String, String> {
        let script = format!(
            "SSH='ssh -F none -oIdentityAgent=none -oUserKnownHostsFile=known -oNumberOfPasswordPrompts=1'; {script}"
        );
        let (succeeded, stdout, stderr) = run(Command::new("sh").args(["-c", &script]).current_dir(&self.0)).await;
        if succeeded { Ok(stdout) } else { Err(stderr) }
    }

    /// `method` is `publickey`, `password` or `keyboard-interactive`.
    async fn can_log_in(&self, host: &SshHost, method: &str, password: &str) -> bool {
        let script = format!(
            "printf '#!/bin/sh\\necho {password}' >ask; chmod +x ask; export SSH_ASKPASS=./ask SSH_ASKPASS_REQUIRE=force
             $SSH -n -i key -oStrictHostKeyChecking=accept-new -oPreferredAuthentications={method} -p {} root@127.0.0.1 true",
            host.addr().port()
        );
        self.sh(&script).await.inspect_err(|said| assert!(said.contains("Permission denied"), "{said}")).is_ok()
    }
}
