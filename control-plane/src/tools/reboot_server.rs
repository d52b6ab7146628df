use std::time::Duration;

use axum::http::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout_at};

use crate::error::{Code, Result};
use crate::fields::ServerId;
use crate::gate::Call;
use crate::jobs::{self, Delivery, Manner, Start};
use crate::limits::Cost;
use crate::operation::Operation;
use crate::script::{self, Script};
use crate::tokens::Scope;
use crate::tools::{Effect, Spec, Tool};

const ASK_EVERY: Duration = Duration::from_secs(2);
const COMPLAINT: &str = "/run/longarm-reboot-failed";

/// Reboot a server, and wait until it is back. Every job on it ends.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RebootServer {
    server_id: ServerId,
    /// From 0 to 300; 45 if omitted.
    wait_seconds: Option<f64>,
}

#[derive(Serialize, JsonSchema)]
pub struct Rebooted {
    /// A new login found a new boot id.
    back: bool,
    boot_id_before: String,
    boot_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
}

impl Tool for RebootServer {
    const SPEC: Spec = Spec {
        name: "reboot_server",
        title: "Reboot a server",
        scope: Scope::ServersExec,
        cost: Cost::Command,
        effect: Effect::Anything,
        method: Method::POST,
        path: "/api/v1/servers/{server_id}/reboot",
    };
}

impl Operation for RebootServer {
    type Context = Call;
    type Output = Rebooted;
    const DEADLINE: Option<Duration> = None;

    async fn perform(self, call: &Call) -> Result<Rebooted> {
        let wait = crate::fields::wait(self.wait_seconds, 45.0, 0.0);
        let (server, deadline) = (self.server_id, call.end_of(wait));
        // Its wait is also how long a resent call is told from a new one.
        let script = || Script::new().set("complaint", COMPLAINT);
        let command = script().then(include_str!("reboot_server.sh")).within(wait + Duration::from_secs(15)).command();
        let start =
            Start { stands_for: Some(("reboot", b"")), manner: Manner::AnsweredLater, ..Start::new(server, command) };
        let begun = jobs::start(call, start).await?;
        let before = script::output(&begun.seen.reply).map(|output| boot_id(&output));
        let delivery = || Delivery { jobs: Vec::new(), ended: vec![begun.id], follows_earlier_call: begun.replayed };

        let (mut now, mut last_seen) = (None, "it was not waited for".to_owned());
        let ask = async || {
            sleep(ASK_EVERY).await;
            let script = script()
                .then(r#"cat /proc/sys/kernel/random/boot_id && { [ ! -e "$complaint" ] || cat "$complaint"; }"#);
            script.only_reading().on_a_new_login().run(&call.as_job_tool("get_server"), server, "boot id").await
        };
        while let Some(before) = before.as_ref().ok().filter(|before| !before.is_empty() && now.is_none())
            && let Some(Ok(answer)) = call.hang_up.run_until_cancelled(timeout_at(deadline, ask())).await
        {
            match answer {
                Ok(output) if boot_id(&output) != *before => now = Some(boot_id(&output)),
                Ok(output) => match String::from_utf8_lossy(&output).split_once('\n') {
                    Some((_, said)) if !said.is_empty() => {
                        delivery().note(call).await;
                        let said = format!("{:.400}", said.trim());
                        return Err(Code::ServerRefused
                            .with(format!("the reboot command failed, saying {said:?}"))
                            .of(begun.id));
                    }
                    _ => last_seen = "it had not gone down yet".to_owned(),
                },
                Err(error) if matches!(error.code, Code::NotFound | Code::AccessRevoked) => {
                    return Err(Code::AccessRevoked
                        .with("this token's right to the server ended during the wait. The reboot was ordered."));
                }
                Err(error) => last_seen = format!("the last login gave {}", error.code),
            }
        }
        delivery().note(call).await;
        let note = now
            .is_none()
            .then(|| format!("The reboot was ordered, and {last_seen}. Do not order it again: check with get_server."));
        Ok(Rebooted {
            back: now.is_some(),
            boot_id_before: before.map_err(|error| error.of(begun.id))?,
            boot_id: now,
            note,
        })
    }
}

fn boot_id(output: &[u8]) -> String {
    format!("{:.40}", String::from_utf8_lossy(output).lines().next().unwrap_or_default())
}
