//! The SSH handshake: algorithms, the pin, and authentication.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use russh::client::{AuthResult, Config, DisconnectReason, Handle, Session};
use russh::keys::{Algorithm, EcdsaCurve, HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKeyOrCertificate};
use russh::{Names, Preferred, SshId, cipher, kex};

use super::link::{self, Carrier, LinkGuard};
use super::login::Login;
use crate::HostKey;
use crate::protocol::{Failure, FailureKind, Question, Stage, Target};

/// A connection whose server has proved its host key, and which has not logged in yet.
pub struct Greeted {
    handle: Handle<Client>,
    link: LinkGuard,
    seen: Arc<Mutex<Seen>>,
    sshd_said: String,
    pub host_key: HostKey,
}

#[derive(Default)]
struct Seen {
    host_key: Option<HostKey>,
    dropbear: bool,
    farewell: Option<String>,
}

impl Seen {
    /// 10 is OpenSSH's default `MaxSessions`. When a session ends, Dropbear closes the channels that have no process
    /// yet, and if a request for one is then on its way, it aborts the whole connection.
    fn most_sessions(&self) -> usize {
        if self.dropbear { 1 } else { 10 }
    }
}

/// Every channel that a server opens is refused, as russh does when its handler leaves them unanswered.
pub struct Client {
    pin: Option<HostKey>,
    seen: Arc<Mutex<Seen>>,
}

impl russh::client::Handler for Client {
    type Error = russh::Error;

    async fn check_server_key(&mut self, offered: &PublicKeyOrCertificate) -> Result<bool, russh::Error> {
        let offered = HostKey::new(&offered.public_key());
        let accepted = self.pin.as_ref().is_none_or(|pin| *pin == offered);
        self.seen.lock().host_key = Some(offered);
        Ok(accepted)
    }

    async fn kex_done(&mut self, _: Option<&[u8]>, _: &Names, session: &mut Session) -> Result<(), russh::Error> {
        self.seen.lock().dropbear = session.remote_sshid().starts_with(b"SSH-2.0-dropbear");
        Ok(())
    }

    async fn disconnected(&mut self, reason: DisconnectReason<russh::Error>) -> Result<(), russh::Error> {
        self.seen.lock().farewell = Some(match reason {
            DisconnectReason::ReceivedDisconnect(info) => format!("the server hung up, saying {:.200?}", info.message),
            DisconnectReason::Error(russh::Error::SshEncoding(_) | russh::Error::Utf8(_)) => {
                "the server sent text that is not UTF-8, most likely its Banner file; convert that file".to_owned()
            }
            DisconnectReason::Error(error) => describe(&error),
        });
        Ok(())
    }
}

impl Greeted {
    pub async fn over(carrier: Carrier, pin: Option<&HostKey>) -> Result<Self, Failure> {
        let (stream, link) = link::watch(carrier).map_err(|error| Failure::at(Stage::Connect, error))?;
        let seen = Arc::new(Mutex::new(Seen::default()));
        let client = Client { pin: pin.cloned(), seen: seen.clone() };
        let handle = russh::client::connect_stream(Arc::new(config(pin)), stream, client).await;
        let offered = seen.lock().host_key.take();
        match (handle, offered, pin) {
            (_, Some(offered), Some(pin)) if offered != *pin => Err(changed(pin, &offered)),
            (Ok(handle), Some(host_key), _) => Ok(Self { handle, link, seen, sshd_said: String::new(), host_key }),
            (Ok(_), None, _) => Err(Failure::at(Stage::Handshake, "the server showed no host key")),
            (Err(error), ..) => {
                Err(Failure::at(Stage::Handshake, seen.lock().farewell.take().unwrap_or_else(|| describe(&error))))
            }
        }
    }

    pub async fn after_asking(mut self, target: &Target, question: &Question) -> Option<Self> {
        self.sshd_said = super::question::ask(&mut self.handle, &target.user, question).await?;
        Some(self)
    }

