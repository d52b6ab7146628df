use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;

use super::slow_head::{SlowHeadGuard, Turns};

/// Longer than load balancers keep an idle connection, so that they are the ones to close it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(125);
const MOST_HEAD_BYTES: usize = 64 << 10;

/// Accepts until `stop`, and returns once the requests under way have been answered.
pub async fn serve(mut listener: TcpListener, router: Router, stop: CancellationToken) {
    let connections = GracefulShutdown::new();
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_buf_size(MOST_HEAD_BYTES);
    while let Some((socket, peer)) = stop.run_until_cancelled(axum::serve::Listener::accept(&mut listener)).await {
        let _ = socket.set_nodelay(true);
        let (router, turns) = (router.clone(), Turns::default());
        let socket = TokioIo::new(SlowHeadGuard::new(socket, turns.clone()));
        let service = service_fn(move |mut request: hyper::Request<_>| {
            request.extensions_mut().insert(peer);
            let (router, turns) = (router.clone(), turns.clone());
            turns.advance();
            async move {
                let response = router.oneshot(request).await;
                turns.advance();
                response
            }
        });
        tokio::spawn(connections.watch(http.serve_connection(socket, service)));
    }
    drop(listener);
    connections.shutdown().await;
}
