//! Lists are paged by key, so that a deep page costs what the first does.

use data_encoding::BASE64URL_NOPAD;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

#[derive(Serialize, JsonSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The `cursor` of the next page; null at the end.
    pub next: Option<String>,
}

/// `next` from the page before.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct Cursor(Option<String>);

/// How many to return at most; 50 if omitted.
#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(try_from = "Option<u64>")]
#[schemars(extend("minimum" = 1, "maximum" = 500))]
pub struct PageSize(Option<u64>);

impl TryFrom<Option<u64>> for PageSize {
    type Error = &'static str;

    fn try_from(size: Option<u64>) -> Result<Self, Self::Error> {
        size.is_none_or(|size| (1..=500).contains(&size)).then_some(Self(size)).ok_or("must be from 1 to 500")
    }
}

impl PageSize {
    /// One more than is returned, to learn whether there is a next page.
    pub fn rows_to_fetch(self) -> i64 {
        self.0.unwrap_or(50) as i64 + 1
    }

    pub fn page<T, K: Serialize>(self, mut items: Vec<T>, key: impl Fn(&T) -> K) -> Page<T> {
        let more = items.len() as i64 == self.rows_to_fetch() && items.pop().is_some();
        let last_key = items.last().filter(|_| more).and_then(|last| serde_json::to_vec(&key(last)).ok());
        Page { next: last_key.map(|key| BASE64URL_NOPAD.encode(&key)), items }
    }
}

impl Cursor {
    pub fn is_start(&self) -> bool {
        self.0.as_deref().is_none_or(str::is_empty)
    }

    pub fn key<K: DeserializeOwned>(&self) -> Result<Option<K>> {
        let Some(text) = self.0.as_deref().filter(|text| !text.is_empty()) else { return Ok(None) };
        let key = BASE64URL_NOPAD.decode(text.as_bytes()).ok().and_then(|json| serde_json::from_slice(&json).ok());
        key.map(Some).ok_or_else(|| Error::invalid("cursor: pass `next` from the page before, unchanged"))
    }
}
