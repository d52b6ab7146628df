//! The login user's `authorized_keys` files: read whole, changed here, and replaced.

use chrono::{DateTime, FixedOffset};
use longarm_executor::protocol::{KeyId, KeySource, Question};

use super::SSHD;
use super::key_line::{Clock, KeyLine};
use crate::error::{Code, Error, Result};
use crate::fields::ServerId;
use crate::gate::{Call, Login, permitted_login};
use crate::script::{Script, header, number, unreadable};
use crate::tools::files::{MOST_FILE_BYTES, replace_file};

const MOST_ATTEMPTS: usize = 10;

pub struct AuthorizedKeys {
    pub login: Login,
    pub clock: Clock,
    /// Whether sshd takes a password for this user, if it tells.
    pub takes_a_password: Option<bool>,
    /// Whether sshd also asks a program for keys, which no edit here affects.
    pub has_other_source: bool,
    /// The signature algorithms that sshd takes, if it tells.
    algorithms: Option<String>,
    least_rsa_bits: u64,
    files: Vec<File>,
    /// The fingerprints of the keys by which Longarm gets in.
    longarms: Vec<String>,
    /// That of the provider's key, which may be there although this record does not use it.
    providers: Option<String>,
}

struct File {
    path: String,
    /// As `authorized_keys.sh` gives them.
    words: Vec<String>,
    as_read: Vec<u8>,
    content: Vec<u8>,
}

impl File {
    fn is(&self, word: &str) -> bool {
        self.words.iter().any(|own| own == word)
    }
}

/// For which connections a key must count.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Anywhere,
    /// A `Match` block may name other files for some addresses.
    Somewhere,
}

impl AuthorizedKeys {
    pub async fn read(call: &Call, server: ServerId) -> Result<Self> {
        Self::fetch(call, server, false).await
    }

    /// If somebody else changes a file meanwhile, it is read and changed again.
    pub async fn change<T>(
        call: &Call,
        server: ServerId,
        change: impl Fn(&mut Self) -> Result<T>,
    ) -> Result<(T, Self)> {
        let mut attempts = 0;
        loop {
            let mut keys = Self::fetch(&call.naming("read"), server, true).await?;
            let result = change(&mut keys)?;
            attempts += 1;
            match keys.save(call).await {
                Err(error) if error.code == Code::Conflict && attempts < MOST_ATTEMPTS => {}
                saved => return saved.map(|()| (result, keys)),
            }
        }
    }

    async fn fetch(call: &Call, server: ServerId, create: bool) -> Result<Self> {
        let script = Script::new().set("create", create).then(SSHD).then(include_str!("authorized_keys.sh"));
        let output = script.only_reading().printing_up_to(MOST_FILE_BYTES).run(call, server, "authorized_keys").await?;
        if output.len() >= MOST_FILE_BYTES {
            return Err(Code::TooLarge.with("the authorized_keys files have 1 MiB or more. Use a command."));
        }
        let (words, rest) = header(&output)?;
        let [now, version, passwords, algorithms, lookup, least_rsa, ref zones @ ..] = words[..] else {
            return Err(unreadable());
        };
        let (major, minor) = version.split_once('.').ok_or_else(unreadable)?;
        let zones = zones.iter().filter_map(|zone| zone.parse::<FixedOffset>().ok());
        let clock = Clock {
            now: DateTime::from_timestamp(number(now)?.min(1 << 37) as i64, 0).ok_or_else(unreadable)?,
            version: (number(major)? as u32, number(minor)? as u32),
            zone: zones.min_by_key(FixedOffset::local_minus_utc).ok_or_else(unreadable)?,
        };
        let parts: Vec<_> = rest.split(|byte| *byte == 0).skip(1).collect();
        let mut files = Vec::<File>::new();
        for part in parts.chunks_exact(3) {
            let (path, words) = (String::from_utf8_lossy(part[0]).into_owned(), String::from_utf8_lossy(part[1]));
            let words = words.split_whitespace().map(str::to_owned);
            match files.iter_mut().find(|file| file.path == path) {
                Some(file) => file.words.extend(words),
                None => {
                    files.push(File { path, words: words.collect(), as_read: part[2].into(), content: part[2].into() })
                }
            }
        }

        let login = permitted_login(&call.caller, server).await?;
        let provider = KeyId { source: KeySource::Provider, ..login.key() };
        let provider = call.caller.app.executors.management_key(provider).await;
        let fingerprint = |line: &str| KeyLine::parse(line.as_bytes()).map(|key| key.fingerprint);
        let in_use = if login.provider_key { provider.clone()? } else { login.management_key.clone() };
        let keys = Self {
            clock,
            takes_a_password: (passwords != "unknown").then_some(passwords == "yes"),
            has_other_source: lookup != "none",
            algorithms: (algorithms != "unknown").then(|| algorithms.to_owned()),
            least_rsa_bits: number(least_rsa)?,
            files,
            longarms: [&in_use, &login.newest_key].into_iter().flat_map(|line| fingerprint(line)).collect(),
            providers: provider.ok().and_then(|line| fingerprint(&line)),
            login,
        };
        if keys.takes_a_password.is_none() && !keys.all().any(|(_, key)| keys.is_management_key(&key)) {
            return Err(Code::ServerRefused.with(
                "sshd takes this user's keys from somewhere else than ~/.ssh, and tells only root where. Nothing was \
                 changed. Set sudo on the server in Longarm.",
            ));
        }
        Ok(keys)
    }

