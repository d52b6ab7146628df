//! Stands in for the sites that publish clients' metadata documents: HTTPS on port 443 of a loopback address.

use std::collections::BTreeSet;
use std::fs;
use std::net::Ipv4Addr;
use std::process::Command;

use reqwest::{Method, Url};
use tempfile::TempDir;

use crate::http::{Http, Reply};
use crate::port::ReservedPort;
use crate::process::Process;
use crate::wait::eventually;

pub struct Published {
    pub url: String,
    pub status: u16,
    pub header: (&'static str, String),
    pub body: String,
}

pub struct Publisher {
    /// Lines for a private hosts file, which lead its sites' names here.
    pub hosts: String,
    stats: Http,
    _process: Process,
    _port: ReservedPort,
    dir: TempDir,
}

impl Publisher {
    pub async fn start(pages: &[Published]) -> Self {
        let (dir, port) = (TempDir::with_prefix("longarm-sites-").expect("a directory"), ReservedPort::any());
        // The reserved port makes the address this fixture's own.
        let [high, low] = port.addr().port().to_be_bytes();
        let address = Ipv4Addr::new(127, 44, high, low);
        let mut config = format!(
            "global\nnbthread 1\nmaxconn 64\ntune.bufsize 65536\ndefaults\nmode http\ntimeout client 1m\n\
             frontend stats\nbind {}\nstats uri /\nfrontend sites\nbind {address}:443 ssl crt sites.pem\n",
            port.addr()
        );
        let mut names = BTreeSet::new();
        for (file, Published { url, status, header: (name, value), body }) in pages.iter().enumerate() {
            let url = Url::parse(url).expect("a URL");
            let (host, path) = (url.host_str().expect("a host"), url.path());
            fs::write(dir.path().join(file.to_string()), body).expect("writing a page");
            config += &format!(
                "http-request return status {status} content-type application/json file {file} hdr {name} '{value}' \
                 if {{ base {host}{path} }}\n"
            );
            names.insert(host.to_owned());
        }
        fs::write(dir.path().join("haproxy.cfg"), config).expect("writing the configuration");

        let certified: Vec<_> = names.iter().map(|name| format!("DNS:{name}")).collect();
        let script = format!(
            "{}certificate sites -CA ca.pem -CAkey ca.key -addext subjectAltName={}
             cat sites.key >>sites.pem
             exec setpriv --pdeathsig KILL haproxy -db -f haproxy.cfg",
            include_str!("../fixtures/certificates.sh"),
            certified.join(",")
        );
        let publisher = Self {
            hosts: names.iter().map(|name| format!("{address} {name}\n")).collect(),
            stats: Http::new(&format!("http://{}", port.addr())),
            _process: Process::named("haproxy".to_owned(), Command::new("sh").args(["-c", &script]).current_dir(&dir)),
            _port: port,
            dir,
        };
        publisher.connections().await;
        publisher
    }

    pub fn ca_file(&self) -> String {
        self.dir.path().join("ca.pem").display().to_string()
    }

    pub async fn connections(&self) -> usize {
        self.count("conn_tot").await
    }

    pub async fn requests(&self) -> usize {
        self.count("req_tot").await
    }

    async fn count(&self, column: &str) -> usize {
        let ask = async || Reply::try_to(self.stats.request(Method::GET, "/;csv")).await.ok();
        let table = eventually("the publisher answers", ask).await.text;
        let row = |start| table.lines().find(|row| row.starts_with(start)).expect("a row").split(',');
        let (_, count) = row("#").zip(row("sites,")).find(|(name, _)| *name == column).expect("a column");
        count.parse().expect("a count")
    }
}
