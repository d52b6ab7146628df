//! Bad requests get a clear error, and nothing runs.

use longarm_tests::{Reply, Visit, text_at};
use reqwest::Method;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

/// Sends some bytes and no more, and returns all that comes back until Longarm closes the connection.
async fn answer_to(visit: &Visit, bytes: String) -> String {
    let mut connection = TcpStream::connect(visit.longarm.public_addr()).await.expect("a connection");
    connection.write_all(bytes.as_bytes()).await.expect("sending");
    let mut answer = Vec::new();
    let _ = connection.read_to_end(&mut answer).await;
    String::from_utf8_lossy(&answer).into_owned()
}

fn head(visit: &Visit, path: &str, framing: &str) -> String {
    format!(
        "POST {path} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\nauthorization: Bearer {}\r\n\
         content-type: application/json\r\n{framing}\r\n\r\n",
        visit.token.secret
    )
}

#[tokio::test]
async fn wrong_and_unknown_fields_are_named_over_mcp_and_rest() {
    let visit = Visit::start().await;
    let exec = format!("/api/v1/servers/{}/exec", visit.server.id);

    for (fields, complaint) in [
        (json!({}), "missing field `command`"),
        (json!({"command": ["ls"]}), "command: invalid type"),
        (json!({"command": "true", "timeout_seconds": "soon"}), "timeout_seconds: invalid type"),
        (json!({"command": "true", "timeout": 5}), "unknown field `timeout`"),
        (json!({"command": "true", "new_login": "x".repeat(100_000)}), "new_login: invalid type"),
    ] {
        let reply = visit.token.rest.post(&exec, fields.clone()).await;
        assert_eq!(reply.problem(), (400, "invalid_input".to_owned()));
        let mut arguments = fields;
        arguments["server_id"] = json!(visit.server.id);
        let text = visit.token.mcp.call("run_server_command", arguments).await.error("invalid_input");
        assert_eq!(text, format!("invalid_input: {}", text_at(&reply.json(), "detail")));
        assert!(text.contains(complaint) && text.len() < 1000, "{text}");
    }
    for (path, code) in [
        ("/api/v1/servers/nowhere", "invalid_server_id"),
        ("/api/v1/servers?cursor=nonsense", "invalid_input"),
        ("/api/v1/servers?limit=0", "invalid_input"),
        ("/api/v1/servers?search=%00", "invalid_input"),
        ("/api/v2/servers", "not_found"),
        (&exec, "method_not_allowed"),
    ] {
        assert_eq!(visit.token.rest.get(path).await.problem().1, code, "{path}");
    }
    assert_eq!(visit.host.connections(), 0);
}

#[tokio::test]
async fn malformed_large_and_slow_requests_are_refused() {
    let visit = Visit::start().await;
    let exec = format!("/api/v1/servers/{}/exec", visit.server.id);

    let refuse_all = async |path: &str| {
        for body in [b"{\"command\": \"true\"".to_vec(), b"[".repeat(10_000), b"\xff\xfe".to_vec(), b"null".to_vec()] {
            let request = visit.token.rest.request(Method::POST, path).header("content-type", "application/json");
            assert_eq!(Reply::to(request.body(body)).await.status, 400, "{path}");
        }
        let wide = visit.token.rest.post(path, json!({"command": "true", "x": vec![[0]; 15_000]})).await;
        assert_eq!(wide.problem(), (413, "too_large".to_owned()));
        let too_much = (8 << 20) + 1;
        let (announced, unannounced, slow_body, slow_head) = tokio::join!(
            answer_to(&visit, head(&visit, path, &format!("content-length: {too_much}"))),
            answer_to(
                &visit,
                head(&visit, path, "transfer-encoding: chunked") + &format!("{too_much:x}\r\n{}", " ".repeat(too_much))
            ),
            answer_to(&visit, head(&visit, path, "content-length: 100") + "{\"command\": \"true\"}"),
            answer_to(&visit, format!("POST {path} HTTP/1.1\r\nhost: loc")),
        );
        for answer in [announced, unannounced] {
            assert!(answer.starts_with("HTTP/1.1 413") && answer.contains("8 MiB"), "{answer}");
        }
        assert!(slow_body.starts_with("HTTP/1.1 408") && slow_body.contains("too_slow"), "{slow_body}");
        assert!(slow_head.starts_with("HTTP/1.1 408"), "{slow_head}");
    };
    tokio::join!(refuse_all("/mcp"), refuse_all(&exec));

    assert_eq!((visit.host.connections(), visit.account.records().await.len()), (0, 0));
}

#[tokio::test]
async fn a_kept_connection_may_rest_longer_than_a_head_may_take() {
    let visit = Visit::start().await;
    let mut connection = TcpStream::connect(visit.longarm.public_addr()).await.unwrap();
    let request =
        |connection| format!("GET /api/v1/servers HTTP/1.1\r\nhost: localhost\r\nconnection: {connection}\r\n\r\n");

    connection.write_all(request("keep-alive").as_bytes()).await.unwrap();
    tokio::time::sleep(std::time::Duration::from_secs(6)).await;
    connection.write_all(request("close").as_bytes()).await.unwrap();

    let mut answers = String::new();
    connection.read_to_string(&mut answers).await.unwrap();
    assert_eq!(answers.matches("HTTP/1.1 401").count(), 2, "{answers}");
}

#[tokio::test]
async fn the_advice_for_a_long_script_runs_all_of_it_and_large_bodies_count_as_several_requests() {
    let visit = Visit::builder().flag("--max-requests-per-account", "3").start().await;
    let script = format!("echo 1\ncat >/dev/null\n# {}\necho 2\n", "\",[".repeat(30_000));

    assert!(visit.run(&script).await.error("invalid_command").ends_with(r#"eval "$(cat)""#));
    assert_eq!(visit.run_with(r#"eval "$(cat)""#, json!({"stdin": script})).await.stdout(), "1\n2\n");

    let exec = format!("/api/v1/servers/{}/exec", visit.server.id);
    let large = visit.token.rest.post(&exec, json!({"command": "true", "stdin": "x".repeat(400_000)})).await;
    assert_eq!(large.problem(), (503, "unavailable".to_owned()));
}
