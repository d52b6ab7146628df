//! Every route and tool, tried by everyone who must be refused and by the owner.
//!
//! The lists come from the running product, so a new route or tool fails here until it has a case.

use std::collections::BTreeSet;

use longarm_tests::{Account, Http, Mcp, Reply, Server, SshHost, Token, Visit, text_at};
use reqwest::Method;
use serde_json::{Value, json};

const SCOPES: [&str; 5] = ["servers:read", "servers:exec", "servers:cli", "servers:write", "audit:read"];

struct Route {
    name: String,
    method: Method,
    path: String,
    scope: Option<String>,
}

async fn routes(listener: &Http) -> Vec<Route> {
    let document = listener.get("/api/v1/openapi.json").await.expect(200);
    let paths = document["paths"].as_object().expect("paths");
    let operations = paths.iter().flat_map(|(path, methods)| {
        methods.as_object().expect("methods").iter().map(move |(method, operation)| Route {
            name: text_at(operation, "operationId"),
            method: method.to_uppercase().parse().expect("a method"),
            path: path.clone(),
            scope: operation["security"][0]["bearer"][0].as_str().map(str::to_owned),
        })
    });
    operations.collect()
}

impl Route {
    /// Puts each field where the route wants it; `ids` fill only the path.
    async fn call(&self, client: &Http, ids: &Value, fields: &Value) -> Reply {
        let (mut path, mut fields) = (self.path.clone(), fields.as_object().expect("fields").clone());
        for (name, id) in ids.as_object().expect("ids") {
            if path.contains(&format!("{{{name}}}")) {
                path = path.replace(&format!("{{{name}}}"), id.as_str().expect("an id"));
                fields.remove(name);
            }
        }
        let request = client.request(self.method.clone(), &path);
        let in_query = matches!(self.method, Method::GET | Method::DELETE);
        Reply::to(if in_query { request.query(&fields) } else { request.json(&fields) }).await
    }
}

/// What a refusal of a server looks like for an operation.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    /// It names no server, and must show nothing of another tenant.
    Lists,
    /// A view-only server is shown, and not contacted.
    Shows,
    Acts,
}

fn case(name: &str, server: &Server) -> (Reach, Value) {
    match name {
        "list_servers" => (Reach::Lists, json!({})),
        "get_server" => (Reach::Shows, json!({"server_id": server.id})),
        "run_server_command" => (Reach::Acts, json!({"server_id": server.id, "command": "true"})),
        other => panic!("{other} has no case in the denial matrix"),
    }
}

/// The same call over REST and, if it is a tool, over MCP. Each gives its result, or its error's code and text.
async fn both_ways(
    route: &Route,
    is_tool: bool,
    token: &Token,
    server: &Server,
) -> Vec<Result<String, (String, String)>> {
    let (_, fields) = case(&route.name, server);
    let rest = route.call(&token.rest, &json!({"server_id": server.id}), &fields).await;
    let mut answers = vec![match rest.status {
        200..300 => Ok(rest.text),
        _ => Err((rest.problem().1, text_at(&rest.json(), "detail"))),
    }];
    if is_tool {
        let result = token.mcp.call(&route.name, fields).await;
        answers.push(match result.text().split_once(": ") {
            Some((code, text)) if result.is_error() => Err((code.to_owned(), text.to_owned())),
            _ => Ok(result.text()),
        });
    }
    answers
}

