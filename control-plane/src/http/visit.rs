//! What is known of a request before its credential: an id, an address, and its place in a trace.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::extract::{MatchedPath, Request, State};
use axum::http::header::CONNECTION;
use axum::http::{HeaderMap, HeaderValue};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use ipnet::IpNet;
use longarm_executor::telemetry;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, Span, info_span};

use super::read_json;
use crate::error::Result;
use crate::fields::RequestId;

/// A larger body is not read before its sender is known, even to find the trace that it belongs to.
const MOST_PEEKED_BYTES: u64 = 64 << 10;

tokio::task_local! {
    static CURRENT: Visit;
}

#[derive(Clone)]
pub struct Visit {
    pub id: RequestId,
    pub address: IpAddr,
    pub span: Span,
    pub arrived_at: Instant,
}

pub struct Door {
    pub trusted_proxies: Vec<IpNet>,
    pub draining: CancellationToken,
}

impl Visit {
    /// For work that no request asked for.
    pub fn of_longarm() -> Self {
        Self {
            id: RequestId::new(),
            address: std::net::Ipv4Addr::UNSPECIFIED.into(),
            span: Span::none(),
            arrived_at: Instant::now(),
        }
    }

    /// Only in the task that handles a request.
    pub fn current() -> Self {
        CURRENT.get()
    }
}

pub async fn observe(State(door): State<Arc<Door>>, mut request: Request, next: Next) -> Response {
    // The pattern, never the path: that keeps labels bounded, and callers' text out of traces.
    let route = request.extensions().get::<MatchedPath>().map_or("other", MatchedPath::as_str).to_owned();
    let peer = request.extensions().get::<SocketAddr>().expect("the listener adds the peer").ip();
    let (id, address) = (RequestId::new(), client_address(peer, request.headers(), &door.trusted_proxies));
    let arrived_at = Instant::now();
    let span = match route.as_str() {
        "/healthz" | "/readyz" | "/metrics" => Span::none(),
        _ => info_span!("request", otel.kind = "server", http.route = route, request.id = %id),
    };
    let parent = if span.is_disabled() { Ok(None) } else { traceparent(&mut request, &route).await };
    let span = telemetry::continuing(span, parent.as_ref().ok().and_then(Option::as_deref));
    let answer = async {
        match parent {
            Ok(_) => next.run(request).await,
            Err(error) => error.into_response(),
        }
    };
    let mut response =
        CURRENT.scope(Visit { id, address, span: span.clone(), arrived_at }, answer.instrument(span)).await;

    let status = response.status().as_str().to_owned();
    metrics::counter!("longarm_http_requests_total", "route" => route, "status" => status).increment(1);
    let headers = response.headers_mut();
    headers.extend(
        HeaderValue::try_from(id.to_string()).map(|id| (axum::http::HeaderName::from_static("x-request-id"), id)),
    );
    if door.draining.is_cancelled() && !headers.contains_key(CONNECTION) {
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

/// MCP clients put it in the body.
async fn traceparent(request: &mut Request, route: &str) -> Result<Option<String>> {
    let mut in_body = None;
    if route == "/mcp" && request.body().size_hint().upper().is_some_and(|length| length <= MOST_PEEKED_BYTES) {
        let body = read_json(std::mem::take(request.body_mut()), &()).await?;
        let message = serde_json::from_slice::<serde_json::Value>(&body).unwrap_or_default();
        in_body = message["params"]["_meta"]["traceparent"].as_str().map(str::to_owned);
        *request.body_mut() = Body::from(body);
    }
    Ok(in_body.or_else(|| Some(request.headers().get("traceparent")?.to_str().ok()?.to_owned())))
}

/// Walks back through `X-Forwarded-For` for as long as the hop that vouches for the one before is a trusted proxy.
fn client_address(peer: IpAddr, headers: &HeaderMap, trusted: &[IpNet]) -> IpAddr {
    let lines = headers.get_all("x-forwarded-for").iter().rev();
    let mut hops = lines.flat_map(|line| line.to_str().unwrap_or_default().rsplit(',')).map(str::trim);
    let mut address = peer.to_canonical();
    while trusted.iter().any(|network| network.contains(&address))
        && let Some(hop) = hops.next()
        && let Ok(earlier) = hop.parse::<IpAddr>().or_else(|_| hop.parse::<SocketAddr>().map(|hop| hop.ip()))
    {
        address = earlier.to_canonical();
    }
    address
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn forwarded_addresses_are_believed_only_from_trusted_proxies() {
        for (peer, forwarded, expected) in [
            ("192.0.2.1", "198.51.100.1", "192.0.2.1"),
            ("10.0.0.1", "198.51.100.1", "198.51.100.1"),
            ("::ffff:10.0.0.1", "203.0.113.9, 198.51.100.1:4711, 10.0.0.2", "198.51.100.1"),
            ("10.0.0.1", "198.51.100.1, nonsense", "10.0.0.1"),
        ] {
            let headers = HeaderMap::from_iter([("x-forwarded-for".parse().unwrap(), forwarded.parse().unwrap())]);
            let address = client_address(peer.parse().unwrap(), &headers, &["10.0.0.0/8".parse().unwrap()]);
            assert_eq!(address.to_string(), expected);
        }
    }
}
