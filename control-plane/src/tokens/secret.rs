//! A token is `lga_`, then 256 random bits and their CRC-32 in lower-case base 32. Only its digest is stored.

use aws_lc_rs::digest::{SHA256, digest};
use data_encoding::BASE32_DNSSEC;
use schemars::JsonSchema;
use serde::Serialize;

use crate::error::{Error, Result};

const MARKER: &str = "lga_";
const SHOWN_CHARS: usize = 12;

// No Debug, Display or SQL encoding: the one way out is the reply that shows it.
#[derive(Serialize, JsonSchema)]
pub struct IssuedToken(String);

#[derive(Clone, Copy, PartialEq, Eq, sqlx::Type)]
#[sqlx(transparent, no_pg_array)]
pub struct TokenDigest([u8; 32]);

impl IssuedToken {
    pub fn generate() -> Result<Self> {
        let random = longarm_executor::secret::random::<32>().map_err(Error::internal)?;
        let checked = [&random[..], &crc32fast::hash(&random).to_be_bytes()].concat();
        Ok(Self(format!("{MARKER}{}", BASE32_DNSSEC.encode(&checked))))
    }

    pub fn digest(&self) -> TokenDigest {
        TokenDigest::of(&self.0)
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }

    pub fn prefix(&self) -> &str {
        &self.0[..SHOWN_CHARS]
    }
}

impl TokenDigest {
    pub fn of(secret: &str) -> Self {
        Self(digest(&SHA256, secret.as_bytes()).as_ref().try_into().expect("SHA-256 has 32 bytes"))
    }

    pub fn to_vec(self) -> Vec<u8> {
        self.0.to_vec()
    }

    pub fn to_text(self) -> String {
        BASE32_DNSSEC.encode(&self.0)
    }

    /// `None` if the checksum fails, which spares the database every mistyped or invented token.
    pub fn of_presented(token: &str) -> Option<Self> {
        let checked = BASE32_DNSSEC.decode(token.strip_prefix(MARKER)?.as_bytes()).ok()?;
        let (random, checksum) = checked.split_at_checked(32)?;
        (checksum == crc32fast::hash(random).to_be_bytes()).then(|| Self::of(token))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_one_mistyped_character_fails_the_checksum() {
        let token = IssuedToken::generate().unwrap();
        assert!(TokenDigest::of_presented(&token.0) == Some(token.digest()));
        for place in 0..token.0.len() {
            let mut mistyped = token.0.clone();
            mistyped.replace_range(place..=place, if token.0[place..].starts_with('0') { "1" } else { "0" });
            assert!(TokenDigest::of_presented(&mistyped).is_none(), "{place}");
        }
    }
}
