use longarm_tests::{Server, SshHost, Visit, assert_has, merged, text_at};
use serde_json::json;
use uuid::Uuid;

const MIB: usize = 1024 * 1024;

#[tokio::test]
async fn the_server_id_comes_from_the_listing() {
    let visit = Visit::start().await;
    let listing = visit.token.mcp.call("list_servers", json!({})).await.ok();
    let run_on = async |id: &str| visit.token.mcp.run(&Server { id: id.to_owned() }, "echo hello").await;

    run_on("nowhere").await.error("invalid_server_id");
    run_on("").await.error("invalid_server_id");
    run_on(&Uuid::new_v4().to_string()).await.error("not_found");
    assert_eq!(visit.host.connections(), 0);
    assert_eq!(run_on(listing["servers"][0]["id"].as_str().unwrap()).await.stdout(), "hello\n");
}

#[tokio::test]
async fn an_invalid_command_never_reaches_the_server() {
    let visit = Visit::start().await;
    for command in ["", " ", "\t\r\n \u{a0}\u{3000}", "touch m\0", &format!("{:<8193}", "touch m")] {
        visit.run(command).await.error("invalid_command");
    }
    assert_eq!(visit.host.connections(), 0);
}

#[tokio::test]
async fn a_command_has_1_to_8192_characters_not_bytes() {
    let visit = Visit::start().await;
    let word = "😀".repeat(8192 - "echo ".len());

    assert_eq!(visit.run(":").await.stdout(), "");
    assert_eq!(
        visit.run_with(&format!("echo {word}"), json!({"max_output_chars": 64_000})).await.stdout(),
        format!("{word}\n")
    );
    visit.run(&format!("echo {word}x")).await.error("invalid_command");
}

#[tokio::test]
async fn a_command_has_any_number_of_lines_and_is_never_filtered() {
    let visit = Visit::start().await;
    let script =
        "mkdir -p old/logs\n\n# tidy up\nrm -rf \\\n  ~/old\ncat <<'END'\nshutdown; $(mkfs) > /dev/sda\nEND\nls";

    assert_eq!(visit.run(script).await.stdout(), "shutdown; $(mkfs) > /dev/sda\n");
    assert_eq!(visit.run(&"echo\n".repeat(1600)).await.stdout(), "\n".repeat(1600));
}

#[tokio::test]
async fn stdin_reaches_the_command_and_then_ends() {
    let visit = Visit::start().await;
    let with = async |command, stdin: &str| visit.run_with(command, json!({"stdin": stdin})).await.ok();

    assert_eq!(with("cat; echo; echo rc=$?", "no final newline").await["stdout"], "no final newline\nrc=0\n");
    assert_eq!(with("cat", "").await["stdout"], "");
    assert_eq!(with("read -r a; read -r b; echo $b $a", "1\n2\n").await["stdout"], "2 1\n");
    assert_eq!(with("bash", "echo a script\nexit 4\n").await["exit_code"], 4);
}

#[tokio::test]
async fn stdin_that_is_never_read_changes_nothing() {
    let mut visit = Visit::start().await;
    let stdin = json!({"stdin": "x".repeat(MIB)});
    for host in [SshHost::builder(), SshHost::builder().without_bash()] {
        visit.move_to(host).await;

        let result = visit.run_with("echo done; exit 5", stdin.clone()).await.ok();
        assert_eq!(
            (&result["exit_code"], &result["stdout"], &result["stderr"]),
            (&json!(5), &json!("done\n"), &json!(""))
        );
        assert_eq!(visit.run_with("sleep 0.1 & wait; echo waited", stdin.clone()).await.stdout(), "waited\n");
        // The child inherits the unread input.
        assert_eq!(
            visit.run_with("exec 3<&0; sleep 600 >/dev/null 2>&1 & echo left", stdin.clone()).await.stdout(),
            "left\n"
        );
    }
}

#[tokio::test]
async fn a_command_with_stdin_is_still_the_sessions_own_shell() {
    let visit = Visit::start().await;

    let result = visit.run_with("cat; kill -9 $$; echo survived", json!({"stdin": "x"})).await.ok();

    assert_eq!((&result["exit_code"], &result["stdout"]), (&json!(-9), &json!("x")));
}

