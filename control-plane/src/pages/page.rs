//! One request for a page. A handler gets it only once the audience and the CSRF token have been checked.

use std::sync::Arc;

use axum::extract::{FromRequestParts, RawPathParams, Request};
use axum::http::Method;
use axum::http::header::USER_AGENT;
use axum::response::{IntoResponse, Redirect, Response};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::cookies::Cookies;
use super::routes::{Audience, Route};
use super::sign_in::AfterSignIn;
use crate::accounts::{Account, GetAccount};
use crate::actor::{Acting, Actor, InAccount, Right};
use crate::api::schema;
use crate::app::App;
use crate::error::{Code, Error, Result};
use crate::fields::AccountId;
use crate::http::{Sender, Visit, read_body};
use crate::operation::{Arguments, Operation, parse, perform};
use crate::people::sign_ins::SignIn;
use crate::people::staff;

/// Room for the longest command, in its longest spelling.
const MOST_FORM_BYTES: usize = 128 << 10;

pub struct Page {
    pub by: Acting,
    pub cookies: Cookies,
    pub sign_in: Option<SignIn>,
    pub path: String,
    pub query: String,
    pub browser: String,
    /// Why the form that was sent is being shown again.
    pub error: Option<Error>,
    /// The account that staff are looking at.
    pub inspected: Option<Account>,
    account: Option<InAccount>,
    path_fields: Vec<(String, String)>,
    /// From the query, or from the form that was sent.
    fields: Vec<(String, String)>,
}

struct Form;

impl Sender for Form {
    fn make_room(&self, bytes: usize) -> Result<()> {
        (bytes <= MOST_FORM_BYTES).then_some(()).ok_or_else(|| Code::TooLarge.with("a form may have 128 KiB at most"))
    }
}

impl Page {
    pub fn new(app: Arc<App>, request: &Request) -> Self {
        let browser = request.headers().get(USER_AGENT).and_then(|name| name.to_str().ok()).unwrap_or_default();
        Self {
            cookies: Cookies::of(request.headers(), app.public_url.scheme() == "https"),
            by: Acting { app, visit: Visit::current(), actor: Actor::Person { email: "a visitor".to_owned() } },
            sign_in: None,
            path: request.uri().path().to_owned(),
            query: request.uri().query().unwrap_or_default().to_owned(),
            browser: browser.to_owned(),
            error: None,
            inspected: None,
            account: None,
            path_fields: Vec::new(),
            fields: Vec::new(),
        }
    }

    /// Returns where to send a visitor who must first sign in.
    pub async fn admit(&mut self, route: &Route, request: Request) -> Result<Option<Response>> {
        let (mut head, body) = request.into_parts();
        let path = RawPathParams::from_request_parts(&mut head, &()).await.map_err(|_| Error::not_found("page"))?;
        self.path_fields = path.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        if !self.cookies.is_new {
            let _turn = self.by.app.strangers.turn(self.by.visit.address).await?;
            self.sign_in = SignIn::find(&self.by.app, &self.cookies.secret).await?;
        }
        if let Some(sign_in) = &self.sign_in {
            self.by.actor = sign_in.actor();
        }
        if let Some(elsewhere) = self.detour(route.audience)? {
            return Ok(Some(redirect(&elsewhere)));
        }

        let decode = |bytes: &[u8]| form_urlencoded::parse(bytes).into_owned().collect();
        if route.method == Method::GET {
            self.fields = decode(self.query.as_bytes());
        } else {
            self.fields = decode(&read_body(body, &Form).await?);
            let is_foreign =
                head.headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none");
            if self.cookies.is_new || is_foreign || self.field("csrf") != self.csrf_token() {
                self.fields.clear();
                return Err(Code::Forbidden
                    .with("that form has expired, or came from another site. Reload the page and try again."));
            }
        }

        let own_account = self.sign_in.as_ref().and_then(|sign_in| sign_in.account_id);
        match route.audience {
            Audience::Member => self.account = own_account.map(|account| InAccount { by: self.by.clone(), account }),
            Audience::Staff if route.path.contains("{account_id}") => {
                let account: AccountId = self.id("account_id")?;
                staff::note_viewing(&self.by, account).await?;
                let cx = InAccount { by: self.by.clone(), account };
                (self.inspected, self.account) = (Some(GetAccount {}.perform(&cx).await?), Some(cx));
            }
            _ => {}
        }
        Ok(None)
    }

