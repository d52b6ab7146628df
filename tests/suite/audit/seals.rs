//! What `longarm admin audit verify` finds.

use futures::future::join_all;
use longarm_tests::{Cluster, SshHost, Visit, eventually, text_at, until};
use serde_json::json;
use sqlx::Executor;

use super::{all_sealed, assert_found, sql, verify};

/// Runs a command under a seal of its own, and returns its record's id.
async fn sealed_run(visit: &Visit) -> String {
    let id = text_at(&visit.run("true").await.ok(), "execution_id");
    visit.account.closed_record(&id).await;
    all_sealed(&visit.longarm).await;
    id
}

#[tokio::test]
async fn an_edit_of_any_column_of_a_record_an_event_or_a_seal_is_found() {
    let visit = Visit::start().await;
    sealed_run(&visit).await;
    sealed_run(&visit).await;

    for (table, key) in [("executions", "id"), ("events", "id"), ("seals", "number")] {
        // A label is only the caller's word, which the auditors never see.
        let columns = sqlx::query_as(
            "SELECT column_name::text, udt_name::text FROM information_schema.columns
             WHERE table_name = $1 AND column_name NOT IN ($2, 'label')",
        );
        let columns: Vec<(String, String)> =
            columns.bind(table).bind(key).fetch_all(&mut visit.longarm.sql().await).await.unwrap();
        assert!(columns.len() > 5);
        for (column, kind) in columns {
            let other = match kind.as_str() {
                "uuid" => "gen_random_uuid()",
                "text" | "bytea" => "'other'",
                "int4" | "int8" => "# + 1",
                "bool" => "NOT #",
                "timestamptz" => "# + interval '1 microsecond'",
                _ => "#[2:]",
            };
            let edit =
                format!("UPDATE {table} SET # = {other} WHERE {key} = (SELECT {key} FROM {table} ORDER BY 1 LIMIT 1)");
            assert_found(&visit.longarm, &edit.replace('#', &column), "edited", &[]).await;
        }
    }
    all_sealed(&visit.longarm).await;
}

#[tokio::test]
async fn removed_and_inserted_rows_and_seals_are_found() {
    let visit = Visit::start().await;
    let (record, _) = (sealed_run(&visit).await, sealed_run(&visit).await);
    let copy = |table: &str| {
        format!(
            "CREATE TEMP TABLE copy AS TABLE {table} LIMIT 1; UPDATE copy SET id = first_id_at(now()); INSERT INTO {table} TABLE copy;"
        )
    };

    for (tampering, fault) in [
        (format!("DELETE FROM executions WHERE id = '{record}'"), format!("removed: record {record}")),
        (
            format!("UPDATE executions SET exit_code = NULL WHERE id = '{record}'"),
            format!("outcome of record {record}"),
        ),
        ("DELETE FROM events WHERE action = 'token.created'".into(), "removed: event".into()),
        (copy("executions"), "inserted: record".into()),
        (copy("executions"), "inserted: outcome".into()),
        (copy("events"), "inserted: event".into()),
        ("DELETE FROM seals WHERE number = 1".into(), "removed: seals 1".into()),
        ("DELETE FROM seals WHERE number = (SELECT max(number) - 1 FROM seals)".into(), "removed: seals".into()),
        ("DELETE FROM seals WHERE number = (SELECT max(number) FROM seals)".into(), "inserted".into()),
        // Passing a removal off as retention.
        ("DELETE FROM events; UPDATE seals SET horizon = now(), first_kept = number".into(), "edited: seal".into()),
    ] {
        assert_found(&visit.longarm, &tampering, &fault, &[]).await;
    }
    all_sealed(&visit.longarm).await;

    sql(&visit.longarm, &(copy("events") + "INSERT INTO unsealed SELECT id, 3, 'a guess' FROM copy")).await;
    let sealer_has_seen_it =
        async || sqlx::query("TABLE unsealed").fetch_optional(&mut visit.longarm.sql().await).await.unwrap().is_none();
    until("the queue is empty", sealer_has_seen_it).await;
    assert!(verify(&visit.longarm, &[]).await["faults"].to_string().contains("inserted: event"));
}

#[tokio::test]
async fn a_removed_tail_is_found_with_a_checkpoint_from_the_log() {
    let mut visit = Visit::start().await;
    sealed_run(&visit).await;
    let record = sealed_run(&visit).await;
    visit.longarm.stop().await;
    let logs = visit.longarm.logs();
    let checkpoint = logs.rsplit_once("\"checkpoint\":\"").expect("a checkpoint").1.split('"').next().unwrap();
    let given = ["--checkpoint", checkpoint];
    visit.longarm.start_again().await;
    assert_eq!(verify(&visit.longarm, &given).await["intact"], true);

    sql(
        &visit.longarm,
        &format!("DELETE FROM executions WHERE id = '{record}'; DELETE FROM seals WHERE '{record}' = ANY (ids)"),
    )
    .await;
    assert_eq!(verify(&visit.longarm, &[]).await["intact"], true, "only a checkpoint can show it");
    assert!(verify(&visit.longarm, &given).await["faults"].to_string().contains("no longer reaches checkpoint"));

    // The chain grows back past the checkpoint's number.
    for _ in 0..2 {
        sealed_run(&visit).await;
    }
    assert_eq!(verify(&visit.longarm, &given).await["intact"], false);
}

#[tokio::test]
async fn what_waits_for_the_sealer_is_reported_and_commands_do_not_wait_for_it() {
    let visit = Visit::start().await;
    sealed_run(&visit).await;
    let before = all_sealed(&visit.longarm).await["verified"].as_u64().unwrap();
    let mut holder = visit.longarm.sql().await;
    holder.execute("SELECT pg_advisory_lock(hashtext('longarm sealer'))").await.unwrap();

    visit.run("true").await.ok();
    visit.account.last_closed_record().await;
    visit.account.token(&[]).await;
    let report = verify(&visit.longarm, &[]).await;
    assert_eq!(
        [&report["intact"], &report["verified"], &report["not_yet_sealed"]],
        [&json!(true), &json!(before), &json!(3)]
    );

    drop(holder);
    assert_eq!(all_sealed(&visit.longarm).await["verified"], before + 3);
}

#[tokio::test]
async fn two_replicas_under_load_keep_one_intact_chain() {
    const ROUNDS: usize = 15;
    let (cluster, host) = tokio::join!(Cluster::start(), SshHost::start());
    let account = cluster.account("acme").await;
    let (server, token) = (account.server("web", &host).await, account.token(&["servers:exec"]).await);
    let report = async || {
        let report = cluster.operator.post("/api/v1/audit/verify", json!({})).await.expect(200);
        assert_eq!(report["intact"], true, "{report}");
        report
    };

    let callers = cluster.replicas.iter().cycle().take(6).map(async |replica| {
        for _ in 0..ROUNDS {
            replica.mcp(&token).run(&server, "sleep 0.2").await.ok();
            account.token(&[]).await;
            report().await;
        }
    });
    join_all(callers).await;

    let rows = 2 * 6 * ROUNDS + super::events(&account).await.len();
    let sealed = async || Some(report().await).filter(|report| report["verified"] == rows);
    assert_eq!(eventually("each start, outcome and event is sealed once", sealed).await["not_yet_sealed"], 0);
}
