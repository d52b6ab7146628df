/// Stands for a JSON-RPC request's id. It has 16 bits, which bounds what a token's cancellations can store. Two ids that
/// share one are no worse than two clients that use the same id.
#[derive(Clone, Copy, sqlx::Type)]
#[sqlx(transparent)]
pub struct McpId(i32);

impl McpId {
    pub fn of(id: impl std::fmt::Display) -> Self {
        Self((crc32fast::hash(id.to_string().as_bytes()) & 0xffff) as i32)
    }
}

/// The start of the message for a malformed server id, which has an error code of its own.
pub const NOT_A_SERVER_ID: &str = "not a server's UUID";

macro_rules! ids {
    ($($name:ident: $complaint:expr,)*) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, schemars::JsonSchema, sqlx::Type)]
        #[sqlx(transparent)]
        pub struct $name(pub uuid::Uuid);

        impl $name {
            /// Later ids sort after earlier ones.
            pub fn new() -> Self {
                Self(uuid::Uuid::now_v7())
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(f)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let id = String::deserialize(deserializer).ok().and_then(|text| text.trim().parse().ok());
                id.map(Self).ok_or_else(|| serde::de::Error::custom($complaint))
            }
        }
    )*};
}

ids! {
    AccountId: "not a UUID",
    AgentId: "not a UUID",
    ApprovalId: "not a UUID",
    EventId: "not a UUID",
    InvitationId: "not a UUID",
    MemberId: "not a UUID",
    SignInId: "not a UUID",
    UserId: "not a UUID",
    ExecutionId: "not a UUID",
    ProjectId: "not a UUID",
    RequestId: "not a UUID",
    ServerId: NOT_A_SERVER_ID,
    ShareId: "not a UUID",
    TokenId: "not a UUID",
}