    fn detour(&self, audience: Audience) -> Result<Option<String>> {
        let next = AfterSignIn::back_to(&self.path).query();
        Ok(match (audience, &self.sign_in, &self.by.actor) {
            (Audience::Anyone, ..) | (Audience::Arriving, Some(_), _) => None,
            (_, None, _) => Some(format!("/sign-in{next}")),
            (_, Some(sign_in), _) if sign_in.awaits_code => Some(format!("/sign-in/code{next}")),
            (Audience::SignedIn, Some(SignIn { confined: true, .. }), _) => {
                return Err(Code::Forbidden.with("this sign-in came from a link, and is for this account only"));
            }
            (Audience::SignedIn, ..)
            | (Audience::Member, _, Actor::Member { .. })
            | (Audience::Staff, _, Actor::Staff { .. }) => None,
            (Audience::Staff, Some(SignIn { staff: true, .. }), _)
            | (Audience::Member, Some(SignIn { staff: false, .. }), _) => Some("/security".to_owned()),
            _ => return Err(Error::not_found("page")),
        })
    }

    pub fn app(&self) -> &App {
        &self.by.app
    }

    pub fn account(&self) -> Result<&InAccount> {
        self.account.as_ref().ok_or_else(|| Error::not_found("page"))
    }

    pub fn signed_in(&self) -> Result<&SignIn> {
        self.sign_in.as_ref().ok_or_else(|| Error::not_found("page"))
    }

    pub fn may(&self, right: Right) -> bool {
        self.by.actor.has(right)
    }

    pub fn csrf_token(&self) -> String {
        self.cookies.csrf_token(self.sign_in.as_ref().and_then(|sign_in| sign_in.account_id))
    }

    /// A path among the account's pages, which staff reach under another root.
    pub fn url(&self, rest: &str) -> String {
        match &self.inspected {
            Some(account) => format!("/support/accounts/{}{rest}", account.id),
            None => format!("/account{rest}"),
        }
    }

    pub fn values<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let all =
            if self.path_fields.iter().any(|(field, _)| field == name) { &self.path_fields } else { &self.fields };
        all.iter().filter(move |(field, _)| field == name).map(|(_, value)| value.as_str())
    }

    /// Empty if it is absent.
    pub fn field<'a>(&'a self, name: &'a str) -> &'a str {
        self.values(name).next().unwrap_or_default()
    }

    pub fn parsed<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        parse(self.field(name).into())
            .map_err(|error| Error::invalid(format!("{}: {}", name.replace('_', " "), error.message)))
    }

    /// An id in the path.
    pub fn id<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        self.parsed(name).map_err(|_| Error::not_found("page"))
    }

    /// The same query with one field replaced, and without its place in the list.
    pub fn query_with(&self, name: &str, value: &str) -> String {
        let kept = self
            .fields
            .iter()
            .filter(|(field, value)| ![name, "cursor", "done", "csrf"].contains(&field.as_str()) && !value.is_empty());
        format!(
            "?{}",
            form_urlencoded::Serializer::new(String::new()).extend_pairs(kept).append_pair(name, value).finish()
        )
    }

    /// Those of this request's fields that `O` takes, and `extra`. A field left blank is left out, unless it is a list.
    pub fn arguments<O: Operation>(&self, extra: Value) -> Result<Arguments> {
        let schema = schema::of_input::<O>();
        let names =
            schema["properties"].as_object().into_iter().flatten().filter(|(name, _)| extra.get(name).is_none());
        let pairs = names.flat_map(|(name, field)| {
            let is_list = schema::type_of(field) == "array";
            self.values(name)
                .filter(move |value| is_list || !value.is_empty())
                .map(|value| (name.as_str().into(), value.into()))
        });
        let mut arguments = schema::from_text(&schema, pairs)?;
        arguments.extend(
            extra
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(_, value)| !value.is_null())
                .map(|(name, value)| (name.clone(), value.clone())),
        );
        Ok(arguments)
    }

    pub async fn perform<O: Operation<Context = InAccount>>(&self) -> Result<O::Output> {
        self.perform_with::<O>(Value::Null).await
    }

    pub async fn perform_with<O: Operation<Context = InAccount>>(&self, extra: Value) -> Result<O::Output> {
        perform::<O>(self.account()?, self.arguments::<O>(extra)?).await
    }

    /// Performs `O` with none of this request's fields.
    pub async fn read<O: Operation<Context = InAccount>>(&self, arguments: Value) -> Result<O::Output> {
        perform::<O>(self.account()?, rmcp::model::object(arguments)).await
    }
}

pub fn redirect(path: &str) -> Response {
    Redirect::to(path).into_response()
}
