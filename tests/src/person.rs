//! Somebody at a browser: a client for pages that keeps its cookie and sends forms with their CSRF token.

use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use reqwest::redirect::Policy;
use reqwest::{Client, Method, RequestBuilder, Url};
use serde_json::json;
use totp_rs::{Builder, Secret, Totp};

use crate::account::Account;
use crate::http::{Http, Reply, text_at};

/// Everybody's password.
pub const PASSWORD: &str = "quince-ladder-orbit-73";

/// Follows no redirect, so that a test sees where it is sent.
pub struct Browser {
    client: Client,
    base: String,
    cookie: Mutex<Option<String>>,
}

impl Browser {
    pub fn new(public: &Http) -> Self {
        let client = Client::builder().no_proxy().tls_certs_only([]).redirect(Policy::none());
        Self { client: client.build().expect("an HTTP client"), base: public.url(""), cookie: Mutex::default() }
    }

    /// The `Cookie` header that it sends, such as `longarm=...`.
    pub fn cookie(&self) -> String {
        self.cookie.lock().clone().expect("a cookie")
    }

    /// Another browser with a copy of this one's cookie.
    pub fn copy(&self) -> Self {
        Self { client: self.client.clone(), base: self.base.clone(), cookie: self.cookie.lock().clone().into() }
    }

    /// For a request that the methods below cannot make. Pass it to [`Self::send`].
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.client.request(method, format!("{}{path}", self.base));
        match &*self.cookie.lock() {
            Some(cookie) => request.header("cookie", cookie),
            None => request,
        }
    }

    pub async fn send(&self, request: RequestBuilder) -> Reply {
        let reply = Reply::to(request).await;
        let lines = reply.headers.get_all("set-cookie").iter();
        let mut pairs = lines.filter_map(|line| line.to_str().ok()?.split(';').next());
        if let Some(pair) = pairs.find(|pair| pair.trim_start_matches("__Host-").starts_with("longarm=")) {
            *self.cookie.lock() = Some(pair.to_owned());
        }
        reply
    }

    pub async fn get(&self, path: &str) -> Reply {
        self.send(self.request(Method::GET, path)).await
    }

    /// The token that its forms carry now.
    pub async fn csrf(&self) -> String {
        self.get("/sign-in").await.after("name=\"csrf\" value=\"", '"')
    }

    /// A form with exactly these fields.
    pub fn form(&self, path: &str, fields: &[(&str, &str)]) -> RequestBuilder {
        let encoded = Url::parse_with_params("form:", fields).expect("a URL");
        let request = self.request(Method::POST, path).header("content-type", "application/x-www-form-urlencoded");
        request.body(encoded.query().unwrap_or_default().to_owned())
    }

    /// Sends a form with a valid CSRF token.
    pub async fn post(&self, path: &str, fields: &[(&str, &str)]) -> Reply {
        let csrf = self.csrf().await;
        self.send(self.form(path, &[fields, &[("csrf", &csrf)]].concat())).await
    }

    pub async fn sign_in(&self, email: &str, password: &str) -> Reply {
        self.post("/sign-in", &[("email", email), ("password", password)]).await
    }
}

impl Reply {
    /// Where a response that must be a redirect leads.
    #[track_caller]
    pub fn location(&self) -> &str {
        assert_eq!(self.status, 303, "{}", self.text);
        self.header("location").expect("a location")
    }

    /// The text of a page that must have been served.
    #[track_caller]
    pub fn page(&self) -> &str {
        assert_eq!(self.status, 200, "{:?} {}", self.header("location"), self.text);
        &self.text
    }

    /// What stands between the first `start` and the next `end`.
    #[track_caller]
    pub fn after(&self, start: &str, end: char) -> String {
        let (_, rest) = self.text.split_once(start).unwrap_or_else(|| panic!("no {start} in {self:?}"));
        rest.split(end).next().unwrap_or_default().to_owned()
    }