    async fn save(&self, call: &Call) -> Result<()> {
        for file in self.files.iter().filter(|file| file.content != file.as_read) {
            replace_file(call, self.login.id, &file.path, &file.as_read, file.content.clone()).await?;
        }
        Ok(())
    }

    /// Puts back what `change` has changed.
    pub async fn roll_back(mut self, call: &Call) -> Result<()> {
        self.files.iter_mut().for_each(|file| std::mem::swap(&mut file.as_read, &mut file.content));
        self.save(call).await
    }

    /// sshd's own word on whether this key could log in from Longarm's address. `None` if it would not be asked.
    pub async fn ask_sshd(&self, call: &Call, key: &KeyLine) -> Result<Option<bool>> {
        let question = Question::Key(format!("{} {}", key.kind, key.encoded));
        let script = Script::new().after_asking_sshd(question).only_reading().then(r#"printf %s "$sshd_said""#);
        let said = script.run(&call.naming("read"), self.login.id, "authorized_keys").await?;
        Ok((!said.is_empty()).then(|| said == b"accepted"))
    }

    /// The likeliest reason why sshd refuses a key that is in its file.
    pub fn fault_of(&self, key: &KeyLine) -> String {
        match self.files.iter().find(|file| {
            file.is("loose") && lines(&file.content).filter_map(KeyLine::parse).any(|line| line.encoded == key.encoded)
        }) {
            _ if !self.takes_type_of(key) => "Its type or size is not among those that sshd takes.".to_owned(),
            Some(file) => format!("Others may write to {} or its directory, so sshd ignores it.", file.path),
            None => "It may be revoked, or sshd may not have read its present configuration.".to_owned(),
        }
    }

    /// Each key, with the path of its file.
    pub fn all(&self) -> impl Iterator<Item = (&str, KeyLine)> {
        self.files.iter().flat_map(|file| lines(&file.content).filter_map(KeyLine::parse).map(|key| (&*file.path, key)))
    }

    pub fn is_management_key(&self, key: &KeyLine) -> bool {
        self.longarms.contains(&key.fingerprint)
    }

    /// Whether some person could still get a shell without a password.
    pub fn has_a_persons_key(&self, reach: Reach) -> bool {
        let is_a_persons = |key: &KeyLine| {
            !self.is_management_key(key)
                && !key.looks_like_longarms()
                && self.providers.as_ref() != Some(&key.fingerprint)
        };
        self.files.iter().filter(|file| reach == Reach::Somewhere || file.is("anywhere")).any(|file| {
            let keys = || lines(&file.content).filter_map(KeyLine::parse);
            // Debian's sshd forgives some modes, as Longarm's own login then shows.
            let is_read = !file.is("loose") || keys().any(|key| self.is_management_key(&key));
            let is_taken = |key: &KeyLine| self.takes_type_of(key) && !file.is(&key.encoded);
            is_read && keys().any(|key| is_a_persons(&key) && key.is_unrestricted() && is_taken(&key))
        })
    }

    fn takes_type_of(&self, key: &KeyLine) -> bool {
        if key.rsa_bits().is_some_and(|bits| bits < self.least_rsa_bits) {
            return false;
        }
        let Some(algorithms) = &self.algorithms else { return key.kind != "ssh-dss" };
        algorithms.split(',').any(|name| name == key.kind || key.kind == "ssh-rsa" && name.starts_with("rsa-sha2-"))
    }

    /// To the file at this path, or else to the first that sshd reads for Longarm's connection, and for a stranger's.
    pub fn add(&mut self, path: Option<&str>, key: &KeyLine) -> Result<()> {
        let first = |word| self.files.iter().position(|file| path.map_or(file.is(word), |path| file.path == path));
        let mut places: Vec<_> = [first("anywhere"), first("here")].into_iter().flatten().collect();
        places.dedup();
        for place in &places {
            let content = &mut self.files[*place].content;
            if content.last().is_some_and(|last| *last != b'\n') {
                content.push(b'\n');
            }
            content.extend(format!("{key}\n").bytes());
        }
        if places.is_empty() { Err(no_file()) } else { Ok(()) }
    }

    /// Whether sshd reads this file for Longarm's own connection, and for a stranger's.
    pub fn reach_of(&self, path: &str) -> [bool; 2] {
        ["here", "anywhere"].map(|word| self.files.iter().any(|file| file.path == path && file.is(word)))
    }

    /// Returns how many lines had that key.
    pub fn remove(&mut self, fingerprint: &str) -> usize {
        let mut removed = 0;
        for File { content, .. } in &mut self.files {
            let (gone, kept): (Vec<_>, Vec<_>) =
                lines(content).partition(|line| KeyLine::parse(line).is_some_and(|key| key.fingerprint == fingerprint));
            removed += gone.len();
            *content = kept.concat();
        }
        removed
    }
}

fn lines(content: &[u8]) -> impl Iterator<Item = &[u8]> {
    content.split_inclusive(|byte| *byte == b'\n')
}

fn no_file() -> Error {
    Code::ServerRefused
        .with("sshd reads no authorized_keys file for this user, or it cannot be made. Nothing was changed.")
}
