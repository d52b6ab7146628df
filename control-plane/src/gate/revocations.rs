//! Ends waiting calls whose right has ended. One query covers all that wait in this process.

use std::collections::HashMap;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::db::Db;
use crate::error::Result;
use crate::fields::{ServerId, TokenId};

#[derive(Default)]
pub struct Revocations {
    waiting: Mutex<HashMap<(TokenId, ServerId), watch::Sender<()>>>,
}

impl Revocations {
    pub const CHECK_EVERY: Duration = Duration::from_millis(500);

    pub async fn revoked(&self, token: TokenId, server: ServerId) {
        let mut right = self.waiting.lock().entry((token, server)).or_default().subscribe();
        let _ = right.changed().await;
    }

    pub async fn check(&self, db: &Db) -> Result<()> {
        let (tokens, servers): (Vec<_>, Vec<_>) = {
            let mut waiting = self.waiting.lock();
            waiting.retain(|_, right| !right.is_closed());
            waiting.keys().copied().unzip()
        };
        if tokens.is_empty() {
            return Ok(());
        }
        let ended: Vec<(TokenId, ServerId)> = db
            .prompt(|db| {
                sqlx::query_as(
                    "SELECT w.token_id, w.server_id FROM unnest($1::uuid[], $2::uuid[]) AS w (token_id, server_id)
                     WHERE (SELECT true FROM permitted_servers p WHERE p.token_id = w.token_id AND p.id = w.server_id)
                         IS NULL",
                )
                .bind(tokens.clone())
                .bind(servers.clone())
                .fetch_all(db)
                .boxed()
            })
            .await?;
        let mut waiting = self.waiting.lock();
        for right in ended {
            waiting.remove(&right);
        }
        Ok(())
    }
}
