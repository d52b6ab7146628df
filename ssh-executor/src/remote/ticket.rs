//! Tickets: short-lived JWTs, each good for one request to one life of one executor.

use std::collections::{HashSet, VecDeque};

use aws_lc_rs::digest::{SHA256, digest};
use data_encoding::BASE64URL_NOPAD;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::secret::Ring;

const LIFE_SECONDS: u64 = 10;
/// How far the clocks of a replica and an executor may differ.
const SKEW_SECONDS: u64 = 8;
// Otherwise a delayed order could still be obeyed after its withdrawal had been forgotten.
const _: () = assert!(LIFE_SECONDS + 2 * SKEW_SECONDS < crate::ledger::SPENT_FOR.as_secs());

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Act {
    Describe,
    ManagementKey,
    LearnHostKey,
    Run,
    Look,
    MarkUndelivered,
    MarkDelivered,
    Withdraw,
    Settle,
    ForgetLogins,
    Tunnel,
}

#[derive(Serialize, Deserialize)]
struct Claims {
    jti: Uuid,
    iat: u64,
    exp: u64,
    /// The executor's boot id, which only a request to describe it does not know yet.
    boot: Option<Uuid>,
    act: Act,
    /// SHA-256 of the request, and so of its execution id, account, target, pin and command.
    digest: String,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("the ticket is not signed with a key that this executor has")]
    Signature,
    #[error("the ticket is too old or too new; the clocks may differ")]
    Time,
    #[error("the ticket is for another request, or another executor")]
    Mismatch,
    #[error("the ticket has been used")]
    Spent,
}

pub fn sign(
    keys: &Ring,
    now: u64,
    boot: Option<Uuid>,
    act: Act,
    request: &[u8],
) -> jsonwebtoken::errors::Result<String> {
    let claims =
        Claims { jti: Uuid::new_v4(), iat: now, exp: now + LIFE_SECONDS, boot, act, digest: digest_of(request) };
    let key = EncodingKey::from_secret(keys.first().expose().as_bytes())?;
    jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims, &key)
}

pub struct Inspector {
    keys: Ring,
    boot: Uuid,
    validation: Validation,
    spent: Mutex<Spent>,
}

#[derive(Default)]
struct Spent {
    ids: HashSet<Uuid>,
    /// Each id with the time after which its ticket is refused anyway.
    expiries: VecDeque<(u64, Uuid)>,
}

impl Inspector {
    pub fn new(keys: Ring, boot: Uuid) -> Self {
        let mut validation = Validation::new(Algorithm::HS256);
        // Checked in `spend`, against the same reading of the clock that forgets spent tickets.
        validation.validate_exp = false;
        Self { keys, boot, validation, spent: Mutex::default() }
    }

    pub fn spend(&self, ticket: &str, now: u64, act: Act, request: &[u8]) -> Result<(), Refusal> {
        let decode =
            |key: &[u8]| jsonwebtoken::decode::<Claims>(ticket, &DecodingKey::from_secret(key)?, &self.validation);
        let keys = self.keys.all();
        let mut attempts = keys.iter().map(|key| decode(key.expose().as_bytes()));
        let signed =
            attempts.find(|attempt| !attempt.as_ref().is_err_and(|error| *error.kind() == ErrorKind::InvalidSignature));
        let claims = signed.and_then(Result::ok).ok_or(Refusal::Signature)?.claims;

        let usable_until = claims.exp.min(claims.iat.saturating_add(LIFE_SECONDS)).saturating_add(SKEW_SECONDS);
        if now > usable_until || claims.iat > now + SKEW_SECONDS {
            return Err(Refusal::Time);
        }
        let for_this_boot = claims.boot == Some(self.boot) || act == Act::Describe;
        if !for_this_boot || claims.act != act || claims.digest != digest_of(request) {
            return Err(Refusal::Mismatch);
        }
        let mut spent = self.spent.lock();
        while let Some((_, id)) = spent.expiries.pop_front_if(|(until, _)| *until + SKEW_SECONDS < now) {
            spent.ids.remove(&id);
        }
        if !spent.ids.insert(claims.jti) {
            return Err(Refusal::Spent);
        }
        spent.expiries.push_back((usable_until, claims.jti));
        Ok(())
    }
}

fn digest_of(request: &[u8]) -> String {
    BASE64URL_NOPAD.encode(digest(&SHA256, request).as_ref())
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: u64 = 1_800_000_000;

    fn ring(letters: &str) -> Ring {
        Ring::fixed(&letters.chars().map(|letter| letter.to_string().repeat(32) + "\n").collect::<String>()).unwrap()
    }

    #[test]
    fn a_ticket_is_good_once_for_one_request_to_one_executor() {
        let boot = Uuid::new_v4();
        let inspector = Inspector::new(ring("ab"), boot);
        let ticket = |keys, now, boot, act| sign(&ring(keys), now, boot, act, b"order").unwrap();
        let spend = |ticket: &str| inspector.spend(ticket, NOW, Act::Run, b"order");
        let good = ticket("b", NOW, Some(boot), Act::Run);
        let unsigned = format!("{}.{}.", BASE64URL_NOPAD.encode(br#"{"alg":"none"}"#), good.split('.').nth(1).unwrap());

        assert_eq!(spend(&unsigned), Err(Refusal::Signature));
        assert_eq!(spend(&ticket("c", NOW, Some(boot), Act::Run)), Err(Refusal::Signature));
        assert_eq!(spend(&ticket("a", NOW - 19, Some(boot), Act::Run)), Err(Refusal::Time));
        assert_eq!(spend(&ticket("a", NOW + 9, Some(boot), Act::Run)), Err(Refusal::Time));
        assert_eq!(spend(&ticket("a", NOW, Some(Uuid::new_v4()), Act::Run)), Err(Refusal::Mismatch));
        assert_eq!(spend(&ticket("a", NOW, None, Act::Run)), Err(Refusal::Mismatch));
        assert_eq!(spend(&ticket("a", NOW, Some(boot), Act::LearnHostKey)), Err(Refusal::Mismatch));
        assert_eq!(inspector.spend(&good, NOW, Act::Run, b"another order"), Err(Refusal::Mismatch));
        assert_eq!(spend(&good), Ok(()));
        for later in NOW..NOW + 60 {
            assert!(inspector.spend(&good, later, Act::Run, b"order").is_err());
        }
    }
}
