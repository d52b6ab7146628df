//! An executor's side of the protocol.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use futures::StreamExt;
use futures::stream::BoxStream;
use prost::Message;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, Server, ServerTlsConfig};
use tonic::{Request, Response, Status, Streaming};
use tracing::{Instrument, Span, info_span};

use super::proto::executor_server::{self, ExecutorServer};
use super::proto::{self, Ticketed};
use super::ticket::{Act, Inspector, Refusal};
use super::wire::{self, Wire};
use crate::protocol::{Executor, Failure, FailureKind, Frame, KeyId};
use crate::secret::Ring;
use crate::{LocalExecutor, telemetry};

/// By then its ticket would have expired.
const REQUEST_WAIT: Duration = Duration::from_secs(20);
const TLS_HANDSHAKE_WAIT: Duration = Duration::from_secs(5);

struct Service {
    executor: Arc<LocalExecutor>,
    tickets: Inspector,
}

pub fn tls_server(certificate: &[u8], key: &[u8]) -> anyhow::Result<Server> {
    let tls = ServerTlsConfig::new().identity(Identity::from_pem(certificate, key)).timeout(TLS_HANDSHAKE_WAIT);
    Ok(Server::builder().tls_config(tls)?)
}

pub async fn serve(
    server: Server,
    listener: TcpListener,
    executor: Arc<LocalExecutor>,
    ticket_keys: Ring,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let service = Service { tickets: Inspector::new(ticket_keys, executor.boot_id()), executor };
    let incoming = TcpIncoming::from(listener).with_nodelay(Some(true));
    // A replica has one connection, and the ledger's caps bound what runs on it. Revoking a busy token resets many
    // streams at once, which must not cost every other call its connection.
    let server = server
        .max_concurrent_streams(Some(1 << 16))
        .http2_max_pending_accept_reset_streams(Some(1 << 16))
        .http2_keepalive_interval(Some(Duration::from_secs(30)));
    Ok(server.serve_with_incoming_shutdown(ExecutorServer::new(service), incoming, stop.cancelled()).await?)
}

impl Service {
    /// The only way to a request's content.
    fn admit<T: Wire>(&self, act: Act, ticketed: &Ticketed) -> Result<T, Failure> {
        let now = jsonwebtoken::get_current_timestamp();
        if let Err(refusal) = self.tickets.spend(&ticketed.ticket, now, act, &ticketed.request) {
            metrics::counter!("longarm_executor_tickets_refused_total").increment(1);
            tracing::warn!(%refusal, "refused a ticket");
            // A spent ticket's command may have run under its first use.
            let kind = if refusal == Refusal::Spent { FailureKind::OutcomeUnknown } else { FailureKind::Unavailable };
            return Err(Failure::new(kind, format!("an executor refused the request: {refusal}.")));
        }
        // Decoding drops the fields of a later release, and obeying the rest could do harm.
        let whole =
            T::Form::decode(&ticketed.request[..]).ok().filter(|form| form.encoded_len() == ticketed.request.len());
        let request = whole.and_then(T::read);
        request.ok_or_else(|| Failure::new(FailureKind::Unavailable, "an executor could not read the request."))
    }
}

fn span(ticketed: &Ticketed) -> Span {
    telemetry::continuing(info_span!("executor.serve"), Some(&ticketed.traceparent))
}

async fn first_of<T>(stream: &mut Streaming<T>) -> Result<T, Status> {
    let first = tokio::time::timeout(REQUEST_WAIT, stream.message()).await;
    first.map_err(|_| Status::deadline_exceeded("no request"))??.ok_or_else(|| Status::invalid_argument("no request"))
}

