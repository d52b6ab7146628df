//! Asking sshd itself what is in force, on a connection that then logs in, so that it counts towards no ban.

use russh::client::{AuthResult, Handle};
use russh::keys::agent::AgentIdentity;
use russh::keys::{HashAlg, PublicKey};
use russh::{SendError, Signer};

use super::handshake::Client;
use crate::protocol::Question;

/// `None` if the connection ended instead, as it does at `MaxAuthTries 1`.
pub async fn ask(handle: &mut Handle<Client>, user: &str, question: &Question) -> Option<String> {
    let answer = match question {
        Question::Methods => match handle.authenticate_none(user).await.ok()? {
            AuthResult::Failure { remaining_methods, .. } => {
                remaining_methods.iter().map(<&str>::from).collect::<Vec<_>>().join(" ")
            }
            AuthResult::Success => return None,
        },
        Question::Key(line) => {
            let Ok(key) = line.parse::<PublicKey>() else { return Some(String::new()) };
            if takes(handle, user, key).await? { "accepted" } else { "refused" }.to_owned()
        }
    };
    (!handle.is_closed()).then_some(answer)
}

async fn takes(handle: &mut Handle<Client>, user: &str, key: PublicKey) -> Option<bool> {
    // What a server announces for RSA is not always what it is set to take.
    let has_sha_2 = key.algorithm().is_rsa() && matches!(handle.best_supported_rsa_hash().await, Ok(Some(Some(_))));
    for hash in if has_sha_2 { &[Some(HashAlg::Sha512), Some(HashAlg::Sha256)][..] } else { &[None] } {
        match handle.authenticate_publickey_with(user, key.clone(), *hash, &mut NoSigner).await {
            Err(Stopped::AskedToSign) => return Some(true),
            Ok(AuthResult::Failure { .. }) => {}
            _ => return None,
        }
    }
    Some(false)
}

/// sshd asks for a signature only of a key that it would take (RFC 4252, section 7).
struct NoSigner;

enum Stopped {
    AskedToSign,
    Disconnected,
}

impl From<SendError> for Stopped {
    fn from(_: SendError) -> Self {
        Self::Disconnected
    }
}

impl Signer for NoSigner {
    type Error = Stopped;

    async fn auth_sign(&mut self, _: &AgentIdentity, _: Option<HashAlg>, _: Vec<u8>) -> Result<Vec<u8>, Stopped> {
        Err(Stopped::AskedToSign)
    }
}
