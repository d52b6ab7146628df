//! The stages of a login, each with its deadline.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::sync::{OnceCell, OwnedSemaphorePermit};
use tokio::time::sleep;
use tracing::{Instrument, info_span};

use super::handshake::Greeted;
use super::link::Carrier;
use super::login::Login;
use super::manners::{Knocker, Manners, Place};
use super::tunnel::Tunnels;
use crate::egress::{Egress, VettedAddr};
use crate::keys::Keys;
use crate::protocol::{Failure, Question, Route, Stage, Target};
use crate::{HostKey, Settings};

/// A host's later addresses get their turn this soon, so that a dead IPv6 route costs little.
const NEXT_ADDRESS_AFTER: Duration = Duration::from_millis(250);
const PARKED_FOR: Duration = Duration::from_secs(2);

pub struct Dialer {
    pub keys: Keys,
    pub tunnels: Tunnels,
    egress: Egress,
    manners: Manners,
    deadline: Duration,
    introductions: Mutex<HashMap<Target, Weak<Introduction>>>,
}

/// One handshake for all who want a server's host key, as sshd penalises connections that never log in.
#[derive(Default)]
struct Introduction {
    learnt: OnceCell<Result<HostKey, Failure>>,
    /// Once the key is pinned, the login continues on this connection.
    parked: Mutex<Option<Approach>>,
}

struct Approach {
    greeted: Greeted,
    place: Place,
    /// Servers count a connection against their limit until it has logged in.
    turn: OwnedSemaphorePermit,
}

impl Dialer {
    pub fn new(keys: Keys, settings: &Settings) -> Self {
        Self {
            keys,
            tunnels: Tunnels::default(),
            egress: Egress::new(settings.allow_network.clone()),
            manners: Manners::default(),
            deadline: settings.handshake_timeout,
            introductions: Mutex::default(),
        }
    }

    pub async fn learn_host_key(&self, target: Target) -> Result<HostKey, Failure> {
        let introduction = {
            let mut introductions = self.introductions.lock();
            introductions.retain(|_, introduction| introduction.strong_count() > 0);
            introductions.get(&target).and_then(Weak::upgrade).unwrap_or_else(|| {
                let introduction = Arc::default();
                introductions.insert(target.clone(), Arc::downgrade(&introduction));
                introduction
            })
        };
        let learn = async || {
            let approach = self.approach(&target, None).await?;
            let host_key = approach.greeted.host_key.clone();
            *introduction.parked.lock() = Some(approach);
            let kept = introduction.clone();
            tokio::spawn(sleep(PARKED_FOR).map(|()| drop(kept)));
            Ok(host_key)
        };
        introduction.learnt.get_or_init(learn).await.clone()
    }

    pub async fn log_in(&self, target: &Target, pin: &HostKey) -> Result<Login, Failure> {
        let login = self.try_to_log_in(target, pin).await;
        let result = login.as_ref().map_or_else(|failure| failure.kind.into(), |_| "ok");
        metrics::counter!("longarm_executor_logins_total", "result" => result).increment(1);
        login
    }

    /// A server that allows too few attempts for a question gets a plain login.
    pub async fn ask_and_log_in(&self, target: &Target, pin: &HostKey, question: &Question) -> Result<Login, Failure> {
        let key = self.keys.private(target.key)?;
        let Approach { greeted, turn, .. } = self.approach(target, Some(pin)).await?;
        let login = async { greeted.after_asking(target, question).await?.log_in(target, key).await.ok() };
        if let Ok(Some(login)) = tokio::time::timeout(self.deadline, login).await {
            return Ok(login);
        }
        drop(turn);
        self.log_in(target, pin).await
    }

    async fn try_to_log_in(&self, target: &Target, pin: &HostKey) -> Result<Login, Failure> {
        let key = self.keys.private(target.key)?;
        let introduction = self.introductions.lock().remove(target).and_then(|introduction| introduction.upgrade());
        let parked = introduction.and_then(|introduction| introduction.parked.lock().take());
        let Approach { greeted, place, turn: _turn } = match parked.filter(|parked| parked.greeted.host_key == *pin) {
            Some(parked) => parked,
            None => self.approach(target, Some(pin)).await?,
        };
        let login = greeted.log_in(target, key);
        let login = self.within(Stage::Handshake, login).instrument(info_span!("ssh.authenticate")).await;
        self.manners.note(knocker(target, place, pin), &login);
        login
    }

