//! A Postgres that is reached over TCP, with a password.

use std::fs;
use std::path::PathBuf;
use std::sync::OnceLock;

use nix::sys::signal::Signal;
use sqlx::{Connection, PgConnection};

use super::part::{Part, is_a_part};
use super::site::Site;
use crate::port::ReservedPort;

const PASSWORD: &str = "password-of-postgres";
/// That password after 16 rounds. The usual 4,096 take a debug build longer than all else that it does in a test.
const VERIFIER: &str = "SCRAM-SHA-256$16:bG9uZ2FybS10ZXN0cy0wMA==$ZhedQDSaZvsCzMxLEGUmlqsKwW/KFpRrOHIuV6onmhE=:2yVg9T24RY4oOAwPVFw7sS3je+a+3lutBbi4coroCjc=";
const AS_POSTGRES: &str = "setpriv --reuid postgres --regid postgres --clear-groups --pdeathsig KILL";

pub struct Postgres {
    /// A superuser's, with the password.
    pub url: String,
    pub data_dir: PathBuf,
    part: Part,
    _port: ReservedPort,
}

is_a_part!(Postgres);

impl Postgres {
    pub(super) async fn start(site: &Site, tls: bool) -> Self {
        let (port, data_dir) = (ReservedPort::any(), site.file("postgres"));
        make_data_dir(site);
        let mut url = format!("postgres://longarm:{PASSWORD}@{}/postgres", port.addr());
        if tls {
            url += &format!("?sslmode=verify-full&sslrootcert={}", site.file("ca.pem").display());
        }
        site.write("postgres/pg_hba.conf", &format!("host{} all all all scram-sha-256", if tls { "ssl" } else { "" }));
        // With `mmap` here and `--ipc` below, a killed Postgres leaves no shared memory behind.
        let settings = format!(
            "listen_addresses = '127.0.0.1'\nport = {}\nunix_socket_directories = ''\nssl = {tls}\njit = off\n\
             dynamic_shared_memory_type = mmap",
            port.addr().port()
        );
        site.write("postgres/postgresql.auto.conf", &settings);

        let part = AS_POSTGRES.split(' ').fold(Part::new("postgres", &[&"unshare", &"--ipc"]), Part::arg);
        let mut part =
            part.arg(&program("postgres")).ready_at("ready to accept connections").stopped_by(Signal::SIGINT);
        part.flag("-D", data_dir.display()).start().await;
        Self { url, data_dir, part, _port: port }
    }

    pub fn password(&self) -> &'static str {
        PASSWORD
    }

    /// A superuser's connection.
    pub async fn sql(&self) -> PgConnection {
        PgConnection::connect(&self.url).await.expect("a connection to Postgres")
    }
}

/// `initdb` is slow, so it runs once for all clusters.
fn make_data_dir(site: &Site) {
    static ARCHIVE: OnceLock<Vec<u8>> = OnceLock::new();
    let archive = ARCHIVE.get_or_init(|| {
        site.write("verifier", VERIFIER);
        site.sh(&format!(
            "install -d -o postgres postgres
             {AS_POSTGRES} {} --no-sync -U longarm --pwfile \"$PWD/verifier\" -E UTF8 --locale C.UTF-8 \"$PWD/postgres\" >&2
             tar -c --remove-files postgres",
            program("initdb")
        ))
    });
    fs::write(site.file("postgres.tar"), archive).expect("writing an archive");
    site.sh("tar -xf postgres.tar; rm postgres.tar
             install -o postgres -m 600 store.pem postgres/server.crt
             install -o postgres -m 600 store.key postgres/server.key");
}

/// Of the newest version that is installed.
fn program(name: &str) -> String {
    let versions = fs::read_dir("/usr/lib/postgresql").expect("Postgres is installed").flatten();
    let paths = versions.map(|version| version.path().join("bin").join(name)).filter(|path| path.exists());
    paths.max().expect("Postgres is installed").display().to_string()
}
