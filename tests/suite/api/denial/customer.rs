//! What a customer's token reaches: REST and the tools.

use std::collections::BTreeSet;
use std::time::Duration;

use longarm_tests::{Mcp, Person, Reply, Server, SshHost, Token, Visit, text_at};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};

use super::{Route, SCOPES, routes};
use crate::access::{SOMEBODYS_FINGERPRINT, SOMEBODYS_KEY, SPARE_KEY};

/// What a refusal of a server looks like for an operation.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    /// It names no server, and must show nothing of another tenant.
    Lists,
    /// A view-only server is shown, and not contacted.
    Shows,
    Acts,
    /// It names the record of a command on the server.
    Recalls,
    /// It makes a server.
    Adds,
}

/// A server, and the record of a command on it.
struct Target {
    id: String,
    execution_id: Value,
}

impl Target {
    async fn on(server: &Server, token: &Token) -> Self {
        Self {
            id: server.id.clone(),
            execution_id: token.mcp.run(server, "echo ab >file").await.ok()["execution_id"].take(),
        }
    }

    fn ids(&self) -> Value {
        json!({"server_id": self.id, "execution_id": self.execution_id, "job_id": self.execution_id, "cli": "true"})
    }
}

fn case(name: &str, server: &Target) -> (Reach, Value) {
    match name {
        "list_servers" | "cli_list" | "list_jobs" | "list_executions" | "export_executions" | "list_events"
        | "export_events" => (Reach::Lists, json!({})),
        "get_server" => (Reach::Shows, json!({"server_id": server.id})),
        "run_server_command" => (Reach::Acts, json!({"server_id": server.id, "command": "true"})),
        "run_fleet_command" => (Reach::Acts, json!({"server_ids": [server.id], "command": "true"})),
        "get_job" | "cancel_job" => (Reach::Acts, json!({"job_id": server.execution_id})),
        "read_file" => (Reach::Acts, json!({"server_id": server.id, "path": "file"})),
        "write_file" => (Reach::Acts, json!({"server_id": server.id, "path": "file", "content": "ab"})),
        "edit_file" => {
            (Reach::Acts, json!({"server_id": server.id, "path": "file", "old_text": "a", "new_text": "ac"}))
        }
        "list_ssh_keys" => (Reach::Acts, json!({"server_id": server.id})),
        "add_ssh_key" => (Reach::Acts, json!({"server_id": server.id, "public_key": SOMEBODYS_KEY})),
        "remove_ssh_key" => (Reach::Acts, json!({"server_id": server.id, "fingerprint": SOMEBODYS_FINGERPRINT})),
        "set_server_password_auth" => (Reach::Acts, json!({"server_id": server.id, "enabled": true})),
        "reboot_server" => (Reach::Acts, json!({"server_id": server.id, "wait_seconds": 0})),
        "cli_describe" => (Reach::Acts, json!({"server_id": server.id, "cli": "true"})),
        "cli_execute" => (Reach::Acts, json!({"server_id": server.id, "cli": "true", "command": ""})),
        "create_server" => (Reach::Adds, json!({"name": "new", "host": "web1.example.com"})),
        "update_server" => (Reach::Acts, json!({"name": "renamed"})),
        "delete_server" => (Reach::Acts, json!({})),
        "get_execution" => (Reach::Recalls, json!({})),
        other => panic!("{other} has no case in the denial matrix"),
    }
}