    pub async fn log_in(mut self, target: &Target, key: Arc<PrivateKey>) -> Result<Login, Failure> {
        // Only a provider's key can be RSA, and every sshd that has dropped SHA-1 takes this.
        let (user, key) = (&target.user, PrivateKeyWithHashAlg::new(key, Some(HashAlg::Sha256)));
        // Signing at once, without asking first whether the key would do, saves a round trip.
        let result = self.handle.authenticate_publickey_direct(user, key).await;
        match result {
            Ok(AuthResult::Success) => {
                Ok(Login::new(self.handle, self.link, self.seen.lock().most_sessions(), target.sudo, self.sshd_said))
            }
            Ok(AuthResult::Failure { partial_success: true, .. }) => Err(Failure::at(
                Stage::KeyRefused,
                "the server wants a second factor after the key (see its AuthenticationMethods)",
            )),
            // russh reports a connection that ended during authentication as a refusal.
            Ok(AuthResult::Failure { .. }) if !self.handle.is_closed() => Err(Failure::at(
                Stage::KeyRefused,
                format_args!("the server does not accept the management key for user '{user}'"),
            )),
            _ => {
                let _ = self.handle.await;
                let farewell = self.seen.lock().farewell.take();
                Err(Failure::at(Stage::Handshake, farewell.unwrap_or_else(|| describe(&russh::Error::Disconnect))))
            }
        }
    }
}

fn changed(pin: &HostKey, offered: &HostKey) -> Failure {
    Failure::new(
        FailureKind::HostKeyChanged,
        format!(
            "the server offered the host key {}, but {} is pinned. If the server was reinstalled, its owner or the \
             operator must pin the new key; otherwise another machine may be answering in its place.",
            offered.fingerprint(),
            pin.fingerprint()
        ),
    )
}

fn describe(error: &russh::Error) -> String {
    match error {
        russh::Error::Disconnect | russh::Error::HUP | russh::Error::IO(_) => "the server closed the connection".into(),
        russh::Error::Version => "what answered does not speak SSH 2".into(),
        other => format!("{:.300}", other.to_string()),
    }
}

fn config(pin: Option<&HostKey>) -> Config {
    let mut host_keys = vec![
        Algorithm::Ed25519,
        Algorithm::Ecdsa { curve: EcdsaCurve::NistP256 },
        Algorithm::Ecdsa { curve: EcdsaCurve::NistP384 },
        Algorithm::Ecdsa { curve: EcdsaCurve::NistP521 },
        Algorithm::Rsa { hash: Some(HashAlg::Sha512) },
        Algorithm::Rsa { hash: Some(HashAlg::Sha256) },
    ];
    // The pinned type goes first. The others stay, so that a key of another type shows as changed.
    if let Some(pinned) = pin.map(HostKey::algorithm) {
        host_keys.sort_by_key(|offer| *offer != pinned && !(offer.clone().is_rsa() && pinned.clone().is_rsa()));
    }
    // For servers in FIPS mode, which have no Curve25519.
    let mut exchanges = Preferred::DEFAULT.kex.into_owned();
    let slow = exchanges.iter().position(|name| *name == kex::DH_GEX_SHA256).unwrap_or(exchanges.len());
    exchanges.splice(slow..slow, [kex::ECDH_SHA2_NISTP256, kex::ECDH_SHA2_NISTP384]);
    const CIPHERS: &[cipher::Name] = &[
        cipher::AES_128_GCM,
        cipher::AES_256_GCM,
        cipher::CHACHA20_POLY1305,
        cipher::AES_128_CTR,
        cipher::AES_256_CTR,
    ];
    let mut config = Config::default();
    config.client_id = SshId::Standard(concat!("SSH-2.0-Longarm_", env!("CARGO_PKG_VERSION")).into());
    config.preferred.key = host_keys.into();
    config.preferred.kex = exchanges.into();
    config.preferred.cipher = CIPHERS.into();
    config.preferred.compression = (&[russh::compression::NONE]).into();
    config.keepalive_interval = Some(Duration::from_secs(10));
    config.keepalive_max = 3;
    // Keep-alives cannot be sent while a write is stuck; this ends that wait.
    config.inactivity_timeout = Some(Duration::from_secs(60));
    config
}
