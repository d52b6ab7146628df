use aws_lc_rs::hmac;
use longarm_executor::secret::Secret;

use crate::fields::AccountId;

/// Keyed, because a plain hash of a short command is easily guessed; per account, so that tenants cannot be compared.
pub struct Fingerprints(hmac::Key);

impl Fingerprints {
    pub fn new(key: &Secret) -> Self {
        Self(hmac::Key::new(hmac::HMAC_SHA256, key.expose().as_bytes()))
    }

    pub fn of(&self, account: AccountId, command: &str) -> Vec<u8> {
        let mut hash = hmac::Context::with_key(&self.0);
        hash.update(account.0.as_bytes());
        hash.update(command.as_bytes());
        hash.sign().as_ref().to_vec()
    }
}
