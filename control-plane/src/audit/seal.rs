//! What a seal is, and what it covers. Stored seals depend on every byte of this.

use std::collections::HashMap;

use aws_lc_rs::{digest, hmac};
use chrono::{DateTime, Utc};
use data_encoding::HEXLOWER;
use longarm_executor::secret::{Ring, Secret};
use schemars::JsonSchema;
use serde::Serialize;
use sqlx::PgConnection;
use uuid::Uuid;

use crate::error::Result;

pub const DIGEST_BYTES: usize = 16;

/// A record is sealed twice, since its start must be fixed long before its outcome may be known.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, JsonSchema, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[repr(i16)]
pub enum Part {
    Start = 1,
    Outcome = 2,
    Event = 3,
}

#[derive(Default, sqlx::FromRow)]
pub struct Seal {
    pub number: i64,
    pub sealed_at: DateTime<Utc>,
    pub horizon: DateTime<Utc>,
    pub first_kept: i64,
    pub ids: Vec<Uuid>,
    pub parts: Vec<Part>,
    pub digests: Vec<u8>,
    pub previous: Vec<u8>,
    pub mac: Vec<u8>,
}

impl Seal {
    pub fn mac_under(&self, key: &Secret) -> Vec<u8> {
        let mut mac = keyed(key, "seal");
        let lengths = [self.ids.len(), self.parts.len(), self.digests.len()].map(|length| length as i64);
        let numbers =
            [self.number, self.sealed_at.timestamp_micros(), self.horizon.timestamp_micros(), self.first_kept];
        numbers.iter().chain(&lengths).for_each(|number| mac.update(&number.to_be_bytes()));
        mac.update(&self.ids.iter().flat_map(|id| id.into_bytes()).collect::<Vec<_>>());
        mac.update(&self.parts.iter().map(|part| *part as u8).collect::<Vec<_>>());
        mac.update(&self.digests);
        mac.update(&self.previous);
        mac.sign().as_ref().to_vec()
    }

    pub fn is_genuine(&self, keys: &Ring) -> bool {
        keys.all().iter().any(|key| self.mac_under(key) == self.mac)
    }

    /// Signs the whole chain up to here.
    pub fn checkpoint(&self) -> String {
        format!("{}:{}", self.number, HEXLOWER.encode(&self.mac))
    }
}

/// Shows that Longarm itself wrote this row, which is of this kind.
pub fn proof(key: &Secret, id: Uuid, part: Part) -> Vec<u8> {
    let mut mac = keyed(key, "proof");
    mac.update(id.as_bytes());
    mac.update(&[part as u8]);
    mac.sign().as_ref()[..DIGEST_BYTES].to_vec()
}

fn keyed(key: &Secret, purpose: &str) -> hmac::Context {
    hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, &key.derive(purpose)))
}

/// The digest of each of these that is in the database, as it stands there now.
pub async fn digests(
    db: &mut PgConnection,
    entries: &[(Uuid, Part)],
) -> Result<HashMap<(Uuid, Part), [u8; DIGEST_BYTES]>> {
    let ids = |wanted| entries.iter().filter(|(_, part)| *part == wanted).map(|(id, _)| *id).collect::<Vec<_>>();
    let rows: Vec<(Uuid, Part, String)> = sqlx::query_as(
        "SELECT id, 1::smallint, jsonb_build_array(id, account_id, token_id, server_id, owner_id, request_id, tool,
             server_name, command_chars, encode(fingerprint, 'hex'), extract(epoch FROM started_at))::text
         FROM executions WHERE id = ANY ($1)
         UNION ALL
         SELECT id, 2::smallint, jsonb_build_array(id, executor_boot_id, extract(epoch FROM ended_at), duration_ms,
             exit_code, timed_out, error)::text
         FROM executions WHERE id = ANY ($2)
         UNION ALL
         SELECT id, 3::smallint, jsonb_build_array(id, extract(epoch FROM at), account_id, actor_kind, actor, action,
             subject_id, detail, address, request_id)::text
         FROM events WHERE id = ANY ($3)",
    )
    .bind(ids(Part::Start))
    .bind(ids(Part::Outcome))
    .bind(ids(Part::Event))
    .fetch_all(db)
    .await?;
    let digest_of = |text: &str| {
        let whole = digest::digest(&digest::SHA256, text.as_bytes());
        std::array::from_fn(|place| whole.as_ref()[place])
    };
    Ok(rows.iter().map(|(id, part, text)| ((*id, *part), digest_of(text))).collect())
}
