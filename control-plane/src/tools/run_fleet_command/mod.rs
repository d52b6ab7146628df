mod report;
mod tally;

use std::num::NonZeroUsize;
use std::time::Duration;

use axum::http::Method;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use longarm_executor::protocol::{Command, LAST_START, MOST_OUTPUT_CHARS, Next};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::Instant;

use self::report::FleetResult;
use self::tally::{Member, Tally};
use super::command::{MOST_COMMAND_CHARS, checked};
use super::{Effect, Spec, Tool, for_model};
use crate::error::{Code, Error, Result};
use crate::fields::{Label, ServerId, Tags};
use crate::gate::Call;
use crate::http::Sender;
use crate::jobs::{self, Manner, Start};
use crate::limits::Cost;
use crate::operation::Operation;
use crate::tokens::Scope;

pub(super) const MOST_SERVERS: usize = 1000;
const DEFAULT_CONCURRENCY: usize = 32;
const MOST_CONCURRENCY: usize = 200;
const DEFAULT_OUTPUT_CHARS: usize = 4000;
const LEAST_WAIT: Duration = Duration::from_secs(1);

/// Run one command on many servers, as run_server_command does, in order of name (a10 before a2). Identical results are grouped. For a
/// rolling change, set concurrency and stop_after_failures. It has no background: what outlasts the wait becomes jobs.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunFleetCommand {
    #[schemars(length(min = 1, max = MOST_COMMAND_CHARS))]
    command: String,
    /// The servers that have all of these. Give this or server_ids.
    tags: Option<Tags>,
    /// Names or ids.
    server_ids: Option<Vec<ServerId>>,
    /// Up to 200; 32 if omitted.
    concurrency: Option<NonZeroUsize>,
    /// Start no more servers after this many have failed.
    stop_after_failures: Option<NonZeroUsize>,
    /// For the whole call, up to 300; 60 if omitted, or 45 over MCP. Servers not started by then are skipped.
    timeout_seconds: Option<f64>,
    stdin: Option<String>,
    /// For each server's stdout and stderr; 4000 if omitted.
    max_output_chars: Option<NonZeroUsize>,
    plain_text: Option<bool>,
    login_shell: Option<bool>,
    /// List every id, even in a group of over 100 that succeeded.
    all_server_ids: Option<bool>,
    label: Option<Label>,
}

impl Tool for RunFleetCommand {
    const SPEC: Spec = Spec {
        name: "run_fleet_command",
        title: "Run a command on many servers",
        scope: Scope::ServersExec,
        cost: Cost::Command,
        effect: Effect::Anything,
        method: Method::POST,
        path: "/api/v1/fleet/exec",
    };
}

impl Operation for RunFleetCommand {
    type Context = Call;
    type Output = FleetResult;
    const DEADLINE: Option<Duration> = None;

