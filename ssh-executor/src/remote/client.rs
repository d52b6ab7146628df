//! A replica's side of the protocol.

use std::net::SocketAddr;
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Context;
use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;
use futures::future::{BoxFuture, ready};
use futures::stream::BoxStream;
use parking_lot::Mutex;
use prost::Message;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};
use tonic::{Response, Status};
use tracing::{Instrument, info_span};
use uuid::Uuid;

use super::proto::executor_client::ExecutorClient;
use super::proto::run_event::Event;
use super::proto::{Ticketed, TunnelFrame, tunnel_frame};
use super::ticket::{self, Act};
use super::wire::{self, Wire};
use crate::protocol::{
    Assignment, Command, Effect, Environment, Executor, Failure, FailureKind, Frame, JobId, JobTerms, KeyId, Look,
    News, Next, Order, Reply, Settle, View,
};
use crate::secret::Ring;
use crate::{HostKey, telemetry};

/// For requests that the executor answers from memory.
const PROMPTLY: Duration = Duration::from_secs(2);
const WITHDRAWAL_WAIT: Duration = Duration::from_secs(1);
const LEARNING_WAIT: Duration = Duration::from_secs(120);

pub struct Connector {
    tls: ClientTlsConfig,
    keys: Ring,
}

/// A connection to an address, whichever executor answers there. It reconnects by itself.
#[derive(Clone)]
pub struct Line {
    endpoint: Arc<Endpoint>,
    client: ExecutorClient<Channel>,
    keys: Ring,
}

pub struct Description {
    pub executor: RemoteExecutor,
    pub draining: bool,
    /// The management key that was asked for.
    pub probe_key: String,
    pub clock: SystemTime,
}

pub struct RemoteExecutor {
    line: Line,
    boot_id: Uuid,
    /// Of the protocol. During an upgrade it may be earlier than this replica's.
    revision: u32,
}

impl Connector {
    pub fn trusting(ca_file: &Path, name: &str) -> anyhow::Result<ClientTlsConfig> {
        let pem = std::fs::read(ca_file).with_context(|| format!("cannot read {}", ca_file.display()))?;
        CertificateDer::from_pem_slice(&pem)
            .ok()
            .with_context(|| format!("{} holds no PEM certificate", ca_file.display()))?;
        let tls = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)).domain_name(name).timeout(PROMPTLY);
        Endpoint::from_static("https://executor").tls_config(tls.clone())?;
        Ok(tls)
    }

    pub fn new(tls: ClientTlsConfig, keys: Ring) -> Self {
        Self { tls, keys }
    }

    pub fn line(&self, address: SocketAddr) -> anyhow::Result<Line> {
        let endpoint = Endpoint::from_shared(format!("https://{address}"))?
            .tls_config(self.tls.clone())?
            .connect_timeout(PROMPTLY)
            .tcp_nodelay(true)
            .http2_keep_alive_interval(Duration::from_secs(2))
            .keep_alive_timeout(Duration::from_secs(8));
        Ok(Line {
            client: ExecutorClient::new(endpoint.connect_lazy()),
            endpoint: endpoint.into(),
            keys: self.keys.clone(),
        })
    }
}

impl Line {
    /// The error says why, for the log.
    pub async fn describe(&self, probe: Option<KeyId>) -> anyhow::Result<Description> {
        let (mut client, request) = (self.client.clone(), self.ticketed(None, Act::Describe, probe)?);
        let description = match tokio::time::timeout(PROMPTLY, client.describe(request)).await? {
            Ok(description) => description.into_inner(),
            Err(status) => return Err(wire::failure_in(&status).map_or_else(|| status.into(), anyhow::Error::from)),
        };
        let boot_id = wire::id(&description.boot_id).context("it sent no boot id")?;
        let executor = RemoteExecutor { line: self.clone(), boot_id, revision: description.revision };
        let clock = UNIX_EPOCH + Duration::from_millis(description.now_unix_ms);
        Ok(Description { executor, draining: description.draining, probe_key: description.probe_key, clock })
    }

