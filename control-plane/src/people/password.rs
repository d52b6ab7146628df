//! Passwords, as argon2id hashes.

use std::sync::LazyLock;
use std::time::Duration;

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use tokio::sync::Semaphore;

use super::Email;
use crate::actor::{Acting, Change};
use crate::audit::refusals;
use crate::error::{Code, Error, Result};
use crate::fields::{AccountId, UserId};
use crate::limits::{Knock, Limit};

pub const LEAST_CHARS: usize = 12;
const MOST_BYTES: usize = 1024;
const ATTEMPTS_PER_MINUTE: usize = 10;

/// A hash takes 19 MiB and a core, and commands must not wait for either.
static HASHING: Semaphore = Semaphore::const_new(1);
/// Checked where there is no password, so that the time taken does not tell who has an account.
static DECOY: LazyLock<String> =
    LazyLock::new(|| Argon2::default().hash_password(b"").map(|hash| hash.to_string()).unwrap_or_default());

pub struct Hashed(String);

async fn in_turn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let turn = tokio::time::timeout(Duration::from_secs(5), HASHING.acquire()).await;
    let turn = turn.map_err(|_| Code::Unavailable.with("too many people are signing in. Try again in a moment."))?;
    let work = move || (work(), drop(turn)).0;
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)
}

pub async fn hash(password: &str) -> Result<Hashed> {
    if password.chars().count() < LEAST_CHARS || password.len() > MOST_BYTES {
        return Err(Error::invalid(format!(
            "a password needs at least {LEAST_CHARS} characters, and at most {MOST_BYTES} bytes"
        )));
    }
    let password = password.to_owned();
    let hash = in_turn(move || Argon2::default().hash_password(password.as_bytes()).map(|hash| hash.to_string()));
    hash.await?.map(Hashed).map_err(Error::internal)
}

/// Ends every sign-in and every reset link, since whoever had the old password may hold one.
pub async fn set(change: &mut Change<'_>, user: UserId, password: Hashed) -> Result<()> {
    let set = sqlx::query(
        "WITH ended AS (DELETE FROM sign_ins WHERE user_id = $1),
             spent AS (DELETE FROM links WHERE purpose IN ('reset', 'sign_in') AND email = (SELECT email FROM users WHERE id = $1))
         UPDATE users SET password_hash = $2 WHERE id = $1",
    );
    set.bind(user).bind(password.0).execute(change.db()).await?;
    Ok(())
}

/// Throttled by address and by e-mail. The answer never tells whether the user exists.
pub async fn verify(by: &Acting, email: &Email, password: &str) -> Result<UserId> {
    by.app.strangers.count(by.visit.address, Knock::SignIn)?;
    by.app.limiter.take_by_name(email, Limit::SignIns, ATTEMPTS_PER_MINUTE).await?;
    let user = sqlx::query_as::<_, (UserId, Option<String>, Option<AccountId>)>(
        "SELECT id, password_hash, (SELECT account_id FROM members WHERE user_id = users.id ORDER BY id LIMIT 1)
         FROM users WHERE email = $1",
    );
    let user = user.bind(email).fetch_optional(&by.app.db.pool).await?;
    let (stored, password) = (user.as_ref().and_then(|(_, hash, _)| hash.clone()), password.to_owned());
    let matches = in_turn(move || {
        let hash = PasswordHash::new(stored.as_deref().unwrap_or(&DECOY));
        hash.is_ok_and(|hash| Argon2::default().verify_password(password.as_bytes(), &hash).is_ok()) && stored.is_some()
    });
    match (matches.await?, user) {
        (true, Some((user, ..))) => return Ok(user),
        // In the background, or the write would tell that the user exists.
        (false, Some((.., account))) => {
            let (by, attempt) = (by.clone().into_visitor(), format!("a wrong password for {}", &**email));
            tokio::spawn(async move { refusals::note(&by, account, Code::Forbidden, &attempt).await });
        }
        _ => {}
    }
    Err(Code::Forbidden.with("the e-mail address or the password is wrong"))
}
