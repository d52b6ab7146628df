//! Which clients' metadata documents Longarm fetches.

use url::{Position, Url};

use crate::error::{Error, Result};

/// These makers publish several documents each, some of them one for every server or connector.
const KNOWN_HOSTS: [&str; 7] =
    ["claude.ai", "chatgpt.com", "cursor.com", "vscode.dev", "insiders.vscode.dev", "zed.dev", "opencode.ai"];

/// Named one by one, because anyone can publish on a host such as github.com, and would borrow its good name.
const KNOWN_URLS: [&str; 11] = [
    "https://antigravity.google/oauth/client-metadata.json",
    "https://api.factory.ai/mcp/oauth-client",
    "https://app.notion.com/oauth/mcp-client-metadata.json",
    "https://github.com/copilot/cli/client-metadata.json",
    "https://goose-docs.ai/oauth/client-metadata.json",
    "https://grok.com/oauth/mcp-client.json",
    "https://nousresearch.github.io/hermes-agent/docs/oauth/client-metadata.json",
    "https://toolhive.dev/oauth/client-metadata.json",
    "https://www.mcpjam.com/.well-known/oauth/client-metadata.json",
    "https://www.notion.so/oauth/mcp-client-metadata.json",
    "https://www.skydive.com/api/v1/external-oauth/client-metadata",
];

pub struct AllowedDocuments {
    hosts: Vec<String>,
    urls: Vec<String>,
}

impl AllowedDocuments {
    /// An operator who names hosts has chosen whom to trust, so they replace all known clients. URLs only add.
    pub fn new(hosts: &[String], urls: &[Url]) -> Self {
        let mut allowed = if hosts.is_empty() {
            Self { hosts: KNOWN_HOSTS.map(String::from).into(), urls: KNOWN_URLS.map(String::from).into() }
        } else {
            Self { hosts: hosts.iter().map(|host| host.trim().to_lowercase()).collect(), urls: Vec::new() }
        };
        allowed.urls.extend(urls.iter().map(Url::to_string));
        allowed
    }

    /// The URL to fetch for this client id.
    pub fn admit(&self, client_id: &str) -> Result<Url> {
        let url = document_url(client_id).ok_or_else(|| Error::invalid("the client's id is not a usable URL"))?;
        let host = &url[Position::BeforeUsername..Position::AfterPort];
        if self.hosts.iter().any(|allowed| allowed == host) || self.urls.iter().any(|allowed| allowed == client_id) {
            return Ok(url);
        }
        Err(Error::invalid(format!(
            "this client from {host:.100} is not allowed here. The operator can allow its client_id with --oauth-client-url."
        )))
    }
}

/// Only the canonical spelling passes, so that what is compared is what is fetched.
fn document_url(text: &str) -> Option<Url> {
    // An address in place of a name would be dialled without passing the resolver, which is the guard.
    let is_plain = |url: &Url| url.domain().is_some() && url.path() != "/" && url.fragment().is_none();
    Url::parse(text).ok().filter(|url| url.as_str() == text && url.scheme() == "https" && is_plain(url))
}

pub fn parse_flag(text: &str) -> Result<Url, &'static str> {
    document_url(text.trim()).ok_or("give the client's whole client_id, such as https://example.com/oauth/client.json")
}

#[cfg(test)]
mod tests {
    use super::*;

    const COPILOT: &str = "https://github.com/copilot/cli/client-metadata.json";
    const CLAUDE: &str = "https://claude.ai/oauth/claude-code-client-metadata";
    const OWN: &str = "https://tools.example.com/client.json";

    #[test]
    fn a_known_url_is_allowed_and_nothing_else_on_its_host() {
        let defaults = AllowedDocuments::new(&[], &[]);
        for known in KNOWN_URLS {
            let url = defaults.admit(known).unwrap_or_else(|_| panic!("{known}"));
            let host = url.host_str().unwrap();
            for other in [
                format!("https://{host}/stranger/client.json"),
                format!("{known}/../../stranger.json"),
                format!("{known}.old"),
                format!("{known}?from=stranger"),
                known.replace(host, &format!("{host}:8443")),
                known.replace(host, &format!("stranger@{host}")),
                known.replace(host, &format!("{host}.example.com")),
            ] {
                assert!(defaults.admit(&other).is_err(), "{other}");
            }
        }
    }

    #[test]
    fn urls_add_to_the_known_clients_and_hosts_replace_them() {
        let admitted = |hosts: &[String], urls: &[Url]| {
            [COPILOT, CLAUDE, OWN].map(|id| AllowedDocuments::new(hosts, urls).admit(id).is_ok())
        };
        let own_host = [" Tools.example.com".to_owned()];
        assert_eq!(admitted(&[], &[]), [true, true, false]);
        assert_eq!(admitted(&[], &[parse_flag(OWN).unwrap()]), [true, true, true]);
        assert_eq!(admitted(&own_host, &[]), [false, false, true]);
        assert_eq!(admitted(&own_host, &[parse_flag(COPILOT).unwrap()]), [true, false, true]);
    }

    #[test]
    fn the_flag_refuses_what_no_client_could_match() {
        for text in ["example.com", "https://example.com/", "http://example.com/a", "https://192.0.2.1/a"] {
            assert!(parse_flag(text).is_err(), "{text}");
        }
    }
}
