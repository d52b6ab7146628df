//! rmcp sends nothing until a handler speaks, and clients and proxies give up on a silent response. So a slow call is
//! answered at once with an event stream, which carries comments until its result is there.

use std::time::Duration;

use axum::body::Body;
use axum::http::HeaderName;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::{StreamExt, stream};
use tokio::time::timeout;

/// Later than the first progress notification, with which rmcp opens a stream by itself.
const OPEN_AFTER: Duration = Duration::from_secs(2);
pub const KEEP_ALIVE_EVERY: Duration = Duration::from_secs(5);
const COMMENT: Bytes = Bytes::from_static(b":\n\n");

pub async fn respond(mut answer: BoxFuture<'static, Response>) -> Response {
    if let Ok(response) = timeout(OPEN_AFTER, &mut answer).await {
        return response;
    }
    let waiting = stream::unfold(Some(answer), async |answer| {
        let mut answer = answer?;
        Some(match timeout(KEEP_ALIVE_EVERY, &mut answer).await {
            Ok(response) => (as_events(response), None),
            Err(_) => (Body::from(COMMENT), Some(answer)),
        })
    });
    let events = stream::iter([Body::from(COMMENT)]).chain(waiting).flat_map(Body::into_data_stream);
    let headers = [
        (CONTENT_TYPE, "text/event-stream"),
        (CACHE_CONTROL, "no-cache"),
        (HeaderName::from_static("x-accel-buffering"), "no"),
    ];
    (headers, Body::from_stream(events)).into_response()
}

fn as_events(response: Response) -> Body {
    if is_event_stream(&response) {
        return response.into_body();
    }
    let text = |text: &'static str| stream::iter([Ok(Bytes::from(text))]);
    Body::from_stream(text("data: ").chain(response.into_body().into_data_stream()).chain(text("\n\n")))
}

pub fn is_event_stream(response: &Response) -> bool {
    response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
}
