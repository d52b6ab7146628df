//! What may run, for whom, and how it is started.

use longarm_tests::{Cluster, SshHost, assert_has, text_at};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::json;

use super::Scene;
use crate::AWAIT_GO;

#[tokio::test]
async fn only_the_exact_words_and_an_exact_list_run() {
    let scene = Scene::start().await;
    let operations = json!([{"command": ""}, {"command": " -a   -1 ", "argument_sets": [["-d", ".ssh"]]}]);
    scene.project.approve("ls", json!({"operations": operations})).await;

    for command in
        ["; touch m", "$(touch m)", "env touch m", "-R", "-a", "-a -1 -d .ssh", "-1 -a", "ls", "-a -1; touch m"]
    {
        scene.execute("ls", json!({"command": command})).await.error("operation_not_allowed");
    }
    for args in [
        json!(["-d"]),
        json!([".ssh", "-d"]),
        json!(["-d", ".ssh", "-R"]),
        json!(["-d .ssh"]),
        json!([""]),
        json!(["-d", ".ssh "]),
    ] {
        let refusal =
            scene.execute("ls", json!({"command": "-a -1", "args": args})).await.error("operation_not_allowed");
        assert!(refusal.contains(r#"[["-d", ".ssh"]]"#), "{refusal}");
    }
    scene.execute("ls", json!({"args": ["-d", ".ssh"]})).await.error("operation_not_allowed");
    for cli in ["ls; touch m", "ls $(touch m)", "env touch m", "ls -R", "l", "/bin/ls", "ls\0"] {
        scene.execute(cli, json!({})).await.error("not_found");
    }
    for field in ["env", "stdin", "timeout_seconds"] {
        scene.execute("ls", json!({field: "1"})).await.error("invalid_input");
    }
    scene.mcp.run(&scene.visit.server, "true").await.error("missing_scope");
    assert_eq!((scene.visit.host.connections(), scene.visit.account.records().await.len()), (0, 0));

    let ran = scene.execute("LS", json!({"command": "-a\t-1\n", "args": ["-d", ".ssh"]})).await.ok();
    assert_has(&ran, json!({"stdout": ".ssh\n", "stderr": "", "exit_code": 0, "timed_out": false, "truncated": false}));
    let record = scene.visit.account.closed_record(&text_at(&ran, "execution_id")).await;
    assert_has(&record, json!({"tool": "cli_execute", "program": "ls", "operation": "-a -1", "exit_code": 0}));
    assert!(!record.to_string().contains(".ssh"));
    assert!(scene.execute("ls", json!({"command": "-a -1"})).await.stdout().contains(".ssh\n"));
}

#[tokio::test]
async fn any_argument_list_arrives_byte_for_byte() {
    let mut scene = Scene::start().await;
    scene.script("words", r#"for word; do printf '%s\0' "$word"; done"#, json!({})).await;
    let piece =
        prop_oneof!["[\\x01-\\x7f]", "[\\x01\\x7f'\"\\\\$`\\n *~-]", "\\PC", Just("x'; touch /root/m; '".to_owned())];
    let lists = vec(vec(vec(piece, 0..12).prop_map(|pieces| pieces.concat()), 1..6), 60);
    let mut lists = lists.new_tree(&mut TestRunner::deterministic()).unwrap().current();
    lists.extend([vec!["'".repeat(3000)], vec!["a=b".into(), "-i".into(), "--".into(), String::new(), "/*".into()]]);
    let operations = json!({"operations": [{"command": "$(x) *", "argument_sets": lists}]});
    scene.visit.account.operator.patch(&scene.visit.account.path("/programs/words"), operations).await.expect(200);

    for host in [None, Some(SshHost::builder().without_bash()), Some(SshHost::builder().busybox())] {
        if let Some(host) = host {
            let script = scene.visit.host.read("words");
            scene.visit.move_to(host.file("/root/words", script).setup("chmod +x /root/words")).await;
            scene.project.add(&scene.visit.server).await;
        }
        for args in &lists {
            let expected: String = args.iter().map(|argument| format!("{argument}\0")).collect();
            assert_eq!(
                scene.execute("words", json!({"command": "$(x) *", "args": args})).await.stdout(),
                format!("$(x)\0*\0{expected}")
            );
        }
        assert!(!scene.visit.host.has("m"));
    }
}

#[tokio::test]
async fn a_program_gets_a_bare_environment_and_no_input_and_only_ssh_gets_more() {
    let bashrc =
        "export SECRET=1 SSH_AUTH_SOCK='/run/my agent' PATH=.:bin:/root/tools:/usr/bin:/bin; env() { echo shadowed; }";
    let scene = Scene::on(SshHost::builder().bashrc(bashrc)).await;
    scene.visit.host.sh("mkdir tools bin; cp /usr/bin/env tools/ssh; cp /bin/echo env; cp /bin/echo bin/absent").await;
    for id in ["env", "ssh", "cat", "absent"] {
        scene.project.approve(id, json!({})).await;
    }

    let bare = "PATH=/root/tools:/usr/bin:/bin\nLANG=C.UTF-8\n";
    assert_eq!(scene.execute("env", json!({})).await.stdout(), bare);
    assert_eq!(
        scene.execute("ssh", json!({})).await.stdout(),
        format!("{bare}HOME=/root\nSSH_AUTH_SOCK=/run/my agent\n")
    );
    assert_eq!(scene.execute("cat", json!({})).await.stdout(), "");
    assert!(scene.execute("absent", json!({})).await.error("server_refused").contains("Nothing ran"));

    scene.script("liar", r"printf '\036directory_not_allowed Nothing ran.'; exit 120", json!({})).await;
    assert_eq!(scene.execute("liar", json!({})).await.ok()["exit_code"], 120);
}

#[tokio::test]
async fn disabling_or_unlinking_stops_the_next_call_and_hides_the_tools() {
    let scene = Scene::start().await;
    let (account, host) = (&scene.visit.account, &scene.visit.host);
    let tools = async || scene.mcp.tools().await.iter().map(|tool| text_at(tool, "name")).collect::<Vec<_>>();
    assert!(tools().await.is_empty());
    scene.script("slow", &format!("HOME=/root; touch began; {AWAIT_GO}; echo done"), json!({})).await;
    assert_eq!(tools().await, ["cli_list", "cli_describe", "cli_execute"]);

    let enable = async |enabled: bool| {
        account.operator.patch(&account.path("/programs/slow"), json!({"enabled": enabled})).await.expect(200)
    };
    let is_out_of_reach = async || {
        scene.execute("slow", json!({})).await.error("not_found");
        assert!(tools().await.is_empty());
        assert_eq!(scene.mcp.call("cli_list", json!({})).await.ok(), json!({"projects": [], "next": null}));
    };
    let meanwhile = async {
        host.gets("began").await;
        enable(false).await;
        is_out_of_reach().await;
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        host.write("go", "").await;
    };
    assert_eq!(tokio::join!(scene.execute("slow", json!({})), meanwhile).0.stdout(), "done\n");

    enable(true).await;
    for part in ["/programs/slow".to_owned(), format!("/servers/{}", scene.visit.server.id)] {
        scene.execute("slow", json!({})).await.stdout();
        account.operator.delete(&scene.project.path(&part)).await.expect(200);
        is_out_of_reach().await;
        account.operator.post(&scene.project.path(&part), json!({})).await.expect(200);
    }
}

#[tokio::test]
async fn on_a_shared_server_the_owners_programs_apply_in_a_cluster_too() {
    let (cluster, host) = tokio::join!(Cluster::start(), SshHost::start());
    let (owner, guest) = (cluster.account("owner").await, cluster.account("guest").await);
    let server = owner.server("web", &host).await;
    let project = owner.project(&server, json!({"name": "Web", "folders": ["/etc", "/root/"]})).await;
    let operations = json!([{"command": "-c 5000000", "argument_sets": [["/dev/zero"]]}]);
    project
        .approve("head", json!({"operations": operations, "description": "Starts", "max_output_bytes": 4 << 20}))
        .await;
    let own = guest.project(&guest.server_at("elsewhere", host.addr()).await, json!({})).await;
    own.approve("id", json!({})).await;
    owner.share(&server, &guest, "manage").await;
    let mcp = guest.token_with(json!({"scopes": ["servers:cli"], "server_ids": [server.id]})).await.mcp;

    assert_eq!(guest.operator.post(&own.path(&format!("/servers/{}", server.id)), json!({})).await.status, 404);
    mcp.call("cli_execute", json!({"server_id": server.id, "cli": "id", "command": ""})).await.error("not_found");
    let listed = json!([{"name": "Web", "clis": [{"id": "head", "description": "Starts"}], "servers": [{"id": server.id, "name": "web"}]}]);
    assert_eq!(mcp.call("cli_list", json!({})).await.ok()["projects"], listed);
    assert_has(
        &mcp.call("cli_describe", json!({"server_id": server.id, "cli": "head"})).await.ok(),
        json!({"operations": operations, "timeout_seconds": 30, "max_output_bytes": 4 << 20,
            "directory_policy": {"all_folders": false, "folders": ["/etc", "/root"]}}),
    );
    let ran = mcp
        .call(
            "cli_execute",
            json!({"server_id": server.id, "cli": "head", "command": "-c 5000000", "args": ["/dev/zero"], "max_output_bytes": 9_000_000}),
        )
        .await
        .ok();
    assert_eq!((text_at(&ran, "stdout").len(), &ran["truncated"]), (4 << 20, &json!(true)));
}

#[tokio::test]
async fn what_cannot_be_registered_is_refused_with_its_cause() {
    let scene = Scene::start().await;
    let account = &scene.visit.account;
    for (fields, cause) in [
        (json!({"executable": "./deploy"}), "absolute path"),
        (json!({"executable": "/usr/bin/bash"}), "shell"),
        (json!({"id": "a b"}), "letters"),
        (json!({"timeout_seconds": 301}), "1 to 300"),
        (json!({"max_output_bytes": 1023}), "1024 to 4194304"),
        (json!({"operations": [{"command": "a b"}, {"command": "a  b"}]}), "twice"),
        (json!({"operations": [{"command": "a", "argument_sets": [["\0"]]}]}), "NUL"),
        (json!({"operations": [{"command": "a", "argument_sets": [["x".repeat(70_000)]]}]}), "64 KiB"),
    ] {
        let program = longarm_tests::merged(json!({"id": "a", "executable": "a"}), fields);
        let reply = account.operator.post(&account.path("/programs"), program).await;
        assert!(reply.status == 400 && reply.text.contains(cause), "{cause}: {}", reply.text);
    }
    assert_eq!(account.operator.patch(&scene.project.path(""), json!({"folders": ["srv"]})).await.status, 400);
    let other = account.project(&account.server_at("other", scene.visit.host.addr()).await, json!({})).await;
    assert_eq!(
        account.operator.post(&other.path(&format!("/servers/{}", scene.visit.server.id)), json!({})).await.status,
        409
    );
}
