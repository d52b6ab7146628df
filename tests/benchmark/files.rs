//! Reading, writing and editing a file, each with the contender's own tool for it.

use std::cell::Cell;
use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use futures::future::LocalBoxFuture;
use longarm_tests::{SshHost, text_at};
use serde_json::json;

use crate::contender::{Contender, Label, Name, OUTPUT_CAP};
use crate::floor::WaitingShell;
use crate::longarm_up::LongarmUp;
use crate::measure::{Turn, Work, in_rounds};
use crate::peers::{Peer, one_line_patch};
use crate::report::{Contest, Target, each};
use crate::script::log_text;
use crate::stage::{Link, ROUND_TRIP, Stage};
use crate::workloads::WARM_UP;

const PATH: &str = "/root/settings";

const CONTENDERS: [(Name, &str); 5] = [
    (Name::Longarm, "`read_file`, `write_file` and `edit_file` over `/mcp`"),
    (Name::LongarmRest, "the same over REST"),
    (Name::SshMcpRs, "`transfer` by `exec-raw`, to and from a local file in memory, and `apply_patch`"),
    (Name::SshMcp, "`sftp-download` and `sftp-upload`, which writes in place. It has no tool to edit"),
    (Name::Floor, "`cat`, `head` into the file and `sed -i` in a waiting shell, with no check, hash or sync"),
];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Read,
    Write,
    Edit,
}

const CASES: [(&str, Kind, usize); 5] = [
    ("Read 2 kB", Kind::Read, 2_000),
    ("Write 2 kB", Kind::Write, 2_000),
    ("Edit 2 kB", Kind::Edit, 2_000),
    ("Read 60 kB", Kind::Read, 60_000),
    ("Write 1 MB", Kind::Write, 1_000_000),
];

pub async fn measure(stage: &Stage, rounds: usize) -> Result<Contest> {
    let mut contest = Contest::among(stage, CONTENDERS);
    for link in [Link::Delayed, Link::Loopback] {
        let mut field = Vec::new();
        for name in contest.names() {
            field.push((name, start(stage, name, link).await.context(name.title())?));
        }
        for (title, kind, bytes) in CASES {
            let work = format!("{title}, {}", link.title());
            let lacks_tool = |(name, _): &mut (Name, _)| kind == Kind::Edit && *name == Name::SshMcp;
            let resting: Vec<_> = field.extract_if(.., lacks_tool).collect();
            let file = File::create(&stage.host, kind, bytes).await;
            in_rounds(&field, &file, Turn::Rush { callers: 1, lasting: WARM_UP / 2 }, 1).await.context(work.clone())?;
            let calls = if link == Link::Delayed { 2 } else { 6 };
            let results = in_rounds(&field, &file, Turn::Paced { calls }, rounds).await.context(work.clone())?;
            field.extend(resting);

            let is_small = bytes == CASES[0].2;
            let medians = each(&results, |samples| samples.latency_ms(50));
            let measure = format!("median ms of {}", calls * rounds);
            contest.add(&work, &measure, medians, is_small.then_some(Target::HalfOfPeer).as_slice());
            if link == Link::Delayed && is_small {
                let trips = each(&results, |samples| samples.latency_ms(50) / ROUND_TRIP.as_millis() as f64);
                contest.add(&work, "round trips", trips, &[Target::AtMost(if kind == Kind::Edit { 3.0 } else { 2.0 })]);
            }
            contest.add_failures(&work, &results);
        }
    }
    Ok(contest)
}

async fn start(stage: &Stage, name: Name, link: Link) -> Result<Box<dyn FileTools>> {
    let login = stage.login(link);
    Ok(match name {
        Name::SshMcpRs => Box::new(SshMcpRs(Peer::ssh_mcp_rs(&stage.programs.ssh_mcp_rs, &login).await?)),
        Name::SshMcp => Box::new(SshMcp(Peer::ssh_mcp(&stage.programs.ssh_mcp, &login).await?)),
        Name::Floor => Box::new(WaitingShell::start(&login).await?),
        _ => Box::new(LongarmUp::start(name, &stage.host, login.address).await),
    })
}

/// A file whose first line has a number that each change raises, so that a change that was not made shows.
struct File<'a> {
    host: &'a SshHost,
    kind: Kind,
    text: String,
    serial: Cell<u64>,
}

impl<'a> File<'a> {
    async fn create(host: &'a SshHost, kind: Kind, bytes: usize) -> Self {
        let text = log_text(bytes) + "\n";
        host.write(PATH, format!("serial=0\n{text}")).await;
        Self { host, kind, text, serial: Cell::new(0) }
    }
}

