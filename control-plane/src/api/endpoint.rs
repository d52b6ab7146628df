//! An operation at a method and path, with its types erased.

use axum::extract::{FromRequestParts, RawPathParams, Request};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, on};
use axum::{Json, Router};
use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::Value;

use super::{export, schema};
use crate::error::{Error, Result};
use crate::http::{Sender, read_json};
use crate::operation::{Arguments, Operation};
use crate::tokens::Scope;

type Handler<Who> = Box<dyn Fn(Who, Arguments) -> BoxFuture<'static, Result<Answer>> + Send + Sync>;

enum Answer {
    Json(Value),
    Download(Response),
}

pub struct Endpoint<Who> {
    pub name: &'static str,
    pub method: Method,
    pub path: &'static str,
    pub status: StatusCode,
    pub scope: Option<Scope>,
    /// The fields that `longarm admin` shows in a table of results.
    pub columns: &'static [&'static str],
    pub description: String,
    /// Every field, wherever it travels: in the path, the query or the body.
    pub input: Value,
    pub output: Value,
    handler: Handler<Who>,
}

impl<Who> Endpoint<Who> {
    pub fn new<O: Operation, F: Future<Output = Result<O::Output>> + Send + 'static>(
        name: &'static str,
        method: Method,
        path: &'static str,
        perform: impl Fn(Who, Arguments) -> F + Send + Sync + 'static,
    ) -> Self
    where
        Who: 'static,
    {
        let (mut input, output) = (schema::of_input::<O>(), schema::of_output::<O::Output>());
        let description = input.as_object_mut().and_then(|input| input.shift_remove("description"));
        Self {
            name,
            path,
            method,
            status: if output["type"] == "null" { StatusCode::NO_CONTENT } else { StatusCode::OK },
            scope: None,
            columns: &[],
            description: description.as_ref().and_then(Value::as_str).unwrap_or_default().to_owned(),
            input,
            output,
            handler: Box::new(move |who, arguments| {
                perform(who, arguments)
                    .map(|output| serde_json::to_value(output?).map(Answer::Json).map_err(Error::internal))
                    .boxed()
            }),
        }
    }

    /// The whole of the list `O`, as a file.
    pub fn download<O: Operation, F: Future<Output = Result<Response>> + Send + 'static>(
        name: &'static str,
        path: &'static str,
        send: impl Fn(Who, Arguments) -> F + Send + Sync + 'static,
    ) -> Self
    where
        Who: 'static,
    {
        let list = Self::new::<O, _>(name, Method::GET, path, |_, _| std::future::pending());
        let mut endpoint = list.without(&["cursor", "limit"]);
        endpoint.input["properties"]["format"] = schema::of_input::<Option<export::Format>>();
        endpoint.description =
            endpoint.description.replacen("List", "Download, as CSV (the default) or JSON Lines,", 1);
        let handler =
            Box::new(move |who, arguments| send(who, arguments).map(|file| file.map(Answer::Download)).boxed());
        Self { output: Value::Null, handler, ..endpoint }
    }

    pub fn is_download(&self) -> bool {
        self.output.is_null()
    }

    /// Leaves out of the description the fields that the operation refuses from this endpoint's callers.
    pub fn without(mut self, fields: &[&str]) -> Self {
        if let Some(all) = self.input["properties"].as_object_mut() {
            all.retain(|name, _| !fields.contains(&name.as_str()));
        }
        self
    }

    pub fn creates(self) -> Self {
        Self { status: StatusCode::CREATED, ..self }
    }

    pub fn scope(self, scope: Scope) -> Self {
        Self { scope: Some(scope), ..self }
    }

    pub fn columns(self, columns: &'static [&'static str]) -> Self {
        Self { columns, ..self }
    }

    pub fn call(&self, who: Who, arguments: Arguments) -> BoxFuture<'static, Result<Value>> {
        let json = |answer| match answer? {
            Answer::Json(output) => Ok(output),
            Answer::Download(_) => Err(Error::internal("a download is not a tool")),
        };
        (self.handler)(who, arguments).map(json).boxed()
    }

    pub fn path_fields(&self) -> impl Iterator<Item = &'static str> + use<Who> {
        self.path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'))
    }

    /// The fields that are not in the path, each with its schema and whether it is required.
    pub fn other_fields(&self) -> impl Iterator<Item = (&str, &Value, bool)> {
        let fields = self.input["properties"].as_object().into_iter().flatten();
        fields
            .filter(|(name, _)| !self.path_fields().any(|field| field == *name))
            .map(|(name, field)| (name.as_str(), field, schema::requires(&self.input, name)))
    }

    pub fn has_body(&self) -> bool {
        !matches!(self.method, Method::GET | Method::DELETE)
    }

    async fn arguments(&self, request: Request, sender: &impl Sender) -> Result<Arguments> {
        let (mut head, body) = request.into_parts();
        let query = head.uri.query().unwrap_or_default();
        let mut arguments = match self.has_body() {
            false => schema::from_text(&self.input, form_urlencoded::parse(query.as_bytes()))?,
            true if !query.is_empty() => {
                return Err(Error::invalid("send the fields as JSON in the body, not in the URL"));
            }
            true => match &read_json(body, sender).await?[..] {
                [] => Arguments::new(),
                json => serde_json::from_slice(json).map_err(|error| {
                    Error::invalid(format!("the body must be a JSON object: {:.200}", error.to_string()))
                })?,
            },
        };
        let path = RawPathParams::from_request_parts(&mut head, &())
            .await
            .map_err(|error| Error::invalid(error.body_text()))?;
        for (name, value) in &path {
            if arguments.insert(name.to_owned(), value.into()).is_some_and(|other| other != value) {
                return Err(Error::invalid(format!("{name}: differs from the one in the path")));
            }
        }
        Ok(arguments)
    }

    async fn answer(&self, who: impl Future<Output = Result<Who>>, request: Request) -> Result<Response>
    where
        Who: Sender,
    {
        // A stranger's body is never read.
        let who = who.await?;
        let arguments = self.arguments(request, &who).await?;
        Ok(match (self.handler)(who, arguments).await? {
            Answer::Json(Value::Null) => self.status.into_response(),
            Answer::Json(output) => (self.status, Json(output)).into_response(),
            Answer::Download(file) => file,
        })
    }
}

pub fn routes<Who: Sender + Send + Sync + 'static, F: Future<Output = Result<Who>> + Send + 'static>(
    endpoints: impl Iterator<Item = &'static Endpoint<Who>>,
    authenticate: impl Fn(&HeaderMap) -> F + Clone + Send + Sync + 'static,
) -> Router {
    endpoints.fold(Router::new(), |router, endpoint| {
        let method = MethodFilter::try_from(endpoint.method.clone()).expect("endpoints use standard methods");
        let authenticate = authenticate.clone();
        let handler = move |request: Request| endpoint.answer(authenticate(request.headers()), request);
        router.route(endpoint.path, on(method, handler))
    })
}
