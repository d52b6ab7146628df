//! The tasks: what each puts on the servers, and what counts as done.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::build;
use super::servers::Servers;
use super::strategy::{Edit, Product};
use super::transcript::{Cost, Transcript};
use crate::script::log_text;

const LOG: &str = "/var/log/access.log";
const LOG_BYTES: usize = 75_000_000;
/// The log repeats a block of this size, which is quicker to make.
const BLOCK_BYTES: usize = 750_000;
const REQUESTS_PER_FAILURE: usize = 50;
const LAST_FAILURE: &str = "198.51.100.7 - - \"POST /checkout/confirm HTTP/1.1\" 500 312";

const SETTINGS: usize = 80;
const EDIT: Edit = Edit { path: "/etc/shop.conf", old: "max_connections = 100", new: "max_connections = 250" };

const RELEASE_FILE: &str = "/etc/shop-release";
const USUAL_RELEASE: &str = "shop 2.4.1";
const ODD_RELEASE: &str = "shop 2.3.9";
/// The fifth: asking ten servers in turn finds the odd one after 5.5 on average.
const ODD_SERVER: usize = 4;

#[derive(Clone, Copy)]
pub enum Task {
    LongBuild,
    ShortBuild,
    LogSearch,
    Edit,
    OddServer,
}

impl Task {
    pub const ALL: [Self; 5] = [Self::LongBuild, Self::ShortBuild, Self::LogSearch, Self::Edit, Self::OddServer];

    pub fn title(self) -> &'static str {
        match self {
            Self::LongBuild => "Failed build, 65 s",
            Self::ShortBuild => "Failed build, 2 s",
            Self::LogSearch => "Search a 75 MB log",
            Self::Edit => "One-line edit",
            Self::OddServer => "Odd one of ten servers",
        }
    }

    /// Fails unless the task was done.
    pub async fn perform(self, product: &Product, servers: &Servers) -> Result<Cost> {
        let (host, mut transcript) = (&servers.first().host, Transcript::default());
        match self {
            Self::LongBuild | Self::ShortBuild => {
                build::install(host, Duration::from_secs(if matches!(self, Self::LongBuild) { 65 } else { 2 })).await;
                product.find_in_output(&mut transcript, build::COMMAND, &build::NEEDED).await?;
            }
            Self::LogSearch => {
                host.write(LOG, access_log()).await;
                product.find_in_output(&mut transcript, &format!("grep ' 500 ' {LOG}"), &[LAST_FAILURE]).await?;
            }
            Self::Edit => {
                host.write(EDIT.path, configuration(EDIT.old)).await;
                product.edit(&mut transcript, &EDIT).await?;
                let is_edited = host.read(EDIT.path) == configuration(EDIT.new);
                ensure!(is_edited, "the file is wrong after the reply {:.300}", transcript.last_text);
            }
            Self::OddServer => {
                for (number, member) in servers.members.iter().enumerate() {
                    let release = if number == ODD_SERVER { ODD_RELEASE } else { USUAL_RELEASE };
                    member.host.write(RELEASE_FILE, format!("{release}\n")).await;
                }
                let found = product.find_server(&mut transcript, &format!("cat {RELEASE_FILE}"), ODD_RELEASE).await?;
                ensure!(found == servers.members[ODD_SERVER].name, "it took {found} for the odd one");
            }
        }
        Ok(transcript.cost)
    }
}

/// Some requests failed all along, and more succeeded after the last failure.
fn access_log() -> String {
    let requests = log_text(BLOCK_BYTES);
    let with_status = |(number, line): (usize, &str)| {
        line.replacen(" 200 ", if number % REQUESTS_PER_FAILURE == 0 { " 500 " } else { " 200 " }, 1) + "\n"
    };
    let block: String = requests.lines().enumerate().map(with_status).collect();
    format!("{}{LAST_FAILURE}\n{}\n", block.repeat(LOG_BYTES / BLOCK_BYTES), log_text(BLOCK_BYTES / 100))
}

/// About 8 kB of commented settings, with this line in the middle.
fn configuration(line: &str) -> String {
    let setting = |n| {
        let assignment = if n == SETTINGS / 2 { line.to_owned() } else { format!("queue_{n}_limit = {}", n * 16) };
        format!("# The most that part {n} of the shop takes at once. A change needs a restart.\n{assignment}\n\n")
    };
    (0..SETTINGS).map(setting).collect()
}