#[tokio::test]
async fn every_customer_route_and_tool_refuses_all_but_the_owner() {
    let Visit { longarm, host, account, server, .. } = &Visit::start().await;
    let (stranger, viewer) = (longarm.account("stranger").await, longarm.account("viewer").await);
    account.share(server, &viewer, "view").await;
    let serviced_host = SshHost::start().await;
    let serviced = account.server("serviced", &serviced_host).await;
    account.change_server(&serviced, json!({"serviced": true})).await;
    let missing = Server { id: uuid::Uuid::new_v4().to_string() };

    let (owner, stranger, viewer) =
        (account.token(&SCOPES).await, stranger.token(&SCOPES).await, viewer.token(&SCOPES).await);
    let listed_scopes: Vec<_> = SCOPES.into_iter().filter(|scope| *scope != "servers:write").collect();
    let elsewhere = account.token_with(json!({"scopes": listed_scopes, "server_ids": [serviced.id]})).await;
    let tools: BTreeSet<_> = owner.mcp.tools().await.iter().map(|tool| text_at(tool, "name")).collect();
    let routes = routes(&longarm.public).await;
    assert!(tools.iter().all(|tool| routes.iter().any(|route| route.name == *tool)), "every tool is a route too");

    for route in &routes {
        let (name, is_tool, (reach, fields)) = (&route.name, tools.contains(&route.name), case(&route.name, server));
        for anonymous in [longarm.public.clone(), longarm.public.with_token(&longarm.operator_token)] {
            let reply = route.call(&anonymous, &json!({"server_id": server.id}), &fields).await;
            assert_eq!(reply.problem(), (401, "unauthenticated".to_owned()), "{name}");
            let reply = Mcp::new(anonymous).request("tools/call", json!({"name": name, "arguments": fields})).await;
            assert_eq!(reply.http.status, 401, "{name}");
        }

        let scope = route.scope.as_deref().expect("a scope");
        let all_others = account.token(&SCOPES.into_iter().filter(|other| *other != scope).collect::<Vec<_>>()).await;
        assert!(all_others.mcp.tools().await.iter().all(|tool| tool["name"] != **name), "{name}");
        for answer in both_ways(route, is_tool, &all_others, server).await {
            assert_eq!(answer, Err(("missing_scope".to_owned(), format!("this token does not have '{scope}'"))));
        }

        let absent = both_ways(route, is_tool, &owner, &missing).await;
        let mut refused = vec![(&stranger, server)];
        if listed_scopes.contains(&scope) {
            refused.push((&elsewhere, server));
        }
        for view_only in [(&viewer, server), (&owner, &serviced)] {
            match reach {
                Reach::Acts => refused.push(view_only),
                _ => assert!(both_ways(route, is_tool, view_only.0, view_only.1).await.iter().all(Result::is_ok)),
            }
        }
        for (token, server) in refused {
            let answers = both_ways(route, is_tool, token, server).await;
            if reach == Reach::Lists {
                assert!(
                    answers.iter().all(|answer| answer.as_ref().is_ok_and(|text| !text.contains(&server.id))),
                    "{name}"
                );
            } else {
                assert!(
                    answers.iter().all(|answer| answer.as_ref().is_err_and(|(code, _)| code == "not_found")),
                    "{name}"
                );
                assert_eq!(answers, absent, "{name} must not tell a foreign server from a missing one");
            }
        }
    }
    assert_eq!((host.connections(), serviced_host.connections(), account.records().await.len()), (0, 0, 0));

    for route in &routes {
        let only_that_scope = account.token(&[route.scope.as_deref().expect("a scope")]).await;
        for answer in both_ways(route, tools.contains(&route.name), &only_that_scope, server).await {
            assert!(answer.is_ok(), "{}: {answer:?}", route.name);
        }
    }
}

/// New things of every kind, so that a deletion spoils no other case.
async fn belongings(visit: &Visit, account: &Account, neighbour: &Account) -> Value {
    let server = account.server("own", &visit.host).await;
    let token = account.token(&["servers:exec"]).await;
    let offered = neighbour.server_at("offered", visit.host.addr()).await;
    json!({
        "account_id": account.id,
        "server_id": server.id,
        "token_id": token.id,
        "share_id": neighbour.offer(&offered, account, "view").await,
        "execution_id": token.mcp.run(&server, "true").await.ok()["execution_id"],
    })
}

#[tokio::test]
async fn every_operator_route_needs_the_operator_token_and_stays_in_its_account() {
    let visit = Visit::start().await;
    let (longarm, neighbour, stranger) = (&visit.longarm, &visit.account, visit.longarm.account("stranger").await);

    for route in routes(&longarm.ops).await {
        let ids = belongings(&visit, &longarm.account("tenant").await, neighbour).await;
        let fields = match route.name.as_str() {
            "accounts_create" => json!({"name": "new"}),
            "servers_create" => json!({"name": "new", "host": "web1.example.com"}),
            "shares_create" => json!({"with_account_id": neighbour.id, "access": "view"}),
            "tokens_create" => json!({"name": "new", "scopes": []}),
            _ => json!({}),
        };
        for outsider in [longarm.ops.clone(), longarm.ops.with_token(&visit.token.secret)] {
            assert_eq!(route.call(&outsider, &ids, &fields).await.status, 401, "{}", route.name);
        }
        let on_the_public_listener = longarm.public.with_token(&longarm.operator_token);
        assert_eq!(route.call(&on_the_public_listener, &ids, &fields).await.status, 404, "{}", route.name);

        let mut foreign = ids.clone();
        foreign["account_id"] = json!(stranger.id);
        if route.path.matches('{').count() > 1 {
            let reply = route.call(&longarm.operator, &foreign, &fields).await;
            assert_eq!(reply.problem(), (404, "not_found".to_owned()), "{}", route.name);
        } else if route.method == Method::GET && route.path.contains("}/") {
            assert_eq!(route.call(&longarm.operator, &foreign, &fields).await.expect(200)["items"], json!([]));
        }

        let reply = route.call(&longarm.operator, &ids, &fields).await;
        assert!((200..300).contains(&reply.status), "{}: {}", route.name, reply.text);
    }
}