impl Work<dyn FileTools> for File<'_> {
    async fn time(&self, tools: &(dyn FileTools + 'static), _caller: usize) -> Result<Duration> {
        let serial = self.serial.get() + u64::from(self.kind != Kind::Read);
        let (old, new) = (format!("serial={}", self.serial.get()), format!("serial={serial}"));
        let expected = format!("{new}\n{}", self.text);
        let call = match self.kind {
            Kind::Read => Call::Read,
            Kind::Write => Call::Write(&expected),
            Kind::Edit => Call::Edit { old: &old, new: &new },
        };
        let started = Instant::now();
        let reply = tools.perform(call).await?;
        let elapsed = started.elapsed();
        let content = if self.kind == Kind::Read { &reply } else { &self.host.read(PATH) };
        ensure!(*content == expected, "the content is wrong after the reply {reply:.300}");
        self.serial.set(serial);
        Ok(elapsed)
    }

    fn pid(tools: &(dyn FileTools + 'static)) -> u32 {
        tools.contender().pid()
    }
}

enum Call<'a> {
    Read,
    Write(&'a str),
    Edit { old: &'a str, new: &'a str },
}

trait FileTools {
    /// Returns the content for a read.
    fn perform<'a>(&'a self, call: Call<'a>) -> LocalBoxFuture<'a, Result<String>>;

    fn contender(&self) -> &dyn Contender;
}

impl FileTools for LongarmUp {
    fn perform<'a>(&'a self, call: Call<'a>) -> LocalBoxFuture<'a, Result<String>> {
        let (verb, field, arguments) = match call {
            Call::Read => ("read", "content", json!({"path": PATH, "max_chars": OUTPUT_CAP})),
            Call::Write(content) => ("write", "sha256", json!({"path": PATH, "content": content})),
            Call::Edit { old, new } => ("edit", "sha256", json!({"path": PATH, "old_text": old, "new_text": new})),
        };
        Box::pin(async move {
            Ok(text_at(&self.on_server(&format!("{verb}_file"), &format!("files/{verb}"), arguments).await, field))
        })
    }

    fn contender(&self) -> &dyn Contender {
        self
    }
}

impl FileTools for WaitingShell {
    fn perform<'a>(&'a self, call: Call<'a>) -> LocalBoxFuture<'a, Result<String>> {
        let command = match call {
            Call::Read => format!("exec cat {PATH}"),
            // The shell reads its command up to the NUL, and leaves the rest to `head`.
            Call::Write(content) => format!("exec head -c {} >{PATH}\0{content}", content.len()),
            Call::Edit { old, new } => format!("exec sed -i s/{old}/{new}/ {PATH}"),
        };
        Box::pin(async move { self.run(0, &command).await })
    }

    fn contender(&self) -> &dyn Contender {
        self
    }
}

struct SshMcpRs(Peer);

impl SshMcpRs {
    async fn transfer(&self, operation: &str) -> Result<String> {
        let arguments = json!({
            "operation": operation, "local_path": "copy", "remote_path": PATH,
            "transport": "exec-raw", "kind": "file", "overwrite": true,
        });
        self.0.server.call("transfer", arguments).await
    }
}

impl FileTools for SshMcpRs {
    fn perform<'a>(&'a self, call: Call<'a>) -> LocalBoxFuture<'a, Result<String>> {
        let copy = self.0.home.path().join("copy");
        Box::pin(async move {
            match call {
                Call::Read => {
                    let reply = self.transfer("get").await?;
                    let content = fs::read_to_string(&copy).context(reply)?;
                    fs::remove_file(copy)?;
                    Ok(content)
                }
                Call::Write(content) => {
                    fs::write(copy, content)?;
                    self.transfer("put").await
                }
                Call::Edit { old, new } => {
                    self.0.server.call("apply_patch", json!({"patch": one_line_patch(PATH, old, new)})).await
                }
            }
        })
    }

    fn contender(&self) -> &dyn Contender {
        &self.0
    }
}

struct SshMcp(Peer);

impl FileTools for SshMcp {
    fn perform<'a>(&'a self, call: Call<'a>) -> LocalBoxFuture<'a, Result<String>> {
        let server = &self.0.server;
        Box::pin(async move {
            match call {
                Call::Read => server.call("sftp-download", json!({"remotePath": PATH})).await,
                Call::Write(content) => {
                    server.call("sftp-upload", json!({"remotePath": PATH, "content": content})).await
                }
                Call::Edit { .. } => bail!("it has no tool to edit"),
            }
        })
    }

    fn contender(&self) -> &dyn Contender {
        &self.0
    }
}
