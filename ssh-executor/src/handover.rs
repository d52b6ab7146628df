//! Letting go of a command without killing it: closing its channel would end it with SIGPIPE at its next write.

use std::time::Duration;

use crate::launcher::Ready;
use crate::protocol::Command;
use crate::ssh::{Event, Visit};

const DEADLINE: Duration = Duration::from_secs(15);

/// True if the script ran to its end.
pub async fn hand_over(visit: &Visit, shell: &Ready) -> bool {
    let pipes: Vec<_> = shell.pipes.iter().map(u64::to_string).collect();
    let script = format!("pid={} pipes='{}'\n{}", shell.pid, pipes.join(" "), include_str!("handover.sh"));
    let command = Command {
        text: script.into(),
        stdin: None,
        wait: DEADLINE,
        new_login: false,
        max_output_chars: 1,
        plain_text: false,
    };
    let run = async {
        let mut session = visit.shell(false).await.ok()?.start(&command).await.ok()?;
        loop {
            match session.channel.next().await {
                Event::Exit(_) | Event::Closed => return Some(()),
                Event::Broken => return None,
                _ => {}
            }
        }
    };
    matches!(tokio::time::timeout(DEADLINE, run).await, Ok(Some(())))
}
