use longarm_tests::{SshHost, Visit, assert_has, text_at, until};
use serde_json::{Value, json};

use super::{kinds_of_host, sleepers};
use crate::AWAIT_GO;

async fn in_background(visit: &Visit, command: &str) -> Value {
    visit.run_with(command, json!({"background": true})).await.ok()
}

#[tokio::test]
async fn a_background_job_survives_kill_9_of_longarm_and_keeps_private_files_without_its_command() {
    let mut visit = Visit::start().await;
    for host in kinds_of_host() {
        visit.move_to(host).await;
        let command = format!("echo $$ >pid; umask; {AWAIT_GO}; cat; head -c 300000 /dev/zero >&2; exit 9 # zebra");
        let started = visit.run_with(&command, json!({"background": true, "stdin": "typed\n"})).await.ok();
        assert_has(&started, json!({"exit_code": null, "timed_out": false}));

        visit.longarm.crash().await;
        let exposed =
            "kill -0 $(cat pid) && grep -rl 'zeb[r]a' .longarm /proc/[0-9]*/cmdline; find .longarm -perm /077";
        assert_eq!(visit.host.sh(&format!("set +e; {exposed}")).await, "");
        visit.host.write("go", "").await;
        visit.longarm.start_again().await;

        assert_has(
            &visit.token.mcp.follow(&started, json!({})).await,
            json!({"state": "finished", "exit_code": 9, "stdout": "0022\ntyped\n"}),
        );
        assert_eq!(visit.account.closed_record(&text_at(&started, "job_id")).await["exit_code"], 9);
    }
}

#[tokio::test]
async fn one_that_fails_at_once_says_so_in_its_first_reply_and_sees_what_a_command_sees() {
    let visit = Visit::to(
        SshHost::builder()
            .bashrc("echo noise; shopt -s extglob\ngreet() { case a in @(a|b)) echo hello;; esac; }; export FROM_RC=1"),
    )
    .await;

    let result = in_background(&visit, "greet; echo $FROM_RC $PWD; no-such-program").await;

    assert_has(&result, json!({"exit_code": 127, "stdout": "hello\n1 /root\n"}));
    assert!(text_at(&result, "stderr").contains("no-such-program: command not found"), "{result}");
    let cut = visit.run_with("yes Ж | head -n 900", json!({"background": true, "max_output_chars": 32})).await.ok();
    assert!(text_at(&cut, "stdout").starts_with(&("Ж\n".repeat(16) + "...[")) && cut["stdout_tail"] == "Ж\n", "{cut}");
    let tidy = in_background(&visit, "trap 'kill 0' EXIT; echo bye").await;
    assert_has(&visit.token.mcp.follow(&tidy, json!({})).await, json!({"state": "finished", "stdout": "bye\n"}));
}

#[tokio::test]
async fn after_a_reboot_it_is_lost_and_never_a_success() {
    let visit = Visit::start().await;
    let polite = in_background(&visit, "trap 'exit 0' TERM; touch ready; while sleep 0.05; do :; done").await;
    visit.host.gets("ready").await;
    visit.host.sh("kill -s TERM -- -1").await;
    visit.host.restart().await;
    assert_has(&visit.token.mcp.follow(&polite, json!({})).await, json!({"state": "lost", "exit_code": null}));
    assert_eq!(visit.account.closed_record(&text_at(&polite, "job_id")).await["state"], "unknown");

    // After a real reboot, another process can have the same pid and even the same start time.
    let lookalike = in_background(&visit, "sleep 601").await;
    visit
        .host
        .sh("cat /proc/sys/kernel/random/uuid >/run/id; mount --bind /run/id /proc/sys/kernel/random/boot_id")
        .await;
    assert_eq!(visit.token.mcp.follow(&lookalike, json!({})).await["state"], "lost");
    assert_has(&visit.token.mcp.cancel(&lookalike).await, json!({"state": "lost", "confirmed": true}));
    assert_eq!(sleepers(&visit.host, 601).await, 1);
}

#[tokio::test]
async fn a_full_disk_refuses_a_new_job_and_costs_a_running_one_only_its_output() {
    let visit = Visit::to(SshHost::builder().setup("mkdir .longarm; mount -t tmpfs -o size=256k tmpfs .longarm")).await;
    let started = in_background(&visit, "head -c 2000000 /dev/zero && exit 6").await;

    let end = visit.token.mcp.follow(&started, json!({"tail_chars": 1})).await;

    assert_has(&end, json!({"state": "finished", "exit_code": 6}));
    assert!(text_at(&end, "stderr").contains("disk was full"), "{end}");
    for key in [json!(null), json!(null), json!("key"), json!("key")] {
        visit.run_with("touch m", json!({"background": true, "idempotency_key": key})).await.error("server_refused");
    }
    assert!(
        visit.run_with("touch m", json!({"background": true})).await.error("server_refused").contains("nothing ran")
    );
    assert!(!visit.host.has("m"));
    assert_eq!(visit.account.last_closed_record().await["state"], "not_run");
}

#[tokio::test]
async fn the_next_job_clears_away_old_and_surplus_ones_but_none_that_runs() {
    let visit = Visit::start().await;
    let (running, ended) = (in_background(&visit, "sleep 602").await, in_background(&visit, "true").await);
    visit.token.mcp.follow(&ended, json!({})).await;
    let ended_dir = format!(".longarm/jobs/{}", text_at(&ended, "job_id"));
    visit.host.sh(&format!("touch -d '8 days ago' .longarm/jobs/*; for n in $(seq 60); do cp -r {ended_dir} .longarm/jobs/copy-$n; done; touch -d '1 hour ago' .longarm/jobs/copy-*")).await;

    in_background(&visit, "sleep 603").await;

    until("50 ended jobs and 2 running ones are left", async || {
        visit.host.sh("ls .longarm/jobs").await.lines().count() == 52
    })
    .await;
    assert!(!visit.host.has(&ended_dir));
    assert_has(&visit.token.mcp.follow(&ended, json!({})).await, json!({"state": "finished", "exit_code": 0}));
    assert_eq!(visit.token.mcp.follow(&running, json!({"wait_seconds": 0})).await["state"], "running");
}

#[tokio::test]
async fn a_stop_answers_a_waiting_get_job_with_the_jobs_state() {
    let mut visit = Visit::start().await;
    let started = visit.run_with("echo a; sleep 600", json!({"background": true})).await.ok();
    let (mcp, account) = (visit.token.mcp.clone(), &visit.account);
    let stop = async {
        longarm_tests::until("it waits", async || account.records().await.len() == 2).await;
        visit.longarm.stop().await
    };

    let (progress, _) = tokio::join!(mcp.follow(&started, json!({"wait_seconds": 300})), stop);

    assert_has(&progress, json!({"state": "running", "stdout": "a\n"}));
}

#[tokio::test]
async fn plain_text_is_searched_and_read_without_its_colour_codes() {
    let visit = Visit::start().await;
    let command = format!(r"printf 'Server \033[32mready\033[3'; {AWAIT_GO}; printf '1m!'");
    let started = visit.run_with(&command, json!({"background": true, "plain_text": true})).await.ok();
    let look = async |more| {
        visit.token.mcp.call("get_job", longarm_tests::merged(json!({"job_id": started["job_id"]}), more)).await.ok()
    };

    let first = look(json!({"wait_for_text": "Server ready"})).await;
    visit.host.write("go", "").await;

    assert_has(&first, json!({"text_found": true, "stdout": "Server ready"}));
    assert_eq!(look(json!({"cursor": first["cursor"]})).await["stdout"], "!");
}
