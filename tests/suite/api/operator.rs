//! Provisioning through the operator API.

use longarm_tests::{Longarm, ReservedPort, SshHost, Visit, text_at};
use serde_json::{Value, json};

use super::run_longarm;

#[tokio::test]
async fn the_committed_openapi_documents_are_current() {
    for api in ["public", "operator"] {
        let committed =
            std::fs::read_to_string(format!("{}/../openapi/{api}.json", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let (_, generated, _) = run_longarm(&["openapi", api]).await;
        assert!(generated == committed, "run `cargo run --bin longarm openapi {api} >openapi/{api}.json`");
    }
}

#[tokio::test]
async fn a_repeated_request_with_an_external_id_makes_nothing_twice() {
    let longarm = Longarm::start().await;
    let post = async |path: &str, body: &Value| longarm.operator.post(path, body.clone()).await;

    let account = json!({"name": "acme", "external_id": "c-1"});
    let (first, second) = tokio::join!(post("/api/v1/accounts", &account), post("/api/v1/accounts", &account));
    assert_eq!(first.expect(201), second.expect(201));
    assert_eq!(post("/api/v1/accounts", &json!({"name": "other", "external_id": "c-1"})).await.status, 409);
    assert_eq!(longarm.operator.get("/api/v1/accounts?external_id=c-1").await.json()["items"], json!([first.json()]));

    let servers = format!("/api/v1/accounts/{}/servers", text_at(&first.json(), "id"));
    let mut server = json!({"name": "web", "host": "web1.example.com", "external_id": "vm-1"});
    assert_eq!(post(&servers, &server).await.expect(201), post(&servers, &server).await.expect(201));
    server["host"] = json!("web2.example.com");
    assert_eq!(post(&servers, &server).await.problem(), (409, "conflict".to_owned()));
    assert_eq!(longarm.operator.get(&servers).await.json()["items"].as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn registering_makes_no_connection_and_reads_fields_as_people_type_them() {
    let (longarm, host) = tokio::join!(Longarm::start(), SshHost::start());
    let account = longarm.account("acme").await;
    let (port, key) = (host.addr().port(), host.host_keys().remove(0));

    let pasted = json!({
        "name": " web ", "host": format!("ssh -p {port} deploy@127.0.0.1 "), "tags": ["Prod; EU", "prod", ""],
        "host_key": format!("[127.0.0.1]:{port} {key}\r\n"),
    });
    let server = longarm.operator.post(&account.path("/servers"), pasted).await.expect(201);
    let plain = longarm.operator.post(&account.path("/servers"), json!({"name": "b", "host": "b.example.com"})).await;

    let fields = ["name", "host", "port", "user", "tags"].map(|field| server[field].clone());
    assert_eq!(json!(fields), json!(["web", "127.0.0.1", port, "deploy", ["eu", "prod"]]));
    assert!(key.starts_with(&text_at(&server, "host_key")));
    assert_eq!((&plain.json()["port"], &plain.json()["user"]), (&json!(22), &json!("root")));
    assert_eq!(host.connections(), 0);
}

#[tokio::test]
async fn an_account_cannot_log_in_to_a_neighbours_server_by_registering_its_address() {
    let visit = Visit::start().await;
    visit.run("true").await.stdout();
    let neighbour = visit.longarm.account("neighbour").await;
    let same_address = neighbour.server_at("theirs", visit.host.addr()).await;

    let result = neighbour.token(&["servers:exec"]).await.mcp.run(&same_address, "touch m").await;

    assert!(result.error("ssh_connection_failed").contains("key refused"));
    assert!(!visit.host.has("m"));
}

#[tokio::test]
async fn servers_are_listed_by_name_in_pages_and_by_filter() {
    let (longarm, port) = (Longarm::start().await, ReservedPort::any());
    let account = longarm.account("acme").await;
    for (name, tags) in [("web2", "web,prod"), ("DB", "prod"), ("web1", "web"), ("web1", ""), ("100%", "")] {
        account.server_with(name, port.addr(), json!({"tags": [tags]})).await;
    }
    let token = account.token(&["servers:read"]).await;
    let names = |page: &Value| {
        page["servers"].as_array().unwrap().iter().map(|server| text_at(server, "name")).collect::<Vec<_>>()
    };

    let (mut pages, mut cursor) = (Vec::new(), Value::Null);
    while pages.is_empty() || !cursor.is_null() {
        let page = token.mcp.call("list_servers", json!({"limit": 3.0, "cursor": cursor})).await.ok();
        pages.push(names(&page));
        cursor = page["next"].clone();
    }

    assert_eq!(pages, [vec!["100%", "DB", "web1"], vec!["web1", "web2"]]);
    assert_eq!(names(&token.rest.get("/api/v1/servers?tags=PROD&tags=web").await.json()), ["web2"]);
    assert_eq!(names(&token.rest.get("/api/v1/servers?search=%25").await.json()), ["100%"]);
    assert_eq!(names(&token.mcp.call("list_servers", json!({"search": "db"})).await.ok()), ["DB"]);
}

#[tokio::test]
async fn a_token_is_shown_once_and_impossible_ones_are_refused() {
    let visit = Visit::start().await;
    let (operator, tokens) = (&visit.longarm.operator, visit.account.path("/tokens"));
    let foreign = visit.longarm.account("other").await.server_at("theirs", visit.host.addr()).await;

    assert!(visit.token.secret.starts_with("lga_"));
    let listed = operator.get(&tokens).await;
    assert!(listed.text.contains(&visit.token.id) && !listed.text.contains(&visit.token.secret));
    for (fields, status) in [
        (json!({"name": "t", "scopes": ["root"]}), 400),
        (json!({"name": "t", "scopes": [], "server_ids": []}), 400),
        (json!({"name": "t", "scopes": [], "server_ids": [foreign.id]}), 404),
        (json!({"name": "t", "scopes": ["servers:write"], "server_ids": [visit.server.id]}), 400),
        (json!({"name": "t", "scopes": [], "expires_at": "2001-01-01"}), 400),
    ] {
        assert_eq!(operator.post(&tokens, fields.clone()).await.status, status, "{fields}");
    }
    let no_rights = visit.account.token(&[]).await;
    assert_eq!(no_rights.mcp.tools().await, [] as [Value; 0]);
    no_rights.mcp.call("list_servers", json!({})).await.error("missing_scope");
}
