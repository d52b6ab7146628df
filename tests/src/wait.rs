//! Waiting on conditions.

use std::time::{Duration, Instant};

/// How long a condition may take. Only a failing test waits this long, so it is generous.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until `probe` gives a value.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = probe().await {
            return value;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        tokio::time::sleep((started.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(200))).await;
    }
}

/// Polls until `condition` holds.
pub async fn until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    eventually(what, async || condition().await.then_some(())).await;
}