/// The same call over REST and, if it is a tool, over MCP. Each gives its result, or its error's code and text.
async fn both_ways(
    route: &Route,
    is_tool: bool,
    token: &Token,
    server: &Target,
) -> Vec<Result<String, (String, String)>> {
    let (_, fields) = case(&route.name, server);
    let rest = route.call(&token.rest, &server.ids(), &fields).await;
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
    let Visit { longarm, host, account, server, token } = &Visit::start().await;
    let (stranger, viewer) = (longarm.account("stranger").await, longarm.account("viewer").await);
    account.share(server, &viewer, "view").await;
    let serviced_host = SshHost::start().await;
    let serviced = account.server("serviced", &serviced_host).await;
    let project = account.project(server, json!({})).await;
    project.approve("true", json!({})).await;
    project.add(&serviced).await;
    let (server, on_serviced) = (&Target::on(server, token).await, Target::on(&serviced, token).await);
    account.change_server(&serviced, json!({"serviced": true})).await;
    let serviced = on_serviced;
    let missing = Target { id: uuid::Uuid::new_v4().to_string(), execution_id: json!(uuid::Uuid::new_v4()) };
    let person = Person::owner(&longarm.public, account, "owner@example.com").await;
    let traces = async || {
        let servers = longarm.operator.get(&account.path("/servers")).await.expect(200);
        (host.connections(), serviced_host.connections(), account.records().await.len(), servers)
    };
    let before = traces().await;

    let (owner, stranger, viewer) =
        (account.token(&SCOPES).await, stranger.token(&SCOPES).await, viewer.token(&SCOPES).await);
    let listed_scopes: Vec<_> = SCOPES.into_iter().filter(|scope| *scope != "servers:write").collect();
    let elsewhere = account.token_with(json!({"scopes": listed_scopes, "server_ids": [serviced.id]})).await;
    let tools: BTreeSet<_> = owner.mcp.tools().await.iter().map(|tool| text_at(tool, "name")).collect();
    let routes = routes(&longarm.public).await;
    assert!(tools.iter().all(|tool| routes.iter().any(|route| route.name == *tool)), "every tool is a route too");

    let began = Instant::now();
    for (place, route) in routes.iter().enumerate() {
        // An address may show 50 bad tokens at once, and then one a second. Each route is shown two.
        sleep_until(began + Duration::from_secs((2 * place as u64).saturating_sub(46))).await;
        let (name, is_tool, (reach, fields)) = (&route.name, tools.contains(&route.name), case(&route.name, server));
        for anonymous in [longarm.public.clone(), longarm.public.with_token(&longarm.operator_token)] {
            let reply = route.call(&anonymous, &server.ids(), &fields).await;
            assert_eq!(reply.problem(), (401, "unauthenticated".to_owned()), "{name}");
            let reply = Mcp::new(anonymous).request("tools/call", json!({"name": name, "arguments": fields})).await;
            assert_eq!(reply.http.status, 401, "{name}");
        }
        let by_cookie = [
            route.request(&longarm.public, &server.ids(), &fields),
            Mcp::new(longarm.public.clone()).prepare("tools/call", json!({"name": name, "arguments": fields})),
        ];
        for request in by_cookie {
            assert_eq!(Reply::to(request.header("cookie", person.cookie())).await.status, 401, "{name}");
        }

        let scope = route.scope.as_deref().expect("a scope");
        let all_others = account.token(&SCOPES.into_iter().filter(|other| *other != scope).collect::<Vec<_>>()).await;
        assert!(all_others.mcp.tools().await.iter().all(|tool| tool["name"] != **name), "{name}");
        for answer in both_ways(route, is_tool, &all_others, server).await {
            assert_eq!(answer, Err(("missing_scope".to_owned(), format!("this token does not have '{scope}'"))));
        }
        if reach == Reach::Adds {
            continue;
        }

        let absent = both_ways(route, is_tool, &owner, &missing).await;
        let mut refused = vec![(&stranger, server)];
        if name.ends_with("_events") {
            assert_eq!(
                route.call(&elsewhere.rest, &server.ids(), &fields).await.problem(),
                (403, "forbidden".to_owned())
            );
        } else if listed_scopes.contains(&scope) {
            refused.push((&elsewhere, server));
        }
        for view_only in [(&viewer, server), (&owner, &serviced)] {
            match reach {
                Reach::Acts => refused.push(view_only),
                Reach::Recalls if view_only.0.id == viewer.id => refused.push(view_only),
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
    assert_eq!(traces().await, before);

    host.authorize(SPARE_KEY).await;
    for route in &routes {
        let another = account.server_at("another", host.addr()).await;
        project.add(&another).await;
        let server = &Target::on(&another, token).await;
        let only_that_scope = account.token(&[route.scope.as_deref().expect("a scope")]).await;
        host.authorize(SOMEBODYS_KEY).await;
        for (way, answer) in
            both_ways(route, tools.contains(&route.name), &only_that_scope, server).await.iter().enumerate()
        {
            let is_gone =
                way > 0 && answer.as_ref().is_err_and(|(_, text)| text.contains("no key with that fingerprint"));
            assert!(answer.is_ok() || is_gone, "{}: {answer:?}", route.name);
        }
    }
}

#[tokio::test]
async fn a_token_that_may_write_cannot_re_pin_re_address_or_mark_a_server() {
    let Visit { longarm, host, account, server, .. } = &Visit::start().await;
    let (writer, path) = (account.token(&["servers:write"]).await, format!("/api/v1/servers/{}", server.id));
    let stored = async || longarm.operator.get(&account.path("/servers")).await.expect(200);
    let before = stored().await;

    let marks = [("serviced", json!(true)), ("serviced", json!(false)), ("external_id", json!("7"))];
    let address = [
        ("host", json!("web2.example.com")),
        ("port", json!(2222)),
        ("user", json!("deploy")),
        ("sudo", json!(true)),
        ("via_agent", json!(true)),
        ("requires_approval", json!(false)),
    ];
    let pin = [("host_key", json!(host.host_keys()[0])), ("forget_host_key", json!(true))];
    for (field, value) in marks.iter().chain(&address).chain(&pin) {
        let reply = writer.rest.patch(&path, json!({"name": "renamed", *field: value})).await;
        assert!(matches!(reply.status, 400 | 403), "{field}: {}", reply.text);
    }
    for (field, value) in &marks {
        let reply =
            writer.rest.post("/api/v1/servers", json!({"name": "a", "host": "a.example.com", *field: value})).await;
        assert!(matches!(reply.status, 400 | 403), "{field}: {}", reply.text);
    }
    let guest = longarm.account("guest").await;
    account.share(server, &guest, "manage").await;
    let guest = guest.token(&["servers:write"]).await.rest;
    assert_eq!(
        (guest.patch(&path, json!({"name": "mine"})).await.status, guest.delete(&path).await.status),
        (404, 404)
    );
    assert_eq!(stored().await, before);

    assert_eq!(writer.rest.patch(&path, json!({"tags": ["web"]})).await.expect(200)["tags"], json!(["web"]));
}

#[tokio::test]
async fn a_reader_with_a_server_list_sees_the_records_of_just_those_servers() {
    let Visit { host, account, server, token, .. } = &Visit::start().await;
    let listed = Target::on(server, token).await;
    let other = Target::on(&account.server_at("other", host.addr()).await, token).await;
    let reader = account.token_with(json!({"scopes": ["audit:read"], "server_ids": [listed.id]})).await.rest;

    for path in ["/api/v1/executions", "/api/v1/executions/export"] {
        let all = reader.get(path).await;
        assert!(all.page().contains(&listed.id) && !all.text.contains(&other.id), "{path}");
        assert!(!reader.get(&format!("{path}?server_id={}", other.id)).await.page().contains(&other.id), "{path}");
        assert!(matches!(reader.get(&format!("{path}?by_guests=true")).await.status, 400 | 403), "{path}");
    }
}
