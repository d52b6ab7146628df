//! Approval by a person.

mod escapes;
mod fleet;
mod lifetime;
mod once;
mod privacy;

use longarm_tests::{Account, Person, Server, ToolResult, Visit};
use serde_json::json;

async fn require(account: &Account, server: &Server) {
    account.change_server(server, json!({"requires_approval": true})).await;
}

/// A visit to a server that requires approval, and a member who can give it.
async fn guarded() -> (Visit, Person) {
    let visit = Visit::start().await;
    require(&visit.account, &visit.server).await;
    let member = Person::member(&visit.longarm.public, &visit.account, "member@example.com").await;
    (visit, member)
}

/// The id in the link of a call that must have been put off.
pub fn approval_id(result: &ToolResult) -> String {
    let text = result.error("approval_required");
    text.split_once("/account/approvals/").expect("a link").1[..36].to_owned()
}

async fn decide(person: &Person, id: &str, verb: &str) {
    person.post(&format!("/account/approvals/{id}/{verb}"), &[]).await.location();
}
