//! Client ID Metadata Documents. A stranger names the URL, so it is fetched only if it is allowed, and through the
//! same address guard as SSH.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use ipnet::IpNet;
use longarm_executor::Egress;
use longarm_executor::process::network;
use parking_lot::Mutex;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{ACCEPT, CACHE_CONTROL};
use tokio::sync::Semaphore;
use url::Url;

use super::allowed_documents::{AllowedDocuments, parse_flag};
use super::clients::{Client, Metadata};
use super::{MOST_BODY_BYTES, RedirectUri};
use crate::error::{Code, Result};

const FETCH_WAIT: Duration = Duration::from_secs(5);
const FETCHES_AT_ONCE: usize = 8;
/// More than a registration may have: a document lists every port and site that its client ever returns to.
const MOST_REDIRECTS: usize = 100;
const FAILURE_KEPT_FOR: Duration = Duration::from_secs(10);

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "OAuth")]
#[group(id = "oauth")]
pub struct Settings {
    /// The URL of a client's metadata document, to allow beside the known clients'
    #[arg(long, env = "LONGARM_OAUTH_CLIENT_URL", value_name = "URL", value_delimiter = ',', value_parser = parse_flag)]
    oauth_client_url: Vec<Url>,

    /// A host whose metadata documents are all allowed. Hosts replace the known clients
    #[arg(long, env = "LONGARM_OAUTH_CLIENT_HOST", value_name = "HOST", value_delimiter = ',')]
    oauth_client_host: Vec<String>,

    /// A copy of a client's metadata document, to use without fetching it
    #[arg(long, env = "LONGARM_OAUTH_CLIENT_FILE", value_name = "FILE", value_delimiter = ',')]
    oauth_client_file: Vec<PathBuf>,

    /// A private network that documents' hosts may be in
    #[arg(long, env = "LONGARM_OAUTH_ALLOW_NETWORK", value_name = "CIDR", value_delimiter = ',', value_parser = network)]
    oauth_allow_network: Vec<IpNet>,

    /// A CA of those hosts' certificates, beside the system's
    #[arg(long, env = "LONGARM_OAUTH_CA_FILE", value_name = "FILE")]
    oauth_ca_file: Option<PathBuf>,
}

pub struct Documents {
    pub(super) allowed: AllowedDocuments,
    pinned: Vec<Client>,
    guard: Arc<Guard>,
    authorities: Vec<reqwest::Certificate>,
    /// Made at first use, so that a machine with no CA certificates can still start.
    http: OnceLock<reqwest::Client>,
    new_fetches: Semaphore,
    known_fetches: Semaphore,
    failures: Mutex<HashMap<Url, Instant>>,
}

struct Guard(Arc<Egress>);

impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        let egress = self.0.clone();
        Box::pin(async move {
            Ok(Box::new(egress.resolve(name.as_str(), 0).await?.into_iter().map(|address| address.get())) as Addrs)
        })
    }
}

impl Settings {
    pub fn check(&self) -> anyhow::Result<Documents> {
        let pinned = self.oauth_client_file.iter().map(|file| {
            let client = std::fs::read(file).map_err(Into::into).and_then(|json| read(&json));
            client.with_context(|| format!("--oauth-client-file: cannot use {}", file.display()))
        });
        let mut authorities = self
            .oauth_ca_file
            .iter()
            .map(|file| anyhow::Ok(reqwest::Certificate::from_pem_bundle(&std::fs::read(file)?)?));
        Ok(Documents {
            allowed: AllowedDocuments::new(&self.oauth_client_host, &self.oauth_client_url),
            pinned: pinned.collect::<Result<_, _>>()?,
            guard: Arc::new(Guard(Arc::new(Egress::new(self.oauth_allow_network.clone())))),
            authorities: authorities.next().transpose().context("--oauth-ca-file")?.unwrap_or_default(),
            http: OnceLock::new(),
            new_fetches: Semaphore::new(FETCHES_AT_ONCE),
            known_fetches: Semaphore::new(FETCHES_AT_ONCE),
            failures: Mutex::default(),
        })
    }
}

impl Documents {
    pub(super) fn pinned(&self, id: &str) -> Option<Client> {
        self.pinned.iter().find(|client| client.id == id).cloned()
    }

    /// The client, and how long it may be cached.
    pub(super) async fn fetch(&self, url: Url, is_known: bool) -> Result<(Client, Duration)> {
        let failed = || {
            Code::Unavailable
                .with("the client's description could not be fetched from its maker. Try again in a moment.")
        };
        self.failures.lock().retain(|_, at| at.elapsed() < FAILURE_KEPT_FOR);
        if self.failures.lock().contains_key(&url) {
            return Err(failed());
        }
        let lane = if is_known { &self.known_fetches } else { &self.new_fetches };
        let _turn = lane.try_acquire().map_err(|_| failed())?;
        self.download(&url).await.map_err(|cause| {
            tracing::warn!(host = url.host_str(), cause = %cause.root_cause(), "cannot use a client's metadata document");
            self.failures.lock().insert(url, Instant::now());
            failed()
        })
    }

    async fn download(&self, url: &Url) -> anyhow::Result<(Client, Duration)> {
        let mut response = self.http()?.get(url.clone()).header(ACCEPT, "application/json").send().await?;
        ensure!(response.status() == 200, "its status is {}", response.status());
        let rules = response
            .headers()
            .get(CACHE_CONTROL)
            .and_then(|rules| rules.to_str().ok())
            .unwrap_or_default()
            .to_lowercase();
        let max_age = rules.split(',').find_map(|rule| rule.trim().strip_prefix("max-age=")?.parse::<u64>().ok());
        let seconds = if rules.contains("no-store") || rules.contains("no-cache") {
            0
        } else {
            max_age.unwrap_or(600).min(86_400)
        };
        let mut json = Vec::new();
        while let Some(piece) = response.chunk().await? {
            json.extend_from_slice(&piece);
            ensure!(json.len() <= MOST_BODY_BYTES, "it is over 16 KiB");
        }
        let client = read(&json)?;
        ensure!(client.id == url.as_str(), "its client_id is not its own URL");
        Ok((client, Duration::from_secs(seconds)))
    }

    fn http(&self) -> reqwest::Result<&reqwest::Client> {
        if let Some(http) = self.http.get() {
            return Ok(http);
        }
        let http = reqwest::Client::builder()
            .no_proxy()
            .dns_resolver(self.guard.clone())
            .redirect(reqwest::redirect::Policy::none())
            .tls_certs_merge(self.authorities.clone())
            .user_agent(concat!("Longarm/", env!("CARGO_PKG_VERSION")))
            .timeout(FETCH_WAIT)
            .build()?;
        Ok(self.http.get_or_init(|| http))
    }
}

fn read(json: &[u8]) -> anyhow::Result<Client> {
    let mut metadata: Metadata = serde_json::from_slice(json).ok().context("it is not a client's metadata in JSON")?;
    let id = metadata
        .client_id
        .take()
        .filter(|id| super::clients::is_document(id))
        .context("its client_id is not an https URL")?;
    // A document serves every server, so it may list redirects that are of no use here.
    metadata.redirect_uris.retain(|uri| RedirectUri::parse(uri).is_some());
    metadata.into_client(id, MOST_REDIRECTS).map_err(|refusal| anyhow::anyhow!(refusal.description))
}
