//! Traces, metrics, logs and request ids.

use std::collections::BTreeSet;

use longarm_tests::{Cluster, Collector, McpReply, Reply, Span, ToolResult, eventually, text_at};
use reqwest::Method;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{EXECUTIONS, Scene, smallest};

const CLIENT_SPAN: u128 = 0xc11e;
const REPLICA_SPANS: &str = "request postgres redis tool executor.call";
const EXECUTOR_SPANS: &str =
    "executor.serve ssh.shell ssh.lookup ssh.connect ssh.handshake ssh.authenticate ssh.launch ssh.command";
const REPLICA_METRICS: &str = "http_requests_total tool_calls_total tool_call_seconds executors replicas redis_up \
    postgres_errors_total outcomes_queued failovers_total records_swept_total";
const EXECUTOR_METRICS: &str = "running capacity unstored_outcomes executions_total logins_total tickets_refused_total";

#[tokio::test]
async fn a_call_is_one_trace_from_the_client_to_the_ssh_stages() {
    let collector = Collector::start();
    let cluster = Cluster::builder().flag("--otlp-endpoint", &collector.url()).replica_flag("--drain-delay", "0s");
    let mut scene = Scene::on(cluster).await;

    for (trace, way) in [(1, "header"), (2, "_meta"), (3, "REST")] {
        let traceparent = format!("00-{trace:032x}-{CLIENT_SPAN:016x}-01");
        // A new server, so that the call has to log in.
        let server = scene.account.server_with(way, scene.host.addr(), json!({"host": "localhost"})).await;
        let mut params = json!({"name": "run_server_command", "arguments": {"server_id": server.id, "command": "id"}});
        let request = match way {
            "header" => scene.token.mcp.prepare("tools/call", params).header("traceparent", traceparent),
            "_meta" => {
                params["_meta"] = json!({"traceparent": traceparent});
                scene.token.mcp.prepare("tools/call", params)
            }
            _ => {
                let request = scene.token.rest.request(Method::POST, &format!("/api/v1/servers/{}/exec", server.id));
                request.json(&json!({"command": "id"})).header("traceparent", traceparent)
            }
        };
        assert!(Reply::to(request).await.text.contains("uid=0"));
    }
    for node in scene.cluster.executors.iter_mut().chain(&mut scene.cluster.replicas) {
        assert!(node.stop().await.success());
    }

    let spans = collector.spans();
    for trace in 1..=3 {
        let spans: Vec<_> = spans.iter().filter(|span| span.trace == trace).collect();
        for (service, names) in [("longarm", REPLICA_SPANS), ("longarm-executor", EXECUTOR_SPANS)] {
            let found = spans.iter().filter(|span| span.service == service).map(|span| span.name.as_str());
            let found: BTreeSet<_> = found.collect();
            assert!(found.is_superset(&names.split(' ').collect()), "trace {trace} has only {found:?}");
        }
        let parent_of = |span: &Span| spans.iter().find(|other| other.id == span.parent).map(|other| &other.name[..]);
        for span in &spans {
            match span.name.as_str() {
                "request" => assert_eq!(span.parent, CLIENT_SPAN),
                "executor.serve" => assert_eq!(parent_of(span), Some("executor.call")),
                // It is the first to know of a `traceparent` in a large body.
                "mcp" if span.parent == CLIENT_SPAN => {}
                _ => assert!(parent_of(span).is_some(), "{span:?} hangs loose"),
            }
        }
    }
}