type Answer<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl executor_server::Executor for Service {
    type RunStream = BoxStream<'static, Result<proto::RunEvent, Status>>;
    type LookStream = Self::RunStream;
    type TunnelStream = BoxStream<'static, Result<proto::TunnelFrame, Status>>;

    async fn describe(&self, request: Request<Ticketed>) -> Answer<proto::Description> {
        let probe_key = match self.admit::<Option<KeyId>>(Act::Describe, request.get_ref())? {
            Some(key) => self.executor.management_key(key).await.unwrap_or_default(),
            None => String::new(),
        };
        let (boot_id, draining) = (self.executor.boot_id().into(), self.executor.is_draining());
        let now_unix_ms = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        Ok(proto::Description { boot_id, draining, probe_key, now_unix_ms, revision: wire::REVISION }.into())
    }

    async fn management_key(&self, request: Request<Ticketed>) -> Answer<proto::PublicKey> {
        let line = self.executor.management_key(self.admit(Act::ManagementKey, request.get_ref())?).await?;
        Ok(proto::PublicKey { line }.into())
    }

    async fn learn_host_key(&self, request: Request<Ticketed>) -> Answer<proto::PublicKey> {
        let learning = self.executor.learn_host_key(self.admit(Act::LearnHostKey, request.get_ref())?);
        Ok(proto::PublicKey { line: learning.instrument(span(request.get_ref())).await?.to_string() }.into())
    }

    async fn run(&self, request: Request<Streaming<Ticketed>>) -> Answer<Self::RunStream> {
        let mut orders = request.into_inner();
        let ticketed = first_of(&mut orders).await?;
        let (order, span) = (self.admit(Act::Run, &ticketed)?, span(&ticketed));
        drop(ticketed);
        let events = wire::write_reply(self.executor.run(order).instrument(span).await?);
        Ok(Response::new(futures::stream::iter(events).map(Ok).boxed()))
    }

    async fn look(&self, request: Request<Ticketed>) -> Answer<Self::LookStream> {
        let reply = self.executor.look(self.admit(Act::Look, request.get_ref())?).await?;
        Ok(Response::new(futures::stream::iter(reply.into_iter().flat_map(wire::write_reply)).map(Ok).boxed()))
    }

    async fn withdraw(&self, request: Request<Ticketed>) -> Answer<proto::Withdrawal> {
        let never_sent = self.executor.withdraw(self.admit(Act::Withdraw, request.get_ref())?).await?;
        Ok(proto::Withdrawal { never_sent }.into())
    }

    async fn mark_undelivered(&self, request: Request<Ticketed>) -> Answer<proto::Marked> {
        let was_waited_for =
            self.executor.mark_undelivered(self.admit(Act::MarkUndelivered, request.get_ref())?).await?;
        Ok(proto::Marked { was_waited_for }.into())
    }

    async fn mark_delivered(&self, request: Request<Ticketed>) -> Answer<proto::Nothing> {
        self.executor.mark_delivered(self.admit(Act::MarkDelivered, request.get_ref())?).await?;
        Ok(proto::Nothing {}.into())
    }

    async fn settle(&self, request: Request<Ticketed>) -> Answer<proto::News> {
        Ok(self.executor.settle(self.admit(Act::Settle, request.get_ref())?).await?.write().into())
    }

    async fn tunnel(&self, request: Request<Streaming<proto::TunnelFrame>>) -> Answer<Self::TunnelStream> {
        let mut frames = request.into_inner();
        let Some(proto::tunnel_frame::Frame::Open(ticketed)) = first_of(&mut frames).await?.frame else {
            return Err(Status::invalid_argument("no ticket"));
        };
        let to_agent = self.executor.tunnel(self.admit(Act::Tunnel, &ticketed)?, wire::frames(frames).boxed()).await?;
        Ok(Response::new(to_agent.map(|bytes| Ok(Frame::Data(bytes).write())).boxed()))
    }

    async fn forget_logins(&self, request: Request<Ticketed>) -> Answer<proto::Nothing> {
        self.executor.forget_logins(self.admit(Act::ForgetLogins, request.get_ref())?).await?;
        Ok(proto::Nothing {}.into())
    }
}
