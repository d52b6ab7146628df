use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, sqlx::Type)]
#[sqlx(type_name = "text")]
pub enum Scope {
    #[serde(rename = "servers:read")]
    #[sqlx(rename = "servers:read")]
    ServersRead,
    #[serde(rename = "servers:exec")]
    #[sqlx(rename = "servers:exec")]
    ServersExec,
    #[serde(rename = "servers:cli")]
    #[sqlx(rename = "servers:cli")]
    ServersCli,
    #[serde(rename = "servers:write")]
    #[sqlx(rename = "servers:write")]
    ServersWrite,
    #[serde(rename = "audit:read")]
    #[sqlx(rename = "audit:read")]
    AuditRead,
}

impl std::fmt::Display for Scope {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}