    /// The text of a page's box to copy from.
    #[track_caller]
    pub fn snippet(&self, label: &str) -> String {
        let from_label = self.text.split_once(&format!("aria-label=\"{label}\""));
        let code = from_label.and_then(|(_, rest)| rest.split_once("<code>")?.1.split_once('<'));
        code.unwrap_or_else(|| panic!("no snippet {label} in {self:?}")).0.to_owned()
    }

    /// The path of the single-use link that the operator API has just made.
    #[track_caller]
    pub fn link(&self) -> String {
        Url::parse(&text_at(&self.expect(201), "link")).expect("a URL").path().to_owned()
    }
}

pub struct Authenticator {
    totp: Totp,
    pub recovery_codes: Vec<String>,
    /// The code that turned it on, which is spent.
    pub first_code: String,
}

impl Authenticator {
    /// `key` is as the set-up page shows it.
    pub fn with_key(key: &str) -> Self {
        let totp = Builder::new().with_secret(Secret::try_from_base32(key).expect("base32")).build_noncompliant();
        Self { first_code: totp.generate_current().to_string(), totp, recovery_codes: Vec::new() }
    }

    pub fn key(&self) -> String {
        self.totp.secret().to_base32()
    }

    /// The next half minute's code, which is accepted already and is later than `first_code`.
    pub fn next_code(&self) -> String {
        self.totp.generate(SystemTime::now().duration_since(UNIX_EPOCH).expect("a clock").as_secs() + 30).to_string()
    }
}

/// A user with [`PASSWORD`], signed in. It can be used as its [`Browser`].
pub struct Person {
    pub email: String,
    pub browser: Browser,
}

impl std::ops::Deref for Person {
    type Target = Browser;

    fn deref(&self) -> &Browser {
        &self.browser
    }
}

impl Person {
    pub async fn owner(public: &Http, account: &Account, email: &str) -> Self {
        Self::invited(public, account, email, "owner").await
    }

    pub async fn member(public: &Http, account: &Account, email: &str) -> Self {
        Self::invited(public, account, email, "member").await
    }

    pub async fn staff(public: &Http, operator: &Http, email: &str) -> Self {
        let staff = Self::staff_without_second_factor(public, operator, email).await;
        staff.add_second_factor().await;
        staff
    }

    pub async fn staff_without_second_factor(public: &Http, operator: &Http, email: &str) -> Self {
        Self::accepting(public, &operator.post("/api/v1/staff", json!({"email": email})).await.link(), email).await
    }

    async fn invited(public: &Http, account: &Account, email: &str, role: &str) -> Self {
        let invited = account.operator.post(&account.path("/invitations"), json!({"email": email, "role": role})).await;
        Self::accepting(public, &invited.link(), email).await
    }

    /// Opens an invitation's path as a new user.
    pub async fn accepting(public: &Http, link: &str, email: &str) -> Self {
        let browser = Browser::new(public);
        assert_eq!(browser.post(link, &[("password", PASSWORD)]).await.location(), "/");
        Self { email: email.to_owned(), browser }
    }

    pub async fn add_second_factor(&self) -> Authenticator {
        self.post("/security/second-factor", &[]).await.location();
        let mut authenticator = Authenticator::with_key(&self.get("/security").await.snippet("Key"));
        let confirmed = self.post("/security/second-factor/confirm", &[("code", &authenticator.first_code)]).await;
        authenticator.recovery_codes = confirmed.snippet("Recovery codes").lines().map(str::to_owned).collect();
        authenticator
    }

    pub async fn member_id(&self, account: &Account) -> String {
        let members = account.operator.get(&account.path("/members?limit=500")).await.expect(200);
        let mut members = members["items"].as_array().expect("members").iter();
        text_at(members.find(|member| member["email"] == *self.email).expect("a member"), "id")
    }

    /// Makes a token in the dashboard, and returns its secret.
    pub async fn token(&self, scopes: &[&str]) -> String {
        let fields: Vec<_> = scopes.iter().map(|scope| ("scopes", *scope)).chain([("name", "assistant")]).collect();
        let made = self.post("/account/api-tokens/new", &fields).await;
        format!("lga_{}", made.after("<code>lga_", '<'))
    }
}
