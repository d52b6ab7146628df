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
            let hash = key.algorithm().is_rsa().then_some(HashAlg::Sha256);
            match handle.authenticate_publickey_with(user, key, hash, &mut NoSigner).await {
                Err(Stopped::AskedToSign) => "accepted".to_owned(),
                Ok(AuthResult::Failure { .. }) => "refused".to_owned(),
                _ => return None,
            }
        }
    };
    (!handle.is_closed()).then_some(answer)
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