    fn ticketed(&self, boot_id: Option<Uuid>, act: Act, request: impl Wire) -> Result<Ticketed, Failure> {
        let (request, now) = (request.write().encode_to_vec(), jsonwebtoken::get_current_timestamp());
        let ticket = ticket::sign(&self.keys, now, boot_id, act, &request).map_err(|_| unreachable_executor())?;
        Ok(Ticketed { ticket, request, traceparent: telemetry::traceparent().unwrap_or_default() })
    }
}

impl RemoteExecutor {
    /// For requests that run no command, so that any fault on the way is merely `Unavailable`.
    async fn ask<T, F: Future<Output = Result<Response<T>, Status>>>(
        &self,
        act: Act,
        request: impl Wire,
        patience: Duration,
        send: impl FnOnce(ExecutorClient<Channel>, Ticketed) -> F,
    ) -> Result<T, Failure> {
        let request = self.line.ticketed(Some(self.boot_id), act, request)?;
        match tokio::time::timeout(patience, send(self.line.client.clone(), request)).await {
            Ok(Ok(response)) => Ok(response.into_inner()),
            Ok(Err(status)) => Err(wire::failure_in(&status).unwrap_or_else(unreachable_executor)),
            Err(_) => Err(unreachable_executor()),
        }
    }

    async fn send_order(&self, mut order: Order) -> Result<Reply, Failure> {
        if self.revision == 0 {
            let job = order.command.job.clone().map(|terms| JobTerms { passed: Vec::new(), ..terms });
            let plain = Command {
                room: None,
                effect: Effect::Anything,
                next: Next::Perhaps,
                environment: Environment::Customers,
                question: None,
                job,
                ..(*order.command).clone()
            };
            (order.command, order.deadline) = (plain.into(), None);
        }
        let execution = order.assignment.execution;
        let unsent = Arc::new(Mutex::new(Some(self.line.ticketed(Some(self.boot_id), Act::Run, order)?)));
        let taken_by_transport = unsent.clone();
        let request = futures::stream::poll_fn(move |_| Poll::Ready(taken_by_transport.lock().take()));
        let status = match receive(self.line.client.clone().run(request).await).await {
            Ok(Some(reply)) => return Ok(reply),
            Ok(None) => Status::data_loss("no end"),
            Err(status) => status,
        };
        if let Some(failure) = wire::failure_in(&status) {
            return Err(failure);
        }
        // Two proofs that it did not start: the order never left, or the executor now promises never to send it.
        let never_left = unsent.lock().take().is_some();
        if never_left || self.withdraw(execution).await.unwrap_or(false) {
            return Err(unreachable_executor());
        }
        Err(Failure::unknown("the link to the executor that had it broke"))
    }
}

async fn receive(
    response: Result<Response<tonic::Streaming<super::proto::RunEvent>>, Status>,
) -> Result<Option<Reply>, Status> {
    let (mut events, mut stdout, mut stderr, mut end) = (response?.into_inner(), String::new(), String::new(), None);
    // Read to the stream's end: dropping it earlier resets it, and servers hang up on peers that reset many.
    while let Some(event) = events.message().await? {
        match event.event {
            Some(Event::Stdout(piece)) => stdout.push_str(&piece),
            Some(Event::Stderr(piece)) => stderr.push_str(&piece),
            Some(Event::End(last)) => end = Some(last),
            None => {}
        }
    }
    Ok(end.and_then(|end| wire::read_reply(end, stdout, stderr)))
}

/// A type of its own, since the compiler cannot prove a future that names the boxed stream to be `Send`.
struct Outgoing(BoxStream<'static, TunnelFrame>);

impl futures::Stream for Outgoing {
    type Item = TunnelFrame;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut std::task::Context<'_>) -> Poll<Option<TunnelFrame>> {
        self.0.poll_next_unpin(cx)
    }
}

fn open_tunnel(
    channel: Channel,
    ticketed: Ticketed,
    frames: BoxStream<'static, Frame>,
) -> BoxFuture<'static, Result<Response<tonic::Streaming<TunnelFrame>>, Status>> {
    let open = TunnelFrame { frame: Some(tunnel_frame::Frame::Open(ticketed)) };
    let frames = Outgoing(futures::stream::iter([open]).chain(frames.map(Frame::write)).boxed());
    Box::pin(async move { ExecutorClient::new(channel).tunnel(frames).await })
}

