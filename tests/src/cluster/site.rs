//! The directory of a cluster: its secrets, certificates and host names.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;
use uuid::Uuid;

use super::part::Part;
use crate::process::binary;

pub(super) struct Site(TempDir);

impl Site {
    pub fn create() -> Self {
        let site = Self(TempDir::with_prefix("longarm-cluster-").expect("a temporary directory"));
        // Postgres runs as another user, who must get through to its directory.
        fs::set_permissions(&site.0, Permissions::from_mode(0o755)).expect("opening the directory");
        site.write("hosts", "127.0.0.1 localhost");
        for secret in ["master-secret", "ticket-keys", "fingerprint-keys", "operator-token"] {
            site.write(secret, &format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple()));
        }
        site.sh(include_str!("../../fixtures/certificates.sh"));
        site
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// In place, because `hosts` is mounted.
    pub fn write(&self, name: &str, content: &str) {
        fs::write(self.file(name), format!("{content}\n")).unwrap_or_else(|error| panic!("writing {name}: {error}"));
    }

    /// Runs a script in the directory, and returns its output. It must succeed.
    pub fn sh(&self, script: &str) -> Vec<u8> {
        let output = Command::new("sh").args(["-ec", script]).current_dir(&self.0).output().expect("starting sh");
        assert!(output.status.success(), "`{script}`: {}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    /// One of the product's programs, such as `longarm serve`, which can resolve only the names in `hosts`.
    pub fn product(&self, name: &str) -> Part {
        let mut words = name.split(' ');
        let program = binary(words.next().expect("a program"));
        let script = include_str!("../../fixtures/private-names.sh");
        let part = Part::new(name, &[&"unshare", &"--mount", &"sh", &"-c", &script, &name, &self.0.path(), &program]);
        words.fold(part, Part::arg)
    }
}
