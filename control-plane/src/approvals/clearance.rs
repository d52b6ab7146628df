//! Where one call stands with the approval rules of the servers that it reaches.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use tokio::sync::OnceCell;
use uuid::Uuid;

use super::request::Request;
use super::wait::{self, Decided};
use crate::error::{Code, Error, Result};
use crate::fields::{ApprovalId, ServerId};
use crate::gate::Call;
use crate::operation::{Arguments, parse};
use crate::servers::visible;

pub struct Clearance {
    request: Request,
    /// With the name under which this call spends it.
    approval: Option<(ApprovalId, Uuid)>,
    standing: OnceCell<Standing>,
    /// A rule that is switched on halfway must not leave a change of several steps half made.
    begun: Mutex<HashSet<ServerId>>,
    /// How many of its changes, and of its reads, ran or may have.
    sent: [AtomicUsize; 2],
}

enum Standing {
    /// Nobody has been asked, and a server that requires it has somebody asked.
    Unasked,
    /// The call's whole list of servers has been dealt with.
    Decided(Decided),
    /// The call can only be given the outcome of the one that spent its approval.
    Spent,
}

impl Clearance {
    /// Takes `approval_id` out of the arguments.
    pub fn new(tool: &'static str, arguments: &mut Arguments) -> Result<Self> {
        let approval = arguments.shift_remove("approval_id").unwrap_or_default();
        let approval: Option<ApprovalId> =
            parse(approval).map_err(|_| Error::invalid("approval_id: not a UUID. Nothing ran."))?;
        Ok(Self {
            request: Request::new(tool, arguments),
            approval: approval.map(|id| (id, Uuid::now_v7())),
            standing: OnceCell::new(),
            begun: Mutex::default(),
            sent: Default::default(),
        })
    }

    /// `None` leaves it to the server's rule.
    pub async fn verdict(&self, call: &Call, server: ServerId) -> Result<Option<bool>> {
        if self.begun.lock().contains(&server) {
            return Ok(Some(true));
        }
        // A member who acts in the dashboard is who would approve, unless the server is another account's.
        if call.caller.is_person() {
            let found = Box::pin(visible::find(&call.caller.app.db, call.caller.account(), server)).await?;
            return Ok(found.is_some_and(|server| !server.shared).then_some(true));
        }
        let standing = self.standing.get_or_try_init(|| self.redeem(call, std::slice::from_ref(&server)));
        Ok(match standing.await? {
            Standing::Unasked => None,
            Standing::Decided(decided) => decided.granted.contains(&server).then_some(true),
            Standing::Spent => Some(false),
        })
    }

    pub fn has_approval(&self) -> bool {
        self.approval.is_some()
    }

    pub fn is_about_to_send(&self, only_reads: bool) {
        self.sent[usize::from(only_reads)].fetch_add(1, Ordering::Relaxed);
    }

    /// Takes back one `is_about_to_send`.
    pub fn did_not_run(&self, only_reads: bool) {
        self.sent[usize::from(only_reads)].fetch_sub(1, Ordering::Relaxed);
    }

    /// After a call that gave its caller nothing, for this reason: if it provably ran nothing, its approval can be used again.
    pub async fn give_back(&self, call: &Call, reason: Code) {
        let [changes, reads] = self.sent.each_ref().map(|count| count.load(Ordering::Relaxed));
        let is_unused = match reason {
            // The right has ended, and the approval with it.
            Code::AccessRevoked | Code::NotFound => false,
            // Unlike other errors, these tell nothing of what a first step has read.
            Code::Unavailable | Code::SshConnectionFailed | Code::HostKeyChanged | Code::AddressNotAllowed => {
                changes == 0
            }
            _ => changes + reads == 0,
        };
        let may_be_spent = match self.standing.get() {
            Some(standing) => matches!(standing, Standing::Decided(_)),
            None => reason == Code::Unavailable,
        };
        if let Some((id, spender)) = self.approval.filter(|_| is_unused && may_be_spent) {
            wait::give_back(&call.caller.app, id, spender).await;
        }
    }

    pub fn has_begun(&self, server: ServerId) {
        self.begun.lock().insert(server);
    }

    /// Why the call may not act on this server. If nobody has been asked yet, somebody is.
    pub async fn refusal(&self, call: &Call, server: ServerId) -> Error {
        match self.standing.get() {
            None => Code::Forbidden.with(
                "this server's owner approves each action on it, which only an assistant or the API can ask for. Nothing ran.",
            ),
            Some(Standing::Unasked) => self.request.file(call, &[server]).await,
            Some(Standing::Decided(_)) => Code::ApprovalRequired
                .with("this server turned out to require approval, so nothing ran there. Make a call for it alone."),
            Some(Standing::Spent) => spent(),
        }
    }

    /// Deals with all the servers before any is started, and returns those whose owners said no.
    pub async fn for_fleet(&self, call: &Call, servers: &[ServerId], any_requires: bool) -> Result<HashSet<ServerId>> {
        let standing = self.standing.get_or_try_init(|| async {
            match self.redeem(call, servers).await? {
                Standing::Unasked if any_requires => Err(self.request.file(call, servers).await),
                Standing::Unasked => Ok(Standing::Decided(Decided::default())),
                standing => Ok(standing),
            }
        });
        Ok(if let Standing::Decided(decided) = standing.await? { decided.refused.clone() } else { HashSet::new() })
    }

    pub fn require_unspent(&self) -> Result<()> {
        if let Some(Standing::Spent) = self.standing.get() { Err(spent()) } else { Ok(()) }
    }

    async fn redeem(&self, call: &Call, servers: &[ServerId]) -> Result<Standing> {
        let Some((id, spender)) = self.approval else { return Ok(Standing::Unasked) };
        let decided = Box::pin(wait::and_spend(call, id, spender, &self.request.digests(call, servers))).await?;
        Ok(decided.map_or(Standing::Spent, Standing::Decided))
    }
}

fn spent() -> Error {
    Code::ApprovalUsed.with(
        "an earlier call used this approval, and may have run the request. Nothing new ran. Check its effects before \
         asking again, without approval_id.",
    )
}
