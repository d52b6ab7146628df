//! The settings of the API tier.

use std::net::SocketAddr;
use std::time::Duration;

use url::Url;

#[derive(Debug, clap::Args)]
pub struct Settings {
    /// Where to serve /mcp and the customers' API
    #[arg(long, env = "LONGARM_LISTEN", default_value = "127.0.0.1:8080", value_name = "ADDRESS", value_parser = address)]
    pub listen: SocketAddr,

    /// Where to serve health checks and the operator API; keep it off the internet
    #[arg(long, env = "LONGARM_OPS_LISTEN", default_value = "127.0.0.1:8081", value_name = "ADDRESS", value_parser = address)]
    pub ops_listen: SocketAddr,

    /// The URL at which clients reach --listen, such as https://longarm.example.com
    #[arg(long, env = "LONGARM_PUBLIC_URL", value_name = "URL", value_parser = origin)]
    pub public_url: Option<Url>,

    /// A web origin, other than the public URL, whose pages may call /mcp
    #[arg(long, env = "LONGARM_ALLOW_ORIGIN", value_name = "URL", value_delimiter = ',', value_parser = origin)]
    pub allow_origin: Vec<Url>,

    /// Drop execution records this many whole months after their own; all are kept if unset
    #[arg(long, env = "LONGARM_RETENTION_MONTHS", value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1200))]
    pub retention_months: Option<u16>,

    /// How long waiting calls get to finish after SIGTERM
    #[arg(long, env = "LONGARM_DRAIN", default_value = "10s", value_parser = humantime::parse_duration)]
    pub drain: Duration,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.trim()
        .replace("localhost:", "127.0.0.1:")
        .parse()
        .map_err(|_| "expected an address and port, such as 127.0.0.1:8080")
}

fn origin(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.filter(|url| url.as_str() == format!("{}/", url.origin().ascii_serialization()))
        .ok_or("expected http:// or https:// and a host, with no path")
}
