//! The directory that holds all that `longarm up` keeps.

use std::fs::{DirBuilder, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use longarm_executor::secret::{Ring, Secret};

pub struct DataDir {
    pub path: PathBuf,
    /// The directory itself, locked for as long as this process lives.
    lock: File,
}

impl DataDir {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let lock = DirBuilder::new().recursive(true).mode(0o700).create(path).and_then(|()| File::open(path));
        let lock = lock.with_context(|| format!("cannot use the data directory {}", path.display()))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.to_owned(), lock }),
            Err(TryLockError::WouldBlock) => bail!("another Longarm is using {}", path.display()),
            Err(TryLockError::Error(error)) => Err(error).context("cannot lock the data directory"),
        }
    }

    /// Reads a secret, or makes it unless stored data `depends_on_it`.
    pub fn keys(&self, name: &str, depends_on_it: bool) -> anyhow::Result<Ring> {
        let path = self.path.join(name);
        if !path.is_symlink() && !path.try_exists()? {
            ensure!(
                !depends_on_it,
                "{} is missing, and the database depends on it; restore it from a backup",
                path.display()
            );
            self.write_new(&path).with_context(|| format!("cannot make {}", path.display()))?;
        }
        Ring::in_file(&path).with_context(|| format!("cannot use {}", path.display()))
    }

    fn write_new(&self, path: &Path) -> anyhow::Result<()> {
        // The file has mode 0600, and appears whole or not at all.
        let mut file = tempfile::NamedTempFile::new_in(&self.path)?;
        writeln!(file, "{}", Secret::generate()?.expose())?;
        file.as_file().sync_all()?;
        file.persist_noclobber(path)?;
        Ok(self.lock.sync_all()?)
    }
}