    async fn approach(&self, target: &Target, pin: Option<&HostKey>) -> Result<Approach, Failure> {
        let (carrier, place, turn) = self.reach(target, pin).await?;
        let handshake = Greeted::over(carrier, pin);
        let greeted = self.within(Stage::Handshake, handshake).instrument(info_span!("ssh.handshake")).await;
        if let Some(pin) = pin.filter(|_| greeted.is_err()) {
            self.manners.note(knocker(target, place, pin), &greeted);
        }
        Ok(Approach { greeted: greeted?, place, turn })
    }

    /// Only a direct connection starts from Longarm's own network, so only its address is vetted.
    async fn reach(
        &self,
        target: &Target,
        pin: Option<&HostKey>,
    ) -> Result<(Carrier, Place, OwnedSemaphorePermit), Failure> {
        let place = Place::OfServer(target.server);
        let turn = async || {
            let turn = self.manners.turn(place).await;
            pin.and_then(|pin| self.manners.hold_off(&knocker(target, place, pin))).map_or(Ok(turn), Err)
        };
        match &target.route {
            Route::Direct => {
                let lookup = self.egress.resolve(&target.host, target.port);
                let addresses = self.within(Stage::Lookup, lookup).instrument(info_span!("ssh.lookup")).await?;
                self.within(Stage::Connect, self.connect(target, pin, &addresses))
                    .instrument(info_span!("ssh.connect"))
                    .await
            }
            Route::Agent(agent) => {
                let turn = self.within(Stage::Connect, turn()).await?;
                Ok((self.within(Stage::Connect, self.tunnels.open(*agent)).await?, place, turn))
            }
            Route::Jump(jump) => {
                let turn = self.within(Stage::Connect, turn()).await?;
                let login = self.log_in_to_jump_host(&jump.0, &jump.1).await?;
                Ok((self.within(Stage::Connect, login.jump_to(&target.host, target.port)).await?, place, turn))
            }
        }
    }

    /// Boxed, since it is part of a login and is one itself.
    fn log_in_to_jump_host<'a>(&'a self, jump: &'a Target, pin: &'a HostKey) -> BoxFuture<'a, Result<Login, Failure>> {
        async { self.log_in(jump, pin).await.map_err(Failure::at_jump_host) }.boxed()
    }

    async fn connect(
        &self,
        target: &Target,
        pin: Option<&HostKey>,
        addresses: &[VettedAddr],
    ) -> Result<(Carrier, Place, OwnedSemaphorePermit), Failure> {
        let attempts = (0..).zip(addresses).map(|(place, &address)| {
            async move {
                if place > 0 {
                    sleep(NEXT_ADDRESS_AFTER * place).await;
                }
                let turn = self.manners.turn(Place::Address(address)).await;
                let held_off = |&address| self.manners.hold_off(&knocker(target, Place::Address(address), pin?));
                if let Some(refusal) = addresses.iter().find_map(held_off) {
                    return Err(refusal);
                }
                match TcpStream::connect(address.get()).await {
                    Ok(socket) => Ok((Carrier::Tcp(socket), Place::Address(address), turn)),
                    Err(error) => Err(Failure::at(
                        Stage::Connect,
                        format_args!("{} port {}: {}", target.host, target.port, error.kind()),
                    )),
                }
            }
            .boxed()
        });
        futures::future::select_ok(attempts).await.map(|(connected, _)| connected)
    }

    async fn within<T>(&self, stage: Stage, step: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        tokio::time::timeout(self.deadline, step).await.unwrap_or_else(|_| {
            Err(Failure::at(stage, format_args!("no answer within {}", humantime::format_duration(self.deadline))))
        })
    }
}

fn knocker(target: &Target, place: Place, pin: &HostKey) -> Knocker {
    Knocker { key: target.key, place, user: target.user.clone(), pin: pin.clone() }
}
