//! A receiver of OpenTelemetry traces, by OTLP over gRPC.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{TraceService, TraceServiceServer};
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse};
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::ResourceSpans;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};

#[derive(Debug)]
pub struct Span {
    pub service: String,
    pub name: String,
    pub trace: u128,
    pub id: u128,
    /// 0 for a root.
    pub parent: u128,
}

pub struct Collector {
    addr: SocketAddr,
    inbox: Inbox,
    _serving: AbortOnDropHandle<Result<(), tonic::transport::Error>>,
}

impl Collector {
    pub fn start() -> Self {
        let incoming = TcpIncoming::bind((Ipv4Addr::LOCALHOST, 0).into()).expect("a free port");
        let (addr, inbox) = (incoming.local_addr().expect("the collector's address"), Inbox::default());
        let serving = Server::builder().serve_with_incoming(TraceServiceServer::new(inbox.clone()), incoming);
        Self { addr, inbox, _serving: AbortOnDropHandle::new(tokio::spawn(serving)) }
    }

    /// For `--otlp-endpoint`.
    pub fn url(&self) -> String {
        format!("http://{}", self.addr)
    }

    pub fn spans(&self) -> Vec<Span> {
        let number = |id: &[u8]| id.iter().fold(0, |number, byte| number << 8 | u128::from(*byte));
        let mut spans = Vec::new();
        for batch in self.inbox.0.lock().iter() {
            spans.extend(batch.scope_spans.iter().flat_map(|scope| &scope.spans).map(|span| Span {
                service: service_of(batch).expect("a service.name").to_owned(),
                name: span.name.clone(),
                trace: number(&span.trace_id),
                id: number(&span.span_id),
                parent: number(&span.parent_span_id),
            }));
        }
        spans
    }

    /// All that it has received, with every attribute and event, as text to search.
    pub fn dump(&self) -> String {
        format!("{:?}", self.inbox.0.lock())
    }
}

fn service_of(batch: &ResourceSpans) -> Option<&str> {
    let attribute = batch.resource.as_ref()?.attributes.iter().find(|attribute| attribute.key == "service.name")?;
    let Value::StringValue(name) = attribute.value.as_ref()?.value.as_ref()? else { return None };
    Some(name)
}

#[derive(Clone, Default)]
struct Inbox(Arc<Mutex<Vec<ResourceSpans>>>);

#[tonic::async_trait]
impl TraceService for Inbox {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        self.0.lock().extend(request.into_inner().resource_spans);
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}
