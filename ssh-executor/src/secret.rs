//! Secrets that the operator supplies, or that `longarm up` makes.

use std::path::Path;

use anyhow::{Context, ensure};
use secrecy::{ExposeSecret, SecretString};

const MIN_LENGTH: usize = 32;

/// Text that is long enough to be used as a key.
#[derive(Clone, Debug)]
pub struct Secret(SecretString);

impl Secret {
    pub fn generate() -> anyhow::Result<Self> {
        Ok(Self(data_encoding::HEXLOWER.encode(&random::<32>()?).into()))
    }

    /// White space around the text is not part of it, since editors and `echo` add some.
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let text = text.trim();
        ensure!(
            text.len() >= MIN_LENGTH,
            "a secret needs at least {MIN_LENGTH} characters; make one with `openssl rand -hex 32`"
        );
        Ok(Self(text.into()))
    }

    pub fn read(path: &Path) -> anyhow::Result<Self> {
        std::fs::read_to_string(path)
            .map_err(anyhow::Error::from)
            .and_then(|text| Self::parse(&text))
            .with_context(|| format!("cannot use the secret in {}", path.display()))
    }

    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

pub fn random<const N: usize>() -> anyhow::Result<[u8; N]> {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).ok().context("the system gives no random numbers")?;
    Ok(bytes)
}
