//! The settings that connect each AI client, for the dashboard and for `longarm client-settings`.
//!
//! `tests/release clients` follows these steps in the real programs. It reads a file's path from the instruction.

use std::fmt::Write;
use std::path::PathBuf;

use longarm_executor::secret::{Ring, Source};
use serde_json::{Value, json};
use url::Url;

pub struct Client {
    pub name: &'static str,
    pub connect: Vec<Step>,
    /// For a run with nobody to confirm calls. These lift the confirmation for that run alone.
    pub unattended: Vec<Step>,
}

pub struct Step {
    pub instruction: String,
    pub text: String,
}

impl Step {
    fn new(instruction: &str, text: impl Into<String>) -> Self {
        Self { instruction: instruction.to_owned(), text: text.into() }
    }

    fn run(command: impl Into<String>) -> Self {
        Self::new("Run in a terminal:", command)
    }

    fn add_to(file: &str, text: impl Into<String>) -> Self {
        Self::new(&format!("Add to {file}:"), text)
    }

    fn add_json_to(file: &str, settings: &Value) -> Self {
        Self::add_to(file, format!("{settings:#}"))
    }
}

/// Without a token, the settings make each client sign in by OAuth.
pub fn for_each_client(url: &str, token: Option<&str>) -> Vec<Client> {
    let to = Connection { url, bearer: token.map(|token| format!("Bearer {token}")) };
    vec![to.claude_code(), to.claude(), to.codex(), to.cursor(), to.gemini_cli(), to.opencode(), to.vs_code()]
}

struct Connection<'a> {
    url: &'a str,
    bearer: Option<String>,
}

