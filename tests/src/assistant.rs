//! An OAuth client, written from the RFCs. It reads where a browser is sent back to, and never goes there.

use std::collections::BTreeMap;

use reqwest::{Method, Url};
use serde_json::{Value, json};

use crate::http::{Http, Reply, text_at};
use crate::mcp::Mcp;
use crate::person::Browser;

/// The example of RFC 7636, appendix B.
const VERIFIER: &str = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk";
const CHALLENGE: &str = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM";
const STATE: &str = "a state/with+signs&=é";

type Fields<'a> = [(&'a str, &'a str)];

/// In its methods, `changes` replace fields of a correct request, and an empty value leaves one out.
#[derive(Clone)]
pub struct Assistant {
    pub id: String,
    pub redirect: String,
    issuer: String,
    endpoints: Http,
}

/// What the token endpoint gave.
pub struct Connection {
    pub access: String,
    pub refresh: String,
    pub scope: String,
    pub mcp: Mcp,
}

impl Assistant {
    /// The ticks on a consent page that allow everything.
    pub const EVERYTHING: &Fields<'static> = &[("scopes", "servers:read"), ("scopes", "servers:exec")];

    /// Registers as `Helpmate`, with a redirect to loopback.
    pub async fn register(public: &Http) -> Self {
        let redirect = "http://127.0.0.1:7777/callback";
        Self::register_as(public, json!({"client_name": "Helpmate", "redirect_uris": [redirect]}), redirect).await
    }

    pub async fn register_as(public: &Http, metadata: Value, redirect: &str) -> Self {
        let registered = public.post("/oauth/register", metadata.clone()).await.expect(201);
        assert_eq!(registered["redirect_uris"], metadata["redirect_uris"]);
        assert_eq!(registered["token_endpoint_auth_method"], "none");
        Self::known_as(public, &text_at(&registered, "client_id"), redirect)
    }

    pub fn known_as(public: &Http, id: &str, redirect: &str) -> Self {
        Self { id: id.to_owned(), redirect: redirect.to_owned(), issuer: public.url(""), endpoints: public.clone() }
    }

    /// The same client, whose own calls reach this replica alone.
    pub fn through(&self, replica: &Http) -> Self {
        Self { endpoints: replica.clone(), ..self.clone() }
    }

    /// Sends the browser to the authorization endpoint.
    pub async fn ask(&self, browser: &Browser, changes: &Fields<'_>) -> Reply {
        let fields = [
            ("response_type", "code"),
            ("redirect_uri", &self.redirect),
            ("state", STATE),
            ("scope", "servers:read servers:exec"),
            ("code_challenge", CHALLENGE),
            ("code_challenge_method", "S256"),
        ];
        browser.get(&format!("/oauth/authorize?{}", self.encode(&fields, changes))).await
    }

    /// The path of the consent page for a new request.
    pub async fn consent_page(&self, browser: &Browser) -> String {
        let path = self.ask(browser, &[]).await.location().to_owned();
        assert!(path.starts_with("/account/consent/"), "{path}");
        path
    }

    /// One field of an answer, which must go to this client's redirect with its `state` and the issuer.
    #[track_caller]
    pub fn answer(&self, url: &str, field: &str) -> String {
        let mut url = Url::parse(url).expect("a URL");
        let mut fields: BTreeMap<_, _> = url.query_pairs().into_owned().collect();
        url.set_query(None);
        assert_eq!(url, Url::parse(&self.redirect).expect("a URL"));
        assert_eq!((fields.remove("state"), fields.remove("iss")), (Some(STATE.into()), Some(self.issuer.clone())));
        assert_ne!(fields.contains_key("code"), fields.contains_key("error"), "{fields:?}");
        fields.remove(field).unwrap_or_else(|| panic!("no {field} in {fields:?}"))
    }

    /// Has the person allow a new request with these ticks.
    pub async fn code(&self, person: &Browser, ticks: &Fields<'_>) -> String {
        self.answer(person.post(&self.consent_page(person).await, ticks).await.location(), "code")
    }

    pub async fn redeem(&self, code: &str, changes: &Fields<'_>) -> Reply {
        let fields = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &self.redirect),
            ("code_verifier", VERIFIER),
        ];
        self.post("/oauth/token", &fields, changes).await
    }

    pub async fn refresh(&self, token: &str, changes: &Fields<'_>) -> Reply {
        self.post("/oauth/token", &[("grant_type", "refresh_token"), ("refresh_token", token)], changes).await
    }

    pub async fn revoke(&self, token: &str) -> Reply {
        self.post("/oauth/revoke", &[("token", token)], &[("resource", "")]).await
    }

    pub async fn connect(&self, person: &Browser, ticks: &Fields<'_>) -> Connection {
        self.connection(&self.redeem(&self.code(person, ticks).await, &[]).await)
    }

    /// Reads a reply of the token endpoint that must be a success.
    #[track_caller]
    pub fn connection(&self, reply: &Reply) -> Connection {
        let tokens = reply.expect(200);
        assert_eq!(reply.header("cache-control"), Some("no-store"));
        assert_eq!((&tokens["token_type"], &tokens["expires_in"]), (&json!("Bearer"), &json!(3600)));
        let [access, refresh, scope] = ["access_token", "refresh_token", "scope"].map(|field| text_at(&tokens, field));
        Connection { mcp: Mcp::new(self.endpoints.with_token(&access)), access, refresh, scope }
    }

    async fn post(&self, path: &str, fields: &Fields<'_>, changes: &Fields<'_>) -> Reply {
        let request = self.endpoints.request(Method::POST, path).body(self.encode(fields, changes));
        Reply::to(request.header("content-type", "application/x-www-form-urlencoded")).await
    }

    fn encode(&self, fields: &Fields<'_>, changes: &Fields<'_>) -> String {
        let resource = format!("{}/mcp", self.issuer);
        let common = [("client_id", self.id.as_str()), ("resource", &resource)];
        let mut fields: BTreeMap<_, _> = common.iter().chain(fields).chain(changes).copied().collect();
        fields.retain(|_, value| !value.is_empty());
        Url::parse_with_params("form:", fields).expect("a URL").query().unwrap_or_default().to_owned()
    }
}

impl Reply {
    /// The `error` of a response that must be an OAuth refusal.
    #[track_caller]
    pub fn oauth_error(&self) -> String {
        text_at(&self.expect(400), "error")
    }
}
