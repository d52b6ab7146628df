//! HAProxy, which hands each request to the next replica that is ready.

use std::net::SocketAddr;

use reqwest::Method;

use super::node::Node;
use super::part::{Part, is_a_part};
use super::site::Site;
use crate::http::{Http, Reply};
use crate::port::ReservedPort;
use crate::wait::until;

/// Only a failure to connect is retried: a request that was sent may have run a command.
const DEFAULTS: &str = "\
global
  nbthread 1
  maxconn 4096
defaults
  mode http
  balance roundrobin
  option forwardfor
  option httpchk GET /readyz
  option redispatch 1
  retries 3
  retry-on conn-failure
  timeout connect 5s
  timeout check 5s
  timeout client 6m
  timeout server 6m
  default-server check inter 250ms fall 2 rise 1
";

pub struct Proxy {
    /// The replicas' ops listeners, with no credential.
    pub ops: Http,
    part: Part,
    ports: [ReservedPort; 2],
}

is_a_part!(Proxy);

impl Proxy {
    pub(super) async fn start(site: &Site, public: ReservedPort, replicas: &[Node]) -> Self {
        let ops = ReservedPort::any();
        let mut public_side = format!("listen public\n  bind {}\n", public.addr());
        let mut ops_side = format!("listen ops\n  bind {}\n  stats uri /haproxy\n", ops.addr());
        for (n, Node { addr, ops_addr, .. }) in replicas.iter().enumerate() {
            public_side += &format!("  server replica{n} {addr} port {}\n", ops_addr.port());
            ops_side += &format!("  server replica{n} {ops_addr} no-check track public/replica{n}\n");
        }
        site.write("haproxy.cfg", &format!("{DEFAULTS}{public_side}{ops_side}"));
        let mut part = Part::new("haproxy", &[&"haproxy", &"-db", &"-f", &site.file("haproxy.cfg")]);
        part.start().await;
        let proxy = Self { ops: Http::new(&format!("http://{}", ops.addr())), part, ports: [public, ops] };
        proxy.uses(replicas.len()).await;
        proxy
    }

    /// Where clients reach the cluster.
    pub fn addr(&self) -> SocketAddr {
        self.ports[0].addr()
    }

    /// Waits until it sends requests to exactly this many replicas.
    pub async fn uses(&self, replicas: usize) {
        until(&format!("the proxy uses {replicas} replicas"), async || {
            let Ok(stats) = Reply::try_to(self.ops.request(Method::GET, "/haproxy;csv")).await else { return false };
            let is_up = |row: &&str| row.starts_with("public,replica") && row.contains(",UP");
            stats.text.lines().filter(is_up).count() == replicas
        })
        .await;
    }
}