impl Connection<'_> {
    /// The URL and the token, in the form that most clients' JSON shares.
    fn entry(&self, mut fields: Value) -> Value {
        fields["url"] = json!(self.url);
        if let Some(bearer) = &self.bearer {
            fields["headers"] = json!({ "Authorization": bearer });
        }
        fields
    }

    fn steps(&self, settings: Step, sign_in: Step) -> Vec<Step> {
        if self.bearer.is_some() { vec![settings] } else { vec![settings, sign_in] }
    }

    fn claude_code(&self) -> Client {
        let header = self.bearer.as_ref().map(|bearer| format!(" --header 'Authorization: {bearer}'"));
        let add = format!(
            "claude mcp add --transport http --scope user longarm '{}'{}",
            self.url,
            header.unwrap_or_default()
        );
        Client {
            name: "Claude Code",
            connect: self.steps(Step::run(add), Step::run("claude mcp login longarm")),
            unattended: vec![Step::run("claude -p 'YOUR TASK' --allowedTools mcp__longarm")],
        }
    }

    fn claude(&self) -> Client {
        let step = match &self.bearer {
            None => Step::new("In Settings, under Connectors, add a custom connector with this URL:", self.url),
            Some(bearer) => {
                // The variable keeps the header's space out of the arguments, which Windows would split there.
                let mut args = vec!["-y", "mcp-remote", self.url, "--header", "Authorization:${LONGARM_AUTH}"];
                args.extend(self.url.starts_with("http:").then_some("--allow-http"));
                let bridge = json!({ "command": "npx", "args": args, "env": { "LONGARM_AUTH": bearer } });
                Step::new(
                    "In Claude Desktop, add to claude_desktop_config.json (it needs Node.js):",
                    format!("{:#}", json!({ "mcpServers": { "longarm": bridge } })),
                )
            }
        };
        Client { name: "Claude", connect: vec![step], unattended: Vec::new() }
    }

    fn codex(&self) -> Client {
        let header = self.bearer.as_ref().map(|bearer| format!("\nhttp_headers = {{ Authorization = \"{bearer}\" }}"));
        // Codex's own limit is no longer than the longest wait that a call can ask for.
        let toml = format!(
            "[mcp_servers.longarm]\nurl = \"{}\"{}\ntool_timeout_sec = 330",
            self.url,
            header.unwrap_or_default()
        );
        Client {
            name: "Codex",
            connect: self.steps(Step::add_to("~/.codex/config.toml", toml), Step::run("codex mcp login longarm")),
            unattended: vec![Step::run(
                "codex exec --skip-git-repo-check -c mcp_servers.longarm.default_tools_approval_mode=approve 'YOUR TASK'",
            )],
        }
    }

    fn cursor(&self) -> Client {
        let settings = json!({ "mcpServers": { "longarm": self.entry(json!({})) } });
        Client {
            name: "Cursor",
            connect: vec![Step::add_json_to("~/.cursor/mcp.json", &settings)],
            unattended: Vec::new(),
        }
    }

    fn gemini_cli(&self) -> Client {
        let settings = json!({ "mcpServers": { "longarm": self.entry(json!({ "type": "http" })) } });
        Client {
            name: "Gemini CLI",
            connect: self.steps(
                Step::add_json_to("~/.gemini/settings.json", &settings),
                Step::new("Start gemini, and type:", "/mcp auth longarm"),
            ),
            unattended: vec![
                Step::add_to(GEMINI_POLICY_FILE, GEMINI_POLICY),
                // The flag replaces the person's own rules unless it names them too.
                Step::run(format!("gemini --policy ~/.gemini/policies --policy {GEMINI_POLICY_FILE} -p 'YOUR TASK'")),
            ],
        }
    }

    fn opencode(&self) -> Client {
        let mut entry = self.entry(json!({ "type": "remote" }));
        if self.bearer.is_some() {
            entry["oauth"] = json!(false);
        }
        // Unless told to ask, opencode runs every tool that the model calls.
        let settings = json!({ "mcp": { "longarm": entry }, "permission": { "longarm_*": "ask" } });
        Client {
            name: "opencode",
            connect: self.steps(
                Step::add_json_to("~/.config/opencode/opencode.json", &settings),
                Step::run("opencode mcp auth longarm"),
            ),
            unattended: vec![Step::run(r#"OPENCODE_PERMISSION='{"longarm_*": "allow"}' opencode run 'YOUR TASK'"#)],
        }
    }

    fn vs_code(&self) -> Client {
        let settings = json!({ "servers": { "longarm": self.entry(json!({ "type": "http" })) } });
        let step = Step::new("Run “MCP: Open User Configuration”, and add:", format!("{settings:#}"));
        Client { name: "VS Code", connect: vec![step], unattended: Vec::new() }
    }
}

/// Outside `~/.gemini/policies`, whose files apply to every run.
const GEMINI_POLICY_FILE: &str = "~/.gemini/longarm-unattended.toml";

const GEMINI_POLICY: &str = r#"[[rule]]
mcpName = "longarm"
toolName = "*"
decision = "allow"
priority = 2

# Gemini CLI denies its own write_file, and then hides every tool of that name.
# With "ask_user", Longarm's is offered and its own is still refused.
[[rule]]
toolName = "write_file"
decision = "ask_user"
modes = ["default"]
priority = 1"#;

/// `longarm client-settings`.
#[derive(clap::Args)]
pub struct PrintSettings {
    /// Where clients reach Longarm, such as https://longarm.example.com
    #[arg(long, env = "LONGARM_PUBLIC_URL", value_name = "URL")]
    public_url: Url,

    /// A file that holds an API token; LONGARM_TOKEN may hold the token itself. With neither, clients sign in by OAuth
    #[arg(long, env = "LONGARM_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
}

impl PrintSettings {
    pub fn text(&self) -> anyhow::Result<String> {
        anyhow::ensure!(matches!(self.public_url.scheme(), "http" | "https"), "--public-url must be an http(s) URL");
        let source = Source::new("token", &self.token_file);
        let token = source.is_given().then(|| source.read(Ring::fixed)).transpose()?.map(|ring| ring.first());
        let url = format!("{}/mcp", self.public_url.origin().ascii_serialization());
        let mut text = String::new();
        for client in for_each_client(&url, token.as_ref().map(|token| token.expose())) {
            writeln!(text, "{}", client.name)?;
            for step in client.connect {
                // JSON goes on one line, so that all clients fit on a screen.
                let short = serde_json::from_str::<Value>(&step.text).map_or(step.text, |json| json.to_string());
                writeln!(text, "  {}\n    {}", step.instruction, short.replace('\n', "\n    "))?;
            }
            text.push('\n');
        }
        Ok(text.trim_end().to_owned())
    }
}