    async fn perform(self, call: &Call) -> Result<FleetResult> {
        let (caller, input_bytes) = (&call.caller, self.stdin.as_ref().map_or(0, String::len));
        let room = for_model::room(caller, self.max_output_chars.is_some());
        let command = Command {
            room: room.map(|_| DEFAULT_OUTPUT_CHARS),
            max_output_chars: self
                .max_output_chars
                .map_or(DEFAULT_OUTPUT_CHARS, |cap| cap.get().min(MOST_OUTPUT_CHARS)),
            next: Next::Later,
            ..checked(self.command, self.stdin, self.timeout_seconds, self.plain_text)?
        };
        let (members, view_only): (Vec<_>, Vec<_>) =
            find(call, self.tags, self.server_ids).await?.into_iter().partition(|member| !member.is_view_only);
        let refused = match &call.clearance {
            Some(clearance) => {
                let ids: Vec<_> = members.iter().map(|member| member.id).collect();
                clearance.for_fleet(call, &ids, members.iter().any(|member| member.requires_approval)).await?
            }
            None => Default::default(),
        };
        let (refused, members): (Vec<_>, Vec<_>) = members.into_iter().partition(|member| refused.contains(&member.id));
        let concurrency = self.concurrency.map_or(DEFAULT_CONCURRENCY, |most| most.get().min(MOST_CONCURRENCY));
        // Each server under way has its own copy of the input.
        caller.make_room(input_bytes * concurrency.min(members.len()))?;
        if !members.is_empty() {
            caller.app.limiter.reserve_fleet(caller.account(), caller.allowance(), members.len()).await?;
        }

        let mut tally = Tally::default();
        view_only.into_iter().for_each(|member| tally.skip(member, "the server is view-only"));
        refused.into_iter().for_each(|member| tally.skip(member, "its owner did not approve the request"));
        let (deadline, mut waiting, mut under_way) =
            (call.end_of(command.wait), members.into_iter(), FuturesUnordered::new());
        let (mut is_revoked, label) = (false, self.label.as_ref().map(|label| &*label.0));
        loop {
            let reason_to_stop = if is_revoked || call.hang_up.is_cancelled() {
                Some("the call ended")
            } else if self.stop_after_failures.is_some_and(|most| tally.failures >= most.get()) {
                Some("stop_after_failures was reached")
            } else {
                let last_start = call.deadline.map_or(deadline, |last| deadline.min(last - LAST_START));
                (Instant::now() >= last_start).then_some("timeout_seconds ran out before its turn")
            };
            if let Some(reason) = reason_to_stop {
                waiting.by_ref().for_each(|member| tally.skip(member, reason));
            }
            for member in waiting.by_ref().take(concurrency - under_way.len()) {
                let command = Command { wait: LEAST_WAIT.max(deadline - Instant::now()), ..command.clone() };
                let start = Start {
                    manner: Manner::AnsweredLater,
                    label,
                    login_shell: self.login_shell == Some(true),
                    ..Start::new(member.id, command)
                };
                under_way.push(async move { (jobs::start(call, start).await, member) });
            }
            let Some((result, member)) = under_way.next().await else { break };
            if !is_revoked
                && result.as_ref().is_err_and(|error| matches!(error.code, Code::NotFound | Code::AccessRevoked))
            {
                is_revoked =
                    caller.in_account().confirm_access().await.is_err_and(|error| error.code == Code::AccessRevoked);
            }
            tally.add(member, result);
        }
        if is_revoked {
            return Err(Code::AccessRevoked.with(format!(
                "this token stopped working during the call. The command was, or may have been, sent to {} servers, and \
                 was not stopped there. No further server was started.",
                tally.sent
            )));
        }
        if let Some(clearance) = call.clearance.as_ref().filter(|_| tally.sent == 0) {
            clearance.require_unspent()?;
            clearance.give_back(call, Code::Unavailable).await;
        }
        std::mem::take(&mut tally.delivery).note(call).await;
        Ok(FleetResult::new(&tally, self.all_server_ids.unwrap_or(false), room))
    }
}

async fn find(call: &Call, tags: Option<Tags>, ids: Option<Vec<ServerId>>) -> Result<Vec<Member>> {
    let (caller, tags, ids) = (&call.caller, tags.filter(|tags| !tags.is_empty()), ids.filter(|ids| !ids.is_empty()));
    if tags.is_some() == ids.is_some() {
        return Err(Error::invalid("give either tags or server_ids. Nothing ran."));
    }
    let too_many = || Error::invalid(format!("a call may reach {MOST_SERVERS} servers at most. Nothing ran."));
    if ids.as_ref().is_some_and(|ids| ids.len() > MOST_SERVERS) {
        return Err(too_many());
    }
    let members = sqlx::query_as(
        "SELECT id, name, view_only IS NOT NULL AS is_view_only, requires_approval FROM visible_servers
         WHERE account_id = $1 AND ($2::uuid[] IS NULL OR id = ANY ($2)) AND (tags @> $3 OR id = ANY ($4))
         ORDER BY lower(name), id LIMIT $5",
    );
    let members =
        members.bind(caller.account()).bind(caller.server_list()).bind(tags).bind(&ids).bind(MOST_SERVERS as i64 + 1);
    let members = tokio::time::timeout(Duration::from_secs(10), members.fetch_all(&caller.app.db.pool));
    let members: Vec<Member> = members.await.map_err(Error::database_unavailable)??;
    let is_usable = |id: &ServerId| members.iter().any(|member| member.id == *id && !member.is_view_only);
    match ids.iter().flatten().position(|id| !is_usable(id)) {
        Some(place) => Err(Code::NotFound.with(format!(
            "server_ids[{place}] is no server that this token can act on, so nothing ran. list_servers shows those it can."
        ))),
        None if members.is_empty() => Err(Code::NotFound.with("no server has all of those tags, so nothing ran.")),
        None if members.len() > MOST_SERVERS => Err(too_many()),
        None => Ok(members),
    }
}
