//! No record, no command.

use longarm_tests::{Visit, text_at, until};
use serde_json::json;
use sqlx::Executor;

use crate::AWAIT_GO;

#[tokio::test]
async fn a_record_is_there_while_its_command_runs_and_then_gets_the_outcome() {
    let visit = Visit::start().await;
    let command = format!("touch started; {AWAIT_GO}; exit 3 # Ж");

    let (result, running) = tokio::join!(visit.run(&command), async {
        visit.host.gets("started").await;
        let running = visit.account.records().await;
        visit.host.write("go", "").await;
        running
    });

    let result = result.ok();
    let record = visit.account.closed_record(&text_at(&result, "execution_id")).await;
    assert_eq!((&running[0]["id"], &running[0]["state"]), (&record["id"], &json!("running")));
    let fields = ["account_id", "token_id", "tool", "server_id", "exit_code", "command_chars", "duration_ms"];
    let (account, token, server) = (&visit.account.id, &visit.token.id, &visit.server.id);
    assert_eq!(
        json!(fields.map(|field| &record[field])),
        json!([account, token, "run_server_command", server, 3, command.chars().count(), result["duration_ms"]])
    );
}

#[tokio::test]
async fn fingerprints_match_within_an_account_only_and_records_come_newest_first() {
    let visit = Visit::start().await;
    let guest = visit.longarm.account("guest").await;
    visit.account.share(&visit.server, &guest, "manage").await;
    let mut ids = Vec::new();
    for command in ["true"; 51].into_iter().chain(["true "]) {
        ids.insert(0, visit.run(command).await.ok()["execution_id"].take());
    }
    guest.token(&["servers:exec"]).await.mcp.run(&visit.server, "true").await.stdout();

    let (own, guests) = (visit.account.records().await, guest.records().await);

    assert_eq!(own.iter().map(|record| record["id"].clone()).collect::<Vec<_>>(), ids);
    assert_eq!(own[1]["fingerprint"], own[2]["fingerprint"]);
    assert_ne!(own[1]["fingerprint"], own[0]["fingerprint"]);
    assert_ne!(own[1]["fingerprint"], guests[0]["fingerprint"]);
}

#[tokio::test]
async fn nothing_runs_if_the_record_cannot_be_committed() {
    let visit = Visit::start().await;
    visit.run("true").await.stdout();
    visit.account.last_closed_record().await;
    let mut sql = visit.longarm.sql().await;

    sql.execute("ALTER TABLE executions ADD CONSTRAINT broken CHECK (false) NOT VALID").await.unwrap();
    assert!(visit.run("touch m").await.error("unavailable").contains("nothing ran"));

    sql.execute("ALTER TABLE executions DROP CONSTRAINT broken").await.unwrap();
    assert_eq!(visit.run("ls m || true").await.stdout(), "");
}

#[tokio::test]
async fn a_record_whose_commit_came_too_late_is_closed_as_not_run() {
    let visit = Visit::start().await;
    let mut sql = visit.longarm.sql().await;

    sql.execute(
        "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(5); RETURN NEW; END';
         CREATE TRIGGER dawdle BEFORE INSERT ON executions FOR EACH ROW EXECUTE FUNCTION dawdle()",
    )
    .await
    .unwrap();

    // Postgres carries on with the statement that Longarm gave up on.
    visit.run("touch m").await.error("unavailable");

    until("the late record is closed", async || {
        visit.account.records().await.first().is_some_and(|record| record["state"] == "not_run")
    })
    .await;
    assert!(!visit.host.has("m"));
}

#[tokio::test]
async fn retention_drops_only_whole_months_before_the_horizon() {
    let visit = Visit::start().await;
    let mut sql = visit.longarm.sql().await;
    sql.execute(
        "CREATE TABLE executions_2020_01 PARTITION OF executions
         FOR VALUES FROM (first_id_at('2020-01-01Z')) TO (first_id_at('2020-02-01Z'))",
    )
    .await
    .unwrap();
    visit.run("true").await.stdout();

    let mut kept = Vec::new();
    for horizon in ["2019-01-01Z", "2020-01-31Z", "2020-02-01Z"] {
        sqlx::query("SELECT tend_partitions('executions', $1::text::timestamptz)")
            .bind(horizon)
            .execute(&mut sql)
            .await
            .unwrap();
        let exists = sqlx::query_scalar::<_, bool>("SELECT to_regclass('executions_2020_01') IS NOT NULL");
        kept.push(exists.fetch_one(&mut sql).await.unwrap());
    }

    assert_eq!(kept, [true, true, false]);
    assert_eq!(visit.account.records().await.len(), 1);
}
