//! Throttling, by address, of callers who fail to authenticate. Good credentials from that address keep working.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::num::NonZeroU32;
use std::time::Duration;

use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

use crate::error::{Code, Error};

const LONGEST_TURN_WAIT: Duration = Duration::from_secs(1);
const SUSPECT_FOR: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, strum::EnumIter)]
pub enum Knock {
    /// How clients start OAuth, and hosted ones share their addresses, so this has an allowance of its own.
    NoCredential,
    BadCredential,
    /// Any attempt at the sign-in pages, good or bad.
    SignIn,
    /// A registration or an authorization request, each of which is stored.
    OAuth,
}

impl Knock {
    fn quota(self) -> Quota {
        let (per_second, burst) = match self {
            Self::NoCredential => (20, 200),
            Self::OAuth => (2, 200),
            Self::BadCredential | Self::SignIn => (1, 50),
        };
        let nonzero = |count| NonZeroU32::new(count).unwrap_or(NonZeroU32::MIN);
        Quota::per_second(nonzero(per_second)).allow_burst(nonzero(burst))
    }
}

pub struct Strangers {
    allowances: Vec<DefaultKeyedRateLimiter<IpAddr>>,
    suspects: Mutex<HashMap<IpAddr, Instant>>,
    /// Look-ups from throttled addresses go two at a time, which leaves the database to everyone else.
    slow_lane: Semaphore,
}

impl Default for Strangers {
    fn default() -> Self {
        let allowances = <Knock as strum::IntoEnumIterator>::iter().map(|knock| RateLimiter::keyed(knock.quota()));
        Self { allowances: allowances.collect(), suspects: Mutex::default(), slow_lane: Semaphore::new(2) }
    }
}

impl Strangers {
    /// Hold the result while looking a credential up.
    pub async fn turn(&self, address: IpAddr) -> Result<Option<SemaphorePermit<'_>>, Error> {
        if !self.suspects.lock().contains_key(&network(address)) {
            return Ok(None);
        }
        let turn = tokio::time::timeout(LONGEST_TURN_WAIT, self.slow_lane.acquire()).await;
        turn.map(Result::ok)
            .map_err(|_| Code::Unavailable.with("Longarm is busy, so nothing ran. It is safe to retry."))
    }

    /// Counts a knock, and fails if it is one too many.
    pub fn count(&self, address: IpAddr, knock: Knock) -> Result<(), Error> {
        let allowance = &self.allowances[knock as usize];
        let Err(refusal) = allowance.check_key(&network(address)) else { return Ok(()) };
        self.suspects.lock().insert(network(address), Instant::now());
        let seconds = refusal.wait_time_from(allowance.clock().now()).as_secs() + 1;
        let message = format!("too many attempts have come from this address. Try again in {seconds} seconds.");
        Err(Error { retry_after: Some(Duration::from_secs(seconds)), ..Code::RateLimited.with(message) })
    }

    pub fn refuse(&self, address: IpAddr, knock: Knock, cause: &str) -> Error {
        self.count(address, knock).err().unwrap_or_else(|| Code::Unauthenticated.with(cause))
    }

    pub fn forget_the_quiet(&self) {
        self.suspects.lock().retain(|_, last| last.elapsed() < SUSPECT_FOR);
        for allowance in &self.allowances {
            allowance.retain_recent();
            allowance.shrink_to_fit();
        }
    }
}

/// Anyone with one IPv6 address has its whole /64.
fn network(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(v6) => Ipv6Addr::from_bits(v6.to_bits() >> 64 << 64).into(),
        v4 => v4,
    }
}
