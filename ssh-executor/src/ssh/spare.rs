//! A channel opened ahead of time, whose launcher starts on request. It serves one command.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::login::{Login, Miss, Slot};
use super::shell::Shell;

pub struct Spare {
    pub login: Arc<Login>,
    launch: Option<oneshot::Sender<()>>,
    /// Never aborted: a channel that is half open when its task stops would never be closed.
    shell: JoinHandle<Result<Shell, Miss>>,
}

impl Spare {
    pub fn open(slot: Slot, deadline: Duration) -> Self {
        let (launch, launched) = oneshot::channel();
        let login = slot.0.clone();
        let shell = tokio::spawn(async move {
            let channel = slot.open(deadline).await?;
            launched.await.map_err(|_| Miss::Stale)?;
            Shell::launch(channel, deadline).await
        });
        Self { login, launch: Some(launch), shell }
    }

    pub fn launch(&mut self) {
        if let Some(launch) = self.launch.take() {
            let _ = launch.send(());
        }
    }

    pub async fn claim(mut self) -> Result<Shell, Miss> {
        self.launch();
        match self.shell.await.unwrap_or(Err(Miss::Broken)) {
            Ok(mut shell) => shell.still_waiting().then_some(shell).ok_or(Miss::Stale),
            // What went wrong may have been mended since.
            Err(Miss::NoShell(_)) => Err(Miss::Stale),
            Err(miss) => Err(miss),
        }
    }
}