#[tokio::test]
async fn metrics_count_calls_and_no_caller_can_add_a_series() {
    let Scene { cluster, host, token, servers, .. } = &Scene::on(smallest()).await;
    let (replica, executor) = (&cluster.replicas[0], &cluster.executors[0]);
    let series_after_a_new_tenant = async || {
        let word = Uuid::new_v4().to_string();
        let account = cluster.account(&word).await;
        let (server, token) = (account.server(&word, host).await, account.token(&["servers:exec"]).await);
        token.mcp.run(&server, &format!("echo {word}; exit {}", word.as_bytes()[0])).await.ok();
        token.mcp.request("tools/call", json!({"name": word})).await.error();
        token.mcp.request(&word, json!({})).await.error();
        token.rest.get(&format!("/api/v1/servers/{word}")).await.problem();
        token.rest.get(&format!("/{word}?{word}")).await.problem();
        Reply::to(token.rest.request(Method::from_bytes(word.as_bytes()).unwrap(), "/api/v1/servers")).await.problem();
        let metrics = replica.metrics().await + &executor.metrics().await;
        assert!([&word, &account.id, &server.id, &token.id].iter().all(|id| !metrics.contains(*id)), "{metrics}");
        let series = metrics.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.rsplit_once(' '));
        series.map(|(series, _)| series.to_owned()).collect::<BTreeSet<_>>()
    };

    // The first scrape is itself a new kind of request.
    series_after_a_new_tenant().await;
    assert_eq!(series_after_a_new_tenant().await, series_after_a_new_tenant().await);

    for (node, prefix, names) in
        [(replica, "longarm", REPLICA_METRICS), (executor, "longarm_executor", EXECUTOR_METRICS)]
    {
        let metrics = node.metrics().await;
        for name in names.split(' ') {
            assert!(metrics.contains(&format!("# TYPE {prefix}_{name} ")), "no {name} in {metrics}");
        }
    }
    token.mcp.run(&servers[0], " ").await.error("invalid_command");
    replica.reports(r#"longarm_tool_calls_total{tool="run_server_command",code="invalid_command"}"#, 1).await;
    executor.reports(EXECUTIONS, 4).await;
    executor.reports("longarm_executor_capacity", 4096).await;
    assert_eq!(cluster.public.get("/metrics").await.status, 404);
}

#[tokio::test]
async fn a_request_id_ties_an_error_to_its_json_log_line_and_a_result_to_its_record() {
    let Scene { cluster, account, token, servers, .. } = &Scene::on(Cluster::builder().executors(1)).await;
    let id_of = |reply: &Reply| reply.header("x-request-id").expect("a request id").to_owned();
    let call = async |command: &str| -> McpReply {
        let arguments = json!({"server_id": servers[0].id, "command": command});
        token.mcp.request("tools/call", json!({"name": "run_server_command", "arguments": arguments})).await
    };

    let success = call("true").await;
    let record = account.record(&text_at(&ToolResult(success.result()).ok(), "execution_id")).await;
    assert_eq!(record["request_id"], id_of(&success.http));

    let tool_error = call(" ").await;
    assert_eq!(tool_error.result()["_meta"]["request_id"], id_of(&tool_error.http));
    let rest_error = token.rest.get(&format!("/api/v1/servers/{}", Uuid::new_v4())).await;
    let mut ids = BTreeSet::from([id_of(&success.http), id_of(&tool_error.http)]);
    for problem in [
        &rest_error,
        &cluster.public.post("/mcp", json!({})).await,
        &cluster.public.get("/nowhere").await,
        &cluster.proxy.ops.get("/api/v1/accounts").await,
        &cluster.operator.post("/api/v1/accounts", json!({"nmae": "a"})).await,
    ] {
        assert_eq!(problem.json()["request_id"], id_of(problem), "{problem:?}");
        assert!(ids.insert(id_of(problem)), "an id was used twice");
    }

    for (reply, code) in [(&tool_error.http, "invalid_command"), (&rest_error, "not_found")] {
        let logged = async || cluster.logs().lines().find(|line| line.contains(&id_of(reply))).map(str::to_owned);
        assert!(eventually("the failed call is logged", logged).await.contains(code));
    }
    for line in cluster.logs().lines() {
        let entry: Value = serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
        assert!(entry["level"].is_string() && entry["timestamp"].is_string(), "{line}");
    }
}
