//! The basic programs of a test host, and what its start-up files do to them.

use crate::process::target_dir;
use crate::ssh_host::SshHostBuilder;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Userland {
    Gnu,
    /// As in Ubuntu 26.04.
    Uutils08,
    UutilsNewest,
    OpenWrt,
    HostileBashrc,
}

impl Userland {
    /// The release checks run the tools' tests on each.
    pub(crate) fn usual() -> Self {
        let Ok(name) = std::env::var("LONGARM_TEST_USERLAND") else { return Self::Gnu };
        let others = [Self::Uutils08, Self::UutilsNewest, Self::OpenWrt, Self::HostileBashrc];
        others.into_iter().find(|other| format!("{other:?}") == name).expect("the name of a userland")
    }

    pub(crate) fn install(self, host: SshHostBuilder) -> SshHostBuilder {
        let uutils = |host: SshHostBuilder, name: &str| {
            let program = std::fs::read(target_dir().join(format!("test-tools/uutils-{name}/bin/coreutils")));
            host.file("/usr/bin/uutils", program.expect("uutils, which tests/run builds"))
                .setup(include_str!("../fixtures/uutils.sh"))
        };
        match self {
            Self::Gnu => host,
            Self::Uutils08 => uutils(host, "0.8.0"),
            Self::UutilsNewest => uutils(host, "0.12.0"),
            Self::OpenWrt => host.without_bash().setup(include_str!("../fixtures/openwrt.sh")),
            Self::HostileBashrc => host.file("/etc/bash.bashrc", include_str!("../fixtures/hostile-bashrc.sh")),
        }
    }
}
