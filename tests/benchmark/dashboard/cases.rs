//! The requests that are timed, and what each must show.

use anyhow::Result;
use longarm_tests::{Account, Http, Person, Visit};
use reqwest::{Method, RequestBuilder};
use serde_json::json;

use super::history::{COMMON_COMMAND, History};

type Shows = &'static [&'static str];

const TABLE: Shows = &["<table"];
const FORM: Shows = &["<form"];
const NO_RECORD: Shows = &["No record matches"];
/// Whether rare values meet depends on the number of records.
const TABLE_OR_NO_RECORD: Shows = &["<table", "No record matches"];
const ITEMS: Shows = &["\"id\":"];

pub struct Case {
    pub name: String,
    pub request: RequestBuilder,
    /// The reply must hold one of these.
    pub shows: Shows,
}

pub struct Group {
    pub name: &'static str,
    pub cases: Vec<Case>,
}

/// A name, a query, and what it shows alone.
type Filter = (&'static str, String, Shows);

fn page(person: &Person, name: &str, path: &str, shows: Shows) -> Case {
    Case { name: name.to_owned(), request: person.request(Method::GET, path), shows }
}

fn filtered(person: &Person, path: &str, filters: &[Filter]) -> Vec<Case> {
    filters.iter().map(|(name, query, shows)| page(person, name, &format!("{path}?{query}"), shows)).collect()
}

pub async fn all(visit: &Visit, owner: &Person, guest: &Account, history: &mut History) -> Result<Vec<Group>> {
    let staff = Person::staff(&visit.longarm.public, &visit.longarm.operator, "staff@example.com").await;
    let guest_owner = Person::owner(&visit.longarm.public, guest, "guest@example.com").await;
    let support = format!("/support/accounts/{}", visit.account.id);
    let record = history.of_old_record("id").await?;
    let busy_server = history.value("bench.server(0)").await?;
    let deep = format!("cursor={}", history.cursor(&format!("\"{record}\"")).await?);
    let kinds = record_filters(history).await?;

    let common_pages = |person, base: &str| {
        let paths = ["servers", "api-tokens", "activity", "activity?range=month", "audit-log"];
        let lists = paths.map(|path| page(person, path, &format!("{base}/{path}"), TABLE));
        lists.into_iter().chain([page(person, "a record", &format!("{base}/activity/{record}"), &["Execution id"])])
    };
    let forms = ["/account/servers/new", "/account/api-tokens/new", "/account/members", "/security"];
    let customer_pages =
        common_pages(owner, "/account").chain(forms.map(|path| page(owner, path, path, FORM))).chain([
            page(owner, "a server", &format!("/account/servers/{busy_server}"), &["server-0"]),
            page(&guest_owner, "a guest's servers", "/account/servers", TABLE),
            page(&guest_owner, "a guest's activity", "/account/activity", TABLE),
            page(&guest_owner, "a guest's activity on a busy server", "/account/activity?server=server-0", NO_RECORD),
        ]);
    let support_pages = common_pages(&staff, &support).chain([
        page(&staff, "the search form", "/support", FORM),
        page(&staff, "the account", &support, TABLE),
        page(&staff, "the look-up form", &format!("{support}/look-up"), FORM),
    ]);

    let late_server = history.cursor(&format!("[\"server-9000\",\"{busy_server}\"]")).await?;
    let server_filters = [
        ("common name", "search=server".to_owned(), TABLE),
        ("rare name", "search=server-9876".to_owned(), TABLE),
        ("absent name", "search=nowhere".to_owned(), &["No server matches"]),
        ("common tag", "tag=production".to_owned(), TABLE),
        ("rare tag", "tag=rack-499".to_owned(), TABLE),
        ("absent tag", "tag=nowhere".to_owned(), &["No server matches"]),
        ("name and tag", "search=99&tag=staging".to_owned(), TABLE),
        ("deep page", format!("cursor={late_server}"), TABLE),
    ];
    let old_day = history.day(90).await?;
    let event_filters = [
        ("common actor", "actor_kind=token".to_owned(), TABLE),
        ("rare actor", "actor_kind=staff".to_owned(), TABLE),
        ("an old day", format!("since={old_day}&until={old_day}"), TABLE),
        ("absent actor, until an old day", format!("actor_kind=operator&until={old_day}"), &["No event matches"]),
        ("deep page", deep.clone(), TABLE),
    ];
    let mut alone = kinds.concat();
    alone.push(("deep page", deep.clone(), TABLE));

    let groups = [
        ("Customer pages", customer_pages.collect()),
        ("Support pages", support_pages.collect()),
        ("Server filters", filtered(owner, "/account/servers", &server_filters)),
        ("Audit log filters", filtered(owner, "/account/audit-log", &event_filters)),
        ("One record filter", filtered(owner, "/account/activity", &alone)),
        ("Two record filters", pairs(&staff, &format!("{support}/activity"), &kinds)),
        ("Support searches", searches(&staff, history).await?),
        ("Command look-ups", look_ups(&staff, &format!("{support}/look-up")).await),
        ("REST lists", rest_lists(visit, guest, history, &deep).await?),
    ];
    Ok(groups.into_iter().map(|(name, cases)| Group { name, cases }).collect())
}

/// The values of each kind of filter.
async fn record_filters(history: &mut History) -> Result<Vec<Vec<Filter>>> {
    let mut tokens = Vec::new();
    for (name, number, shows) in [
        ("busy token", 1, TABLE),
        ("quiet token", 50, TABLE),
        ("rare token", 90, TABLE),
        ("unused token", 95, NO_RECORD),
    ] {
        tokens.push((name, format!("token_id={}", history.value(&format!("bench.token({number})")).await?), shows));
    }
    let mut fingerprints = Vec::new();
    for (name, bytes, shows) in [
        ("common fingerprint", "SELECT fingerprint FROM bench.scene", TABLE),
        ("occasional fingerprint", "bench.fingerprint(20)", TABLE),
        ("one-off fingerprint", "bench.fingerprint(1001)", TABLE_OR_NO_RECORD),
        ("absent fingerprint", "bench.fingerprint(-5)", NO_RECORD),
    ] {
        let hexadecimal = history.value(&format!("encode(({bytes}), 'hex')")).await?;
        fingerprints.push((name, format!("fingerprint={hexadecimal}"), shows));
    }
    let fixed = |name, query: &str, shows| (name, query.to_owned(), shows);
    let old_day = history.day(90).await?;
    Ok(vec![
        vec![
            fixed("busy server", "server=server-0", TABLE),
            fixed("quiet server", "server=server-30", TABLE),
            fixed("rare server", "server=server-9000", TABLE_OR_NO_RECORD),
            fixed("unused server", "server=server-9999", NO_RECORD),
        ],
        tokens,
        vec![
            fixed("succeeded", "outcome=succeeded", TABLE),
            fixed("failed", "outcome=failed", TABLE),
            fixed("not run", "outcome=not_run", TABLE),
            fixed("unknown", "outcome=unknown", TABLE_OR_NO_RECORD),
            fixed("running", "outcome=running", NO_RECORD),
        ],
        fingerprints,
        vec![
            ("an old day", format!("since={old_day}&until={old_day}"), TABLE),
            ("until an old day", format!("until={old_day}"), TABLE),
        ],
        vec![fixed("by guests", "by_guests=true", TABLE)],
    ])
}

fn pairs(person: &Person, path: &str, kinds: &[Vec<Filter>]) -> Vec<Case> {
    let mut cases = Vec::new();
    for (place, kind) in kinds.iter().enumerate() {
        for (first, first_query, first_shows) in kind {
            for (second, second_query, second_shows) in kinds[place + 1..].iter().flatten() {
                // Guests' tokens and fingerprints are their own business.
                if *second == "by guests" && (first.ends_with("token") || first.ends_with("fingerprint")) {
                    continue;
                }
                let is_empty = [*first_shows, *second_shows].contains(&NO_RECORD);
                let shows = if is_empty { NO_RECORD } else { TABLE_OR_NO_RECORD };
                let url = format!("{path}?{first_query}&{second_query}");
                cases.push(page(person, &format!("{first} + {second}"), &url, shows));
            }
        }
    }
    cases
}

async fn searches(staff: &Person, history: &mut History) -> Result<Vec<Case>> {
    let csrf = staff.csrf().await;
    let texts = [
        ("name", "acme".to_owned(), TABLE),
        ("e-mail", "owner@example.com".to_owned(), TABLE),
        ("server address", "host-9876.invalid".to_owned(), TABLE),
        ("token prefix", "lga_bench050".to_owned(), TABLE),
        ("request id", history.of_old_record("request_id").await?, TABLE),
        ("execution id", history.of_old_record("id").await?, TABLE),
        ("absent id", history.value("gen_random_uuid()").await?, &["No account matches"]),
    ];
    let search = |(name, text, shows): (&str, String, Shows)| Case {
        name: name.to_owned(),
        request: staff.form("/support", &[("text", &text), ("csrf", &csrf)]),
        shows,
    };
    Ok(texts.map(search).into())
}

async fn look_ups(staff: &Person, path: &str) -> Vec<Case> {
    let csrf = staff.csrf().await;
    let commands = [("common", COMMON_COMMAND, TABLE), ("absent", "never run", &["No record of exactly"])];
    let look_up = |(name, command, shows): (&str, &str, Shows)| Case {
        name: name.to_owned(),
        request: staff.form(path, &[("command", command), ("csrf", &csrf)]),
        shows,
    };
    commands.map(look_up).into()
}

async fn rest_lists(visit: &Visit, guest: &Account, history: &mut History, deep: &str) -> Result<Vec<Case>> {
    let scopes = ["servers:read", "audit:read"];
    let mut listed = Vec::new();
    for number in [30, 2000, 9000] {
        listed.push(history.value(&format!("bench.server({number})")).await?);
    }
    let whole = visit.account.token(&scopes).await.rest;
    let narrow = visit.account.token_with(json!({"scopes": scopes, "server_ids": listed})).await.rest;
    let small = guest.token(&scopes).await.rest;
    let list = |name: &str, http: &Http, path: &str| Case {
        name: name.to_owned(),
        request: http.request(Method::GET, &format!("/api/v1/{path}")),
        shows: ITEMS,
    };
    Ok(vec![
        list("servers", &whole, "servers"),
        list("servers by name", &whole, "servers?search=server-9876"),
        list("a token's listed servers", &narrow, "servers"),
        list("a guest's servers", &small, "servers"),
        list("records", &whole, "executions"),
        list("a deep page of records", &whole, &format!("executions?{deep}")),
        list("records of a token's listed servers", &narrow, "executions"),
        list("events", &whole, "events"),
    ])
}
