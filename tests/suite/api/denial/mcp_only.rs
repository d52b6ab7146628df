//! OAuth tokens and temporary grants work on `/mcp` and nowhere else.

use longarm_tests::{Assistant, Mcp, Person, Visit, text_at};
use serde_json::json;

use super::operator::is_turned_away;
use super::{belongings, routes};

/// An access token and a temporary grant for the visit's account, both seen to work.
pub async fn mcp_only_tokens(Visit { longarm, account, server, .. }: &Visit) -> [String; 2] {
    let person = Person::owner(&longarm.public, account, "connects@example.com").await;
    let connection = Assistant::register(&longarm.public).await.connect(&person, Assistant::EVERYTHING).await;
    let path = account.path(&format!("/servers/{}/grants", server.id));
    let grant = longarm.operator.post(&path, json!({"scopes": ["servers:read", "servers:exec"]})).await.expect(201);
    let tokens = [connection.access, text_at(&grant, "token")];
    for token in &tokens {
        Mcp::new(longarm.public.with_token(token)).run(server, "true").await.stdout();
    }
    tokens
}

#[tokio::test]
async fn every_customer_and_operator_route_refuses_oauth_tokens_and_temporary_grants() {
    let visit = Visit::start().await;
    let (longarm, tokens) = (&visit.longarm, mcp_only_tokens(&visit).await);
    let mut ids = belongings(&visit, &visit.account, &longarm.account("neighbour").await).await;
    (ids["server_id"], ids["staff_id"]) = (json!(visit.server.id), json!(uuid::Uuid::new_v4()));

    for token in &tokens {
        let disguised = longarm.public.with_token(&format!("lga_{}", &token[4..]));
        assert_eq!(disguised.get("/api/v1/servers").await.status, 401);
    }
    for listener in [&longarm.public, &longarm.ops] {
        for route in routes(listener).await {
            for token in &tokens {
                let reply = route.call(&listener.with_token(token), &ids, &json!({})).await;
                assert!(is_turned_away(&reply), "{}: {reply:?}", route.name);
            }
        }
    }
}
