use longarm_tests::{Visit, assert_has, eventually, text_at};
use serde_json::json;

use super::{both_kinds, kinds_of_host};
use crate::AWAIT_GO;

#[tokio::test]
async fn a_job_is_followed_by_cursor_to_its_real_end() {
    let mut visit = Visit::start().await;
    for host in kinds_of_host() {
        visit.move_to(host).await;
        for kind in both_kinds() {
            let mcp = &visit.token.mcp;
            visit.host.sh("rm -f go end").await;
            let command = format!(
                "printf 'one\\320'; {AWAIT_GO}; printf '\\226 rea'; sleep 0.3; echo dy; until [ -e end ]; do sleep 0.05; done
                 echo three; echo bad >&2; exit 7"
            );
            let started = visit.run_with(&command, kind.clone()).await.ok();
            let first = mcp.follow(&started, json!({"wait_for_text": "one"})).await;
            assert_has(&first, json!({"state": "running", "stdout": "one", "exit_code": null, "text_found": true}));
            let nothing = mcp
                .follow(&started, json!({"cursor": first["cursor"], "wait_seconds": 0.2, "wait_for_text": "one"}))
                .await;
            assert_has(&nothing, json!({"stdout": "", "cursor": first["cursor"], "text_found": false}));
            assert_has(&mcp.jobs().await[0], json!({"job_id": started["job_id"], "state": "running"}));

            let (second, ()) = tokio::join!(
                mcp.follow(&started, json!({"cursor": first["cursor"], "wait_for_text": "Ж ready"})),
                visit.host.write("go", "")
            );
            assert_has(&second, json!({"state": "running", "stdout": "Ж ready\n", "text_found": true}));
            let (last, ()) =
                tokio::join!(mcp.follow(&started, json!({"cursor": second["cursor"]})), visit.host.write("end", ""));

            assert_has(
                &last,
                json!({"state": "finished", "exit_code": 7, "stdout": "three\n", "stderr": "bad\n", "more": false}),
            );
            assert_has(&mcp.follow(&started, json!({"tail_chars": 13})).await, json!({"stdout": " ready\nthree\n"}));
            assert_has(&mcp.jobs().await[0], json!({"state": "finished", "exit_code": 7}));
            assert_eq!(visit.account.closed_record(&text_at(&started, "job_id")).await["exit_code"], 7, "{kind}");
        }
    }
}

#[tokio::test]
async fn paging_accounts_for_every_character_of_a_flood() {
    let visit = Visit::start().await;
    let all: String = (1..=2_000_000).map(|number| format!("{number}\n")).collect();
    for kind in both_kinds() {
        visit.host.sh("rm -f go").await;
        let started = visit.run_with(&format!("{AWAIT_GO}; seq 2000000"), kind).await.ok();
        visit.host.write("go", "").await;

        let (mut cursor, mut place, mut skipped) = (started["cursor"].clone(), 0, 0);
        loop {
            let page = visit.token.mcp.follow(&started, json!({"cursor": cursor})).await;
            let (gap, text) = (page["stdout_skipped"].as_u64().unwrap_or(0) as usize, text_at(&page, "stdout"));
            assert!(text.len() <= 64_000 && all[place + gap..].starts_with(&text), "at {place} + {gap}");
            (cursor, place, skipped) = (page["cursor"].clone(), place + gap + text.len(), skipped + gap);
            if page["more"] == false && page["state"] == "finished" {
                break;
            }
        }
        assert!(place == all.len() && skipped > 0 && all.len() - skipped > 256_000, "{place}, {skipped}");
    }
    let spooled: u64 = visit.host.sh("du -sk .longarm | cut -f1").await.trim().parse().unwrap();
    assert!(spooled < 10_500, "{spooled} KiB");
}

#[tokio::test]
async fn a_command_whose_caller_hung_up_is_listed_and_has_its_output() {
    let visit = Visit::start().await;
    let command = format!("echo before; touch started; {AWAIT_GO}; echo after; exit 4");
    tokio::select! {
        result = visit.run(&command) => panic!("returned early: {result:?}"),
        () = visit.host.gets("started") => {}
    }
    let job = eventually("it is listed", async || visit.token.mcp.jobs().await.pop()).await;
    visit.host.write("go", "").await;

    assert_has(&visit.token.mcp.follow(&job, json!({})).await, json!({"exit_code": 4, "stdout": "before\nafter\n"}));
}

#[tokio::test]
async fn a_child_that_holds_the_output_is_a_job_with_the_shells_exit_code() {
    let visit = Visit::start().await;
    let started = visit.run(&format!("({AWAIT_GO}; echo late) & exit 3")).await.ok();
    visit.run(&format!("({AWAIT_GO}; echo late) & exit 3")).await.error("already_running");
    assert_has(
        &visit.token.mcp.follow(&started, json!({"wait_seconds": 0})).await,
        json!({"state": "running", "exit_code": 3}),
    );

    visit.host.write("go", "").await;

    assert_has(
        &visit.token.mcp.follow(&started, json!({})).await,
        json!({"state": "finished", "exit_code": 3, "stdout": "late\n"}),
    );
}

#[tokio::test]
async fn only_the_account_that_started_a_job_reaches_it_and_only_while_it_may_use_the_server() {
    let visit = Visit::start().await;
    let guest = visit.longarm.account("guest").await;
    for (number, kind) in both_kinds().into_iter().enumerate() {
        let share = visit.account.share(&visit.server, &guest, "manage").await;
        let mcp = guest.token(&["servers:exec"]).await.mcp;
        let job =
            json!({"job_id": mcp.run_with(&visit.server, &format!("sleep 60{number}"), kind).await.ok()["job_id"]});
        for tool in ["get_job", "cancel_job"] {
            visit.token.mcp.call(tool, job.clone()).await.error("not_found");
        }
        assert!(visit.token.mcp.jobs().await.is_empty());

        let (waiting, _) = tokio::join!(mcp.call("get_job", job.clone()), async {
            mcp.follow(&job, json!({"wait_seconds": 1})).await;
            guest.operator.delete(&guest.path(&format!("/shares/{share}"))).await.expect(204)
        });

        waiting.error("access_revoked");
        mcp.call("cancel_job", job).await.error("not_found");
        assert!(mcp.jobs().await.is_empty());
    }
}

#[tokio::test]
async fn output_from_before_the_time_out_and_an_unfinished_plain_line_can_be_read() {
    let visit = Visit::start().await;
    let options = json!({"timeout_seconds": 1, "plain_text": true});
    let started = visit.run_with("seq 30000; printf '10%%\\rContinue? '; sleep 600", options).await.ok();

    let prompt = visit.token.mcp.follow(&started, json!({"wait_for_text": "Continue?", "tail_chars": 16})).await;
    assert_has(&prompt, json!({"stdout": "30000\nContinue? ", "text_found": true, "more": false}));
    let middle = visit.token.mcp.follow(&started, json!({"cursor": "64000:0", "wait_seconds": 0})).await;
    assert_has(&middle, json!({"stdout_skipped": null, "more": true}));
}