fn unreachable_executor() -> Failure {
    Failure::new(FailureKind::Unavailable, "Longarm cannot reach an executor.")
}

#[async_trait]
impl Executor for RemoteExecutor {
    fn boot_id(&self) -> Uuid {
        self.boot_id
    }

    async fn management_key(&self, key: KeyId) -> Result<String, Failure> {
        let send = |mut client: ExecutorClient<_>, request| async move { client.management_key(request).await };
        Ok(self.ask(Act::ManagementKey, key, PROMPTLY, send).await?.line)
    }

    async fn learn_host_key(&self, assignment: Assignment) -> Result<HostKey, Failure> {
        let send = |mut client: ExecutorClient<_>, request| async move { client.learn_host_key(request).await };
        let key = self.ask(Act::LearnHostKey, assignment, LEARNING_WAIT, send).instrument(info_span!("executor.call"));
        key.await?.line.parse().map_err(|_| unreachable_executor())
    }

    async fn run(&self, order: Order) -> Result<Reply, Failure> {
        self.send_order(order).instrument(info_span!("executor.call")).await
    }

    async fn look(&self, mut look: Look) -> Result<Option<Reply>, Failure> {
        if self.revision == 0 {
            look.view = View { room: None, ends_seen_at: 0, ..look.view };
        }
        let patience = look.view.wait + 2 * PROMPTLY;
        let send = |mut client: ExecutorClient<_>, request| async move {
            receive(client.look(request).await).await.map(Response::new)
        };
        self.ask(Act::Look, look, patience, send).await
    }

    async fn withdraw(&self, execution: Uuid) -> Result<bool, Failure> {
        let send = |mut client: ExecutorClient<_>, request| async move { client.withdraw(request).await };
        Ok(self.ask(Act::Withdraw, execution, WITHDRAWAL_WAIT, send).await?.never_sent)
    }

    async fn mark_undelivered(&self, job: JobId) -> Result<bool, Failure> {
        let send = |mut client: ExecutorClient<_>, request| async move { client.mark_undelivered(request).await };
        Ok(self.ask(Act::MarkUndelivered, job, WITHDRAWAL_WAIT, send).await?.was_waited_for)
    }

    async fn mark_delivered(&self, job: JobId) -> Result<(), Failure> {
        let send = |mut client: ExecutorClient<_>, request| async move { client.mark_delivered(request).await };
        self.ask(Act::MarkDelivered, job, WITHDRAWAL_WAIT, send).await.map(drop)
    }

    async fn settle(&self, request: Settle) -> Result<News, Failure> {
        let send = |mut client: ExecutorClient<_>, request| async move { client.settle(request).await };
        Ok(News::read(self.ask(Act::Settle, request, PROMPTLY, send).await?).unwrap_or_default())
    }

    async fn tunnel(
        &self,
        agent: Uuid,
        frames: BoxStream<'static, Frame>,
    ) -> Result<BoxStream<'static, Bytes>, Failure> {
        // On a connection of its own, or an agent that stops reading would hold up everyone's commands.
        let endpoint = Endpoint::clone(&self.line.endpoint).http2_keep_alive_interval(Duration::from_secs(30));
        let send = |_, ticketed| open_tunnel(endpoint.connect_lazy(), ticketed, frames);
        let to_agent = wire::frames(self.ask(Act::Tunnel, agent, 2 * PROMPTLY, send).await?);
        Ok(to_agent.filter_map(|frame| ready(if let Frame::Data(bytes) = frame { Some(bytes) } else { None })).boxed())
    }

    async fn forget_logins(&self, server_or_owner: Uuid) -> Result<(), Failure> {
        let send = |mut client: ExecutorClient<_>, request| async move { client.forget_logins(request).await };
        self.ask(Act::ForgetLogins, server_or_owner, PROMPTLY, send).await.map(drop)
    }
}
