//! A Redis with a password. `LONGARM_TEST_REDIS_SERVER` names another program to run, such as Valkey.

use std::fs;
use std::path::PathBuf;

use tokio::process::Command;

use super::part::{Part, is_a_part};
use super::site::Site;
use crate::port::ReservedPort;

const PASSWORD: &str = "password-of-redis";

pub struct Redis {
    /// With the password.
    pub url: String,
    /// Where it writes, uncompressed, when told to. Unless told, it forgets everything when it stops.
    pub data_dir: PathBuf,
    ca_file: PathBuf,
    part: Part,
    _port: ReservedPort,
}

is_a_part!(Redis);

impl Redis {
    pub(super) async fn start(site: &Site, tls: bool) -> Self {
        let (port, data_dir) = (ReservedPort::any(), site.file("redis"));
        fs::create_dir(&data_dir).expect("a directory for Redis");
        let program = std::env::var_os("LONGARM_TEST_REDIS_SERVER").unwrap_or("redis-server".into());
        let mut part = Part::new("redis", &[&program]).ready_at("Ready to accept connections");
        part.flag("--bind", "127.0.0.1").flag("--port", port.addr().port()).flag("--requirepass", PASSWORD);
        part.flag("--dir", data_dir.display()).flag("--save", "").flag("--rdbcompression", "no");
        if tls {
            part.flag("--port", 0).flag("--tls-port", port.addr().port()).flag("--tls-auth-clients", "no");
            part.flag("--tls-cert-file", site.file("store.pem").display());
            part.flag("--tls-key-file", site.file("store.key").display());
        }
        part.start().await;
        let url = format!("{}://:{PASSWORD}@{}", if tls { "rediss" } else { "redis" }, port.addr());
        Self { url, data_dir, ca_file: site.file("ca.pem"), part, _port: port }
    }

    pub fn password(&self) -> &'static str {
        PASSWORD
    }

    /// What `redis-cli` prints for a command that must succeed.
    pub async fn cli(&self, command: &[&str]) -> String {
        let mut cli = Command::new("redis-cli");
        cli.args(["-e", "-u", &self.url.replace("//:", "//default:"), "--cacert"]).arg(&self.ca_file);
        let output = cli.args(command).output().await.expect("starting redis-cli");
        assert!(output.status.success(), "{output:?}");
        String::from_utf8_lossy(&output.stdout).into_owned()
    }
}
