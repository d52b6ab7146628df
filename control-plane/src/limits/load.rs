//! Caps on the requests that this process has under way, so that one tenant cannot fill it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

use crate::error::{Code, Result};
use crate::fields::AccountId;

const BYTES_PER_PLACE: usize = 128 << 10;

pub struct Load {
    most: usize,
    most_per_account: usize,
    under_way: Mutex<(usize, HashMap<AccountId, usize>)>,
}

/// One request's share of the caps, given back on drop.
pub struct Place {
    load: Arc<Load>,
    account: AccountId,
    weight: AtomicUsize,
}

impl Load {
    pub fn new(most: usize, most_per_account: usize) -> Arc<Self> {
        Arc::new(Self { most, most_per_account, under_way: Mutex::default() })
    }

    pub fn enter(self: &Arc<Self>, account: AccountId) -> Result<Place> {
        let place = Place { load: self.clone(), account, weight: AtomicUsize::new(0) };
        place.hold(0).map(|()| place)
    }
}

impl Place {
    /// A request with a large body counts as several.
    pub fn hold(&self, body_bytes: usize) -> Result<()> {
        let more = (1 + body_bytes / BYTES_PER_PLACE).saturating_sub(self.weight.load(Ordering::Relaxed));
        if more == 0 {
            return Ok(());
        }
        let (all, by_account) = &mut *self.load.under_way.lock();
        let own = by_account.entry(self.account).or_default();
        let full = |who| {
            Err(Code::Unavailable
                .with(format!("{who} too many requests under way, so nothing ran. It is safe to retry.")))
        };
        if *own + more > self.load.most_per_account {
            return full("this account has");
        }
        if *all + more > self.load.most {
            return full("Longarm has");
        }
        (*all, *own) = (*all + more, *own + more);
        self.weight.fetch_add(more, Ordering::Relaxed);
        Ok(())
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let ((all, by_account), weight) = (&mut *self.load.under_way.lock(), *self.weight.get_mut());
        *all -= weight;
        if let Entry::Occupied(own) = by_account.entry(self.account).and_modify(|own| *own -= weight)
            && *own.get() == 0
        {
            own.remove();
        }
    }
}
