//! `/mcp`: stateless, for clients that open with `initialize` and those that do not.

mod batch;
mod cancellation;
mod early_response;
mod handler;
mod instructions;
mod tasks;

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::{ACCEPT, ORIGIN, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use bytes::Bytes;
use futures::FutureExt;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use tower_http::cors::{AllowHeaders, Any, CorsLayer};
use url::Url;

use self::handler::Handler;
use crate::app::App;
use crate::error::{Code, Result};
use crate::http::{MOST_BODY_BYTES, bearer, read_json};
use crate::tokens::{Caller, Marker};

const LONGEST_CANCELLATION: usize = 16 << 10;

/// Marks a request whose answer must be one JSON value, which has no place for progress.
#[derive(Clone)]
struct NoStream;

struct Transport {
    app: Arc<App>,
    rmcp: StreamableHttpService<Handler, NeverSessionManager>,
}

pub fn routes(app: Arc<App>, other_origins: &[Url]) -> Router {
    let origin = |url: &Url| Some(format!("{}://{}:{}", url.scheme(), url.host_str()?, url.port_or_known_default()?));
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_sse_keep_alive(Some(early_response::KEEP_ALIVE_EVERY))
        .with_allowed_hosts(["localhost", "127.0.0.1", "::1"].into_iter().chain(app.public_url.host_str()))
        .with_allowed_origins(other_origins.iter().chain([&app.public_url]).filter_map(origin))
        .enforce_origin_validation()
        .with_max_request_body_bytes(MOST_BODY_BYTES);
    let rmcp = StreamableHttpService::new(|| Ok(Handler), Arc::default(), config);
    let routes = Router::new().route("/mcp", any(handle)).with_state(Arc::new(Transport { app, rmcp }));
    if other_origins.is_empty() {
        return routes;
    }
    let pages: Vec<HeaderValue> =
        other_origins.iter().filter_map(|url| url.origin().ascii_serialization().parse().ok()).collect();
    // A wildcard would not cover Authorization.
    let cors = CorsLayer::new().allow_origin(pages).allow_methods(Any).allow_headers(AllowHeaders::mirror_request());
    routes.route_layer(cors.expose_headers(Any))
}

async fn handle(State(transport): State<Arc<Transport>>, request: Request) -> Result<Response> {
    let (mut head, body) = request.into_parts();
    let (app, token) = (&transport.app, bearer(&head.headers));
    let caller = match Caller::authenticate(app.clone(), token, &[Marker::Api, Marker::Access, Marker::Grant]).await {
        Err(error) if error.code == Code::Unauthenticated => {
            return Ok(([(WWW_AUTHENTICATE, crate::oauth::challenge(app, token.is_some()))], error).into_response());
        }
        caller => caller?,
    };
    let body = read_json(body, &caller).await?;
    head.extensions.insert(caller);
    let accept = head.headers.get(ACCEPT).and_then(|accept| accept.to_str().ok()).unwrap_or("*/*");
    let takes_streams = accept.contains("text/event-stream") || accept.trim() == "*/*";
    if !takes_streams {
        head.extensions.insert(NoStream);
    }
    // rmcp wants both types spelt out, even from a client that accepts anything, or only wants JSON.
    head.headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
    let answer = match batch::parse(&head, &body)? {
        Some(messages) => async move { batch::answer(&transport, head, messages).await }.boxed(),
        None => async move { transport.answer(head, body).await }.boxed(),
    };
    Ok(if takes_streams { early_response::respond(answer).await } else { answer.await })
}

impl Transport {
    async fn answer(&self, head: Parts, body: Bytes) -> Response {
        let (from_a_page, caller) = (head.headers.contains_key(ORIGIN), head.extensions.get::<Caller>().cloned());
        // A long call must not hold on to a large body, and no cancellation has one.
        let small_body = Some(&body).filter(|body| body.len() <= LONGEST_CANCELLATION).cloned().unwrap_or_default();
        let response = self.rmcp.handle(Request::from_parts(head, Body::from(body))).await;
        if let Some(caller) = caller.filter(|_| response.status() == StatusCode::ACCEPTED)
            && let Err(error) = cancellation::note_if_one(caller, &small_body).await
        {
            return error.into_response();
        }
        if response.status() != StatusCode::FORBIDDEN {
            return response.map(Body::new);
        }
        tracing::warn!(from_a_page, "refused a request for its Host or Origin header");
        Code::Forbidden
            .with("the Host header must be that of --public-url, and an Origin header that or one from --allow-origin")
            .into_response()
    }
}
