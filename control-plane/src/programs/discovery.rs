//! Looking for the catalog's programs on a server, without running any.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::catalog::{Source, Standing, compare};
use super::fields::ProgramId;
use super::registry::change_programs;
use crate::actor::{InAccount, Right};
use crate::error::Result;
use crate::fields::ServerId;
use crate::gate::Call;
use crate::operation::Operation;
use crate::script::Script;
use crate::servers::registry::GetOwnServer;
use crate::tokens::Caller;

pub const LOCATE: &str = include_str!("locate.sh");

/// Look for the catalog's programs on one of the account's servers, and add those that the account lacks, disabled.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DiscoverPrograms {
    server_id: ServerId,
}

/// The programs that were found.
#[derive(Serialize, JsonSchema)]
pub struct Discovered {
    pub source: Source,
    pub added: Vec<ProgramId>,
    /// The account has these already, as the catalog has them.
    pub same: Vec<ProgramId>,
    /// Left as they are. A review of the catalog shows how they differ.
    pub differing: Vec<ProgramId>,
    /// Not added, since they were deleted before.
    pub deleted: Vec<ProgramId>,
}

impl Operation for DiscoverPrograms {
    type Context = InAccount;
    type Output = Discovered;
    const DEADLINE: Option<Duration> = Some(Duration::from_secs(80));

    async fn perform(self, cx: &InAccount) -> Result<Discovered> {
        cx.by.actor.require(Right::Owner)?;
        GetOwnServer { server_id: self.server_id }.perform(cx).await?;
        let caller = match cx.by.actor.member() {
            Some(_) => Caller::for_member(cx).await?,
            None => Caller::for_longarm(&cx.by.app, cx.account).await?,
        };
        let (source, offered) = cx.by.app.site.catalog.entries().await;
        let script =
            Script::new().arguments(offered.iter().map(|program| &*program.executable)).then(LOCATE).only_reading();
        let script = script.then(r#"for name; do locate "$name" && printf y || printf n; done"#);
        let answers =
            script.run(&Call::uncounted(caller, "discover_programs"), self.server_id, "discover_programs").await?;
        let found: Vec<_> = offered
            .iter()
            .zip(answers)
            .filter(|(_, answer)| *answer == b'y')
            .map(|(program, _)| program.clone())
            .collect();

        let mut change = change_programs(cx).await?;
        let entries = compare(change.db(), cx, &found).await?;
        for (program, _) in found.iter().zip(&entries).filter(|(_, entry)| entry.state == Standing::Absent) {
            program.save(&mut change).await?;
        }
        let [added, same, differing, deleted] =
            [Standing::Absent, Standing::Same, Standing::Differs, Standing::Deleted].map(|state| {
                entries.iter().filter(|entry| entry.state == state).map(|entry| entry.id.clone()).collect::<Vec<_>>()
            });
        let names: Vec<&str> = added.iter().map(|id| &**id).collect();
        change
            .commit("programs.discovered", self.server_id.0, &format!("added {}: {}", names.len(), names.join(", ")))
            .await?;
        Ok(Discovered { source, added, same, differing, deleted })
    }
}
