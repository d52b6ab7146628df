use std::time::Duration;

use axum::http::Method;
use longarm_executor::protocol::Question;
use longarm_executor::protocol::Stage;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::access::SSHD;
use crate::access::authorized_keys::{AuthorizedKeys, Reach};
use crate::error::{Code, Error, Result};
use crate::fields::ServerId;
use crate::gate::Call;
use crate::limits::Cost;
use crate::operation::Operation;
use crate::script::Script;
use crate::tokens::Scope;
use crate::tools::{Effect, Spec, Tool};

/// The server undoes the change by itself unless a new login confirms it within this time.
const UNDONE_AFTER_SECONDS: u32 = 30;
/// While sshd starts again, connections are refused.
const MOST_LOGINS: usize = 8;
const LOGIN_PAUSE: Duration = Duration::from_millis(400);

/// Turn SSH password login on or off for all users, safely: it checks sshd's whole configuration, proves a new login, and
/// rolls back otherwise. Always use this for it, never a command.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetServerPasswordAuth {
    server_id: ServerId,
    enabled: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Passwords {
    enabled: bool,
    /// Whether sshd now takes one for the login user.
    password_login: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
}

impl Tool for SetServerPasswordAuth {
    const SPEC: Spec = Spec {
        name: "set_server_password_auth",
        title: "Turn password login on or off",
        scope: Scope::ServersExec,
        cost: Cost::Command,
        effect: Effect::Anything,
        method: Method::POST,
        path: "/api/v1/servers/{server_id}/password-auth",
    };
}

impl Operation for SetServerPasswordAuth {
    type Context = Call;
    type Output = Passwords;
    const DEADLINE: Option<Duration> = None;

    async fn perform(self, call: &Call) -> Result<Passwords> {
        let Self { server_id: server, enabled } = self;
        if !enabled && !AuthorizedKeys::read(&call.naming("read"), server).await?.has_a_persons_key(Reach::Anywhere) {
            return Err(Code::ServerRefused.with(
                "the owner has no key of their own for this user, and would be locked out, so nothing was changed. Add \
                 one with add_ssh_key, with no expiry, and have them try it.",
            ));
        }
        let (name, subject) = (uuid::Uuid::new_v4(), format!("password login {enabled}"));
        let step = |source| {
            Script::new()
                .set("name", name)
                .set("enabled", enabled)
                .then(SSHD)
                .then(include_str!("pending.sh"))
                .then(source)
        };
        // On a new login, since the sshd that it came through is the one to reload.
        let change = step("").set("seconds", UNDONE_AFTER_SECONDS).then(include_str!("change.sh")).on_a_new_login();
        change.run(call, server, &subject).await?;

        let failure = match once_sshd_is_back(call, server, &subject, || {
            step("confirm").after_asking_sshd(Question::Methods)
        })
        .await
        {
            Ok(output) => {
                let password_login = output == b"yes\n";
                let note = (enabled && !password_login).then_some(
                    "This user still cannot use one: it has none, or PermitRootLogin, AuthenticationMethods or a Match block forbids it.",
                );
                return Ok(Passwords { enabled, password_login, note });
            }
            // The confirmation may have arrived.
            Err(error) if matches!(error.code, Code::OutcomeUnknown | Code::AccessRevoked | Code::ServerRefused) => {
                return Err(error);
            }
            Err(error) => error,
        };
        // The login that made the change is still open.
        let fate = match step("undo").run(call, server, &subject).await {
            Ok(_) => match once_sshd_is_back(call, server, &subject, Script::new).await {
                Ok(_) => "The change has been rolled back, and logins work again".to_owned(),
                Err(error) if error.code == Code::Unavailable => {
                    "The change has been rolled back; check with get_server that logins work".to_owned()
                }
                Err(_) => "The change has been rolled back, but a new login STILL FAILS. Tell the owner now, who may \
                           need the server's console"
                    .to_owned(),
            },
            Err(error) if error.code == Code::ServerRefused => error.message,
            Err(_) => format!(
                "The server rolls the change back by itself within {UNDONE_AFTER_SECONDS} seconds; check with get_server"
            ),
        };
        if failure.code == Code::Unavailable {
            return Err(Code::ServerRefused.with(format!("Longarm could not try a new login in time. {fate}.")));
        }
        let cause = failure.message.trim_end_matches(" The command did not run.");
        let message = format!("no new login worked after the change. {fate}. The login {cause}");
        Err(Error { code: Code::ServerRefused, message, ..failure })
    }
}

/// Runs a script on a new login, after a reload.
async fn once_sshd_is_back(
    call: &Call,
    server: ServerId,
    subject: &str,
    script: impl Fn() -> Script,
) -> Result<Vec<u8>> {
    let mut logins = 0;
    loop {
        tokio::time::sleep(LOGIN_PAUSE).await;
        logins += 1;
        let began = tokio::time::Instant::now();
        match script().on_a_new_login().run(call, server, subject).await {
            Err(error)
                if matches!(error.stage, Some(Stage::Connect | Stage::Handshake))
                    && logins < MOST_LOGINS
                    && began.elapsed() < 5 * LOGIN_PAUSE => {}
            result => return result,
        }
    }
}
