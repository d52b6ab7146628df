//! Staying within what servers tolerate: few handshakes at once, and no hammering with a refused key.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;
use uuid::Uuid;

use crate::egress::VettedAddr;

/// Dropbear drops connections once 5 from one address have not logged in; sshd starts to at 10 (`MaxStartups`).
const HANDSHAKES_PER_ADDRESS: usize = 4;
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const REFUSALS_REMEMBERED_FOR: Duration = Duration::from_secs(600);

/// By account, so that one tenant's wrong key cannot make Longarm shun a neighbour's server.
pub type Knocker = (Uuid, VettedAddr);

#[derive(Default)]
pub struct Manners {
    handshakes: Mutex<HashMap<VettedAddr, Weak<Semaphore>>>,
    refusals: Mutex<HashMap<Knocker, Refusals>>,
}

struct Refusals {
    in_a_row: u32,
    last: Instant,
}

impl Manners {
    pub async fn turn(&self, address: VettedAddr) -> OwnedSemaphorePermit {
        let turns = {
            let mut handshakes = self.handshakes.lock();
            handshakes.retain(|_, turns| turns.strong_count() > 0);
            handshakes.get(&address).and_then(Weak::upgrade).unwrap_or_else(|| {
                let turns = Arc::new(Semaphore::new(HANDSHAKES_PER_ADDRESS));
                handshakes.insert(address, Arc::downgrade(&turns));
                turns
            })
        };
        turns.acquire_owned().await.expect("the semaphore is never closed")
    }

    /// How much longer to hold off. One refusal is free, since the next step is usually to add the key and try again.
    pub fn pause(&self, knocker: Knocker) -> Option<Duration> {
        let refusals = self.refusals.lock();
        let Refusals { in_a_row, last } = refusals.get(&knocker)?;
        let pause = FIRST_PAUSE.saturating_mul(2u32.saturating_pow(in_a_row.checked_sub(2)?)).min(LONGEST_PAUSE);
        pause.checked_sub(last.elapsed())
    }

    pub fn refused(&self, knocker: Knocker) {
        let mut refusals = self.refusals.lock();
        refusals.retain(|_, refusals| refusals.last.elapsed() < REFUSALS_REMEMBERED_FOR);
        let in_a_row = refusals.get(&knocker).map_or(1, |refusals| refusals.in_a_row + 1);
        refusals.insert(knocker, Refusals { in_a_row, last: Instant::now() });
    }

    pub fn admitted(&self, knocker: Knocker) {
        self.refusals.lock().remove(&knocker);
    }
}
