//! Downloads of records and events.

use std::collections::BTreeMap;

use longarm_tests::{Person, Visit};
use serde_json::{Value, json};

use super::sql;

fn csv_rows(text: &str) -> Vec<BTreeMap<String, String>> {
    csv::Reader::from_reader(text.as_bytes()).deserialize().map(Result::unwrap).collect()
}

#[tokio::test]
async fn an_export_of_several_pages_holds_each_record_once() {
    let visit = Visit::start().await;
    visit.run("exit 3").await.ok();
    visit.account.last_closed_record().await;
    sql(
        &visit.longarm,
        "INSERT INTO executions SELECT (jsonb_populate_record(e,
             jsonb_build_object('id', first_id_at(now() - n * interval '1 ms'), 'exit_code', n % 2))).*
         FROM executions e, generate_series(1, 1200) n",
    )
    .await;
    let records = visit.account.records().await;
    assert_eq!(records.len(), 1201);
    let reader = visit.account.token(&["audit:read"]).await.rest;
    let owner = Person::owner(&visit.longarm.public, &visit.account, "owner@example.com").await;

    for lines in [
        reader.get("/api/v1/executions/export?format=jsonl").await,
        owner.get("/account/activity/export?format=jsonl").await,
    ] {
        assert!(lines.page().lines().map(|line| line.parse::<Value>().unwrap()).eq(records.iter().cloned()));
    }
    let as_cell = |value: &Value| value.as_str().map_or_else(|| value.to_string().replace("null", ""), str::to_owned);
    let as_row = |record: &Value| {
        record.as_object().unwrap().iter().map(|(name, value)| (name.clone(), as_cell(value))).collect()
    };
    let rows: Vec<BTreeMap<_, _>> = records.iter().map(as_row).collect();
    assert!(csv_rows(reader.get("/api/v1/executions/export").await.page()) == rows);
    assert_eq!(csv_rows(reader.get("/api/v1/executions/export?outcome=succeeded").await.page()).len(), 600);
}

#[tokio::test]
async fn names_stay_text_in_a_spreadsheet() {
    let visit = Visit::start().await;
    let reader = visit.account.token(&["audit:read"]).await.rest;
    // The first login leaves an event of its own.
    visit.run("true").await.ok();

    for (name, cell) in [
        ("=1+1", "'=1+1"),
        ("+1+1", "'+1+1"),
        ("-1+1", "'-1+1"),
        ("@SUM(1)", "'@SUM(1)"),
        ("a;=1+1", "a;'=1+1"),
        ("a\",=1+1", "a\",=1+1"),
    ] {
        visit.account.change_server(&visit.server, json!({"name": name})).await;
        visit.run("true").await.ok();
        assert!(csv_rows(reader.get("/api/v1/events/export").await.page())[0]["detail"].starts_with(cell), "{name}");
        assert_eq!(csv_rows(reader.get("/api/v1/executions/export").await.page())[0]["server_name"], cell);
        let lines = reader.get("/api/v1/executions/export?format=jsonl").await;
        assert_eq!(lines.page().lines().next().unwrap().parse::<Value>().unwrap()["server_name"], name);
    }
}
