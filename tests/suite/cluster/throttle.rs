//! Failed authentication, throttled by the client's address.

use std::net::IpAddr;

use longarm_tests::{Http, Reply};
use reqwest::Client;

use super::smallest;

const BAD_TOKEN: Option<&str> = Some("lga_wrong");

/// A client at a loopback address of its choice. The proxy's is 127.0.0.1.
struct Visitor {
    client: Client,
    url: String,
}

impl Visitor {
    fn at(host: u8, of: &Http) -> Self {
        let client = Client::builder().no_proxy().tls_certs_only([]);
        let client = client.local_address(IpAddr::from([127, 0, 0, host])).build().expect("a client");
        Self { client, url: of.url("/api/v1/servers") }
    }

    /// It claims to be forwarding for someone else.
    async fn ask(&self, token: Option<&str>, claimed: usize) -> Reply {
        let request = self.client.get(&self.url).header("x-forwarded-for", format!("192.0.2.{}", claimed % 256));
        Reply::to(token.into_iter().fold(request, |request, token| request.bearer_auth(token))).await
    }

    /// How often it is told 401 before it is told 429.
    async fn tries_until_throttled(&self, token: Option<&str>) -> usize {
        for tries in 0..1000 {
            let reply = self.ask(token, tries).await;
            if reply.status != 401 {
                assert_eq!(reply.problem(), (429, "rate_limited".to_owned()));
                return tries;
            }
        }
        panic!("it was never throttled");
    }
}

#[tokio::test]
async fn bad_tokens_are_throttled_by_true_address_and_lock_nobody_else_out() {
    let cluster = smallest().start().await;
    let account = cluster.account("acme").await;
    let (valid, revoked) = (account.token(&["servers:read"]).await, account.token(&["servers:read"]).await);
    account.revoke(&revoked).await;

    // Through the proxy, each has its own allowance only if the replica believes the proxy. Past it, one is
    // throttled only if the replica does not believe the visitor.
    for (host, way) in [(2, &cluster.public), (3, &cluster.public), (4, &cluster.replicas[0].public)] {
        let visitor = Visitor::at(host, way);
        assert!((50..150).contains(&visitor.tries_until_throttled(BAD_TOKEN).await));
        assert_eq!(visitor.ask(Some(&valid.secret), 0).await.status, 200);
        assert_eq!(visitor.ask(Some(&revoked.secret), 0).await.status, 401);
        assert!(visitor.tries_until_throttled(None).await >= 200);
    }
}

#[tokio::test]
async fn no_forwarded_address_is_believed_by_default() {
    let cluster = smallest().start().await;
    let mut replica = cluster.replicas[0].copy();
    replica.without_flag("--trusted-proxy");
    replica.start().await;

    let visitor = Visitor::at(1, &replica.public);
    assert!((50..150).contains(&visitor.tries_until_throttled(BAD_TOKEN).await));
}
