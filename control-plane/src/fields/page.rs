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

    pub fn is_given(self) -> bool {
        self.0.is_some()
    }

    pub fn page<T, K: Serialize>(self, mut items: Vec<T>, key: impl Fn(&T) -> K) -> Page<T> {
        let more = items.len() as i64 == self.rows_to_fetch() && items.pop().is_some();
        Page { next: items.last().filter(|_| more).and_then(|last| cursor_after(key(last))), items }
    }
}

impl<T: Serialize> Page<T> {
    /// Ends the page early if it would take more than `room` bytes of JSON. It keeps one item at least.
    pub fn within<K: Serialize>(self, room: Option<usize>, key: impl Fn(&T) -> K) -> Self {
        self.within_by(room, json_length, key)
    }

    pub fn within_by<K: Serialize>(
        mut self,
        room: Option<usize>,
        mut size: impl FnMut(&T) -> usize,
        key: impl Fn(&T) -> K,
    ) -> Self {
        let Some(room) = room else { return self };
        let mut used = 0;
        let fits = |item: &&T| {
            used += size(item) + 1;
            used <= room
        };
        let count = self.items.iter().take_while(fits).count().max(1);
        if count < self.items.len() {
            self.items.truncate(count);
            self.next = self.items.last().and_then(|last| cursor_after(key(last)));
        }
        self
    }
}

pub fn json_length(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

fn cursor_after(key: impl Serialize) -> Option<String> {
    serde_json::to_vec(&key).ok().map(|key| BASE64URL_NOPAD.encode(&key))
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