#[tokio::test]
async fn stdin_holds_at_most_1_mib() {
    let visit = Visit::start().await;
    let full = "Ж".repeat(MIB / 2);

    let refusal = visit.run_with("touch m", json!({"stdin": format!("{full}x")})).await.error("invalid_input");
    assert!(refusal.contains("stdin"), "{refusal}");
    assert_eq!(visit.host.connections(), 0);
    assert_eq!(visit.run_with("wc -c", json!({"stdin": full})).await.stdout(), format!("{MIB}\n"));
}

#[tokio::test]
async fn rest_gives_the_same_result_as_mcp() {
    let visit = Visit::start().await;
    let command = "cat; echo oops >&2; exit 3";
    let body = json!({"command": command, "stdin": "0123456789", "max_output_chars": 8});

    let mut rest =
        visit.token.rest.post(&format!("/api/v1/servers/{}/exec", visit.server.id), body.clone()).await.expect(200);
    let mut mcp = visit.run_with(command, body).await.ok();
    for result in [&mut rest, &mut mcp] {
        assert!(result["duration_ms"].take().is_u64() && result["execution_id"].take().is_string());
    }
    assert_eq!(rest, mcp);
    assert_eq!(rest["exit_code"], 3);
}

#[tokio::test]
async fn long_stdin_arrives_where_the_locale_is_read_only() {
    let visit = Visit::to(longarm_tests::SshHost::builder().bashrc("readonly LC_ALL=C.UTF-8")).await;
    let stdin = "é€\n".repeat(5000);
    longarm_tests::assert_has(
        &visit.run_with("cat", json!({"stdin": stdin, "max_output_chars": 64_000})).await.ok(),
        json!({"stdout": stdin, "stderr": ""}),
    );
}

#[tokio::test]
async fn login_shell_finds_what_a_login_puts_on_the_path_and_a_miss_names_it() {
    let mut visit = Visit::start().await;
    let login = "echo Welcome; read -r answer; cd /tmp; export PATH=$HOME/bin:$PATH NOTE='two\nlines'; sleep 600 &";
    let only_interactive = format!("case $- in *i*) ;; *) return ;; esac\n{login}");
    for host in [
        SshHost::builder().file(".profile", login),
        SshHost::builder().file(".profile", ". ~/.bashrc").bashrc(&only_interactive),
        SshHost::builder().file(".profile", format!("{login}\ncase $- in *i*) exec true ;; esac")),
        SshHost::builder().dropbear().busybox().file(".profile", login),
        SshHost::builder().login_shell("/usr/bin/zsh").file(".zshrc", login),
        SshHost::builder()
            .file(".bash_profile", "exec zsh -l")
            .file(".zprofile", "export PATH=~/bin:$PATH NOTE='two\nlines'"),
        SshHost::builder()
            .login_shell("/usr/bin/tcsh")
            .file(".login", "setenv PATH ~/bin:$PATH\nsetenv NOTE 'two\\\nlines'\n"),
    ] {
        let node = "mkdir bin; echo 'echo \"$PWD $NOTE\"; cat' >bin/node-24; chmod +x bin/node-24";
        visit.move_to(host.setup(node)).await;
        for command in ["node-24", "node-24 | cat"] {
            assert!(text_at(&visit.run(command).await.ok(), "note").contains("login_shell"));
        }

        let (options, expected) = (
            json!({"login_shell": true, "stdin": "typed"}),
            json!({"stdout": "/root two\nlines\ntyped", "stderr": ""}),
        );
        assert_has(&visit.run_with("node-24", options.clone()).await.ok(), expected.clone());
        let job = visit.run_with("node-24", merged(options.clone(), json!({"background": true}))).await.ok();
        assert_has(&visit.token.mcp.follow(&job, json!({})).await, expected.clone());
        let fleet = merged(options.clone(), json!({"command": "node-24", "server_ids": [visit.server.id]}));
        assert_eq!(
            visit.token.mcp.call("run_fleet_command", fleet).await.ok()["groups"][0]["stdout"],
            expected["stdout"]
        );
        assert_has(&visit.run_with("absent", options).await.ok(), json!({"exit_code": 127, "note": null}));
    }
}
