//! Scripts that the executor itself runs beside a command.

use std::time::Duration;

use tokio::time::Instant;

use crate::launcher::Ready;
use crate::protocol::Command;
use crate::ssh::{Event, Status, Visit};
use crate::{Cancellation, Process};

const DEADLINE: Duration = Duration::from_secs(15);

/// Lets go of a command without killing it: closing its channel would end it with SIGPIPE at its next write.
/// True if the script ran to its end.
pub async fn hand_over(visit: &Visit, shell: &Ready) -> bool {
    let pipes: Vec<_> = shell.pipes.iter().map(u64::to_string).collect();
    let script = format!("pid={} pipes='{}'\n{}", shell.pid, pipes.join(" "), include_str!("handover.sh"));
    run(visit, Command::script(script, DEADLINE)).await.is_some()
}

pub async fn cancel(visit: &Visit, process: Option<&Process>) -> Cancellation {
    Cancellation::of(async { run(visit, process?.cancel(None)).await?.0 }.await)
}

/// Whether a command that was sent to this shell, and never confirmed, provably did not start and never will.
pub async fn prove_unstarted(visit: &Visit, process: &Process, sent_at: Instant) -> bool {
    let Some((_, printed)) = run(visit, process.kill_if_unstarted()).await else { return false };
    match printed.trim().strip_prefix("rebooted ") {
        // The shell was gone before the command left. After a later reboot, it may have been the command that caused it.
        Some(uptime) => uptime.parse().is_ok_and(|uptime: f64| uptime > sent_at.elapsed().as_secs_f64()),
        None => printed == "killed\n",
    }
}

/// Its status, and what it printed.
async fn run(visit: &Visit, command: Command) -> Option<(Status, String)> {
    let run = async {
        let mut session = visit.shell(false).await.ok()?.start(&command, None).await.ok()?;
        let (mut status, mut output_ended) = (session.early_exit, false);
        // The status and the end of the output arrive in either order.
        while status.is_none() || !output_ended {
            match session.channel.next().await {
                Event::Stdout(packet) => session.output.stdout.push(&packet),
                Event::Exit(exit) => status = Some(exit),
                Event::Eof => output_ended = true,
                Event::Closed => break,
                Event::Broken => return None,
                _ => {}
            }
        }
        Some((status.flatten(), session.output.stdout.so_far().head))
    };
    tokio::time::timeout(DEADLINE, run).await.ok()?
}
