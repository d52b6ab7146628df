//! The dashboard, the support console and an export, for one very large account.

mod cases;
mod history;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use longarm_tests::{Person, Reply, Visit};
use reqwest::Method;

use self::cases::{Case, Group};
use self::history::History;
use crate::cluster::{Bound, Findings};
use crate::measure::nearest_rank;
use crate::usage::{peak_memory_mb, reset_peak_memory};

const TARGET_MS: f64 = 50.0;
/// The two look-ups, each made this often, are all that staff may make in a minute.
const ROUNDS: usize = 5;
const EXPORTED: i64 = 1_000_000;

pub async fn measure(records: i64, findings: &mut Findings) -> Result<()> {
    let visit = Visit::start().await;
    let guest = visit.longarm.account("guest").await;
    let started = Instant::now();
    let mut history = History::load(&visit, &guest, records).await?;
    eprintln!("       loaded {records} records in {} s", started.elapsed().as_secs());

    let owner = Person::owner(&visit.longarm.public, &visit.account, "owner@example.com").await;
    let groups = cases::all(&visit, &owner, &guest, &mut history).await?;
    let method = format!(
        "`longarm up` with {records} records over 180 days and 10,000 servers in one account. Each of {} requests \
         was made {ROUNDS} times, and a row gives the median of its group's slowest",
        groups.iter().map(|group| group.cases.len()).sum::<usize>()
    );
    let section = findings.section("Dashboard", method);
    for group in &groups {
        let (case, ms) = slowest(group).await?;
        let measure = format!("{}, ms (slowest of {}: {})", group.name, group.cases.len(), case.name);
        section.judge(&measure, ms, Bound::AtMost(TARGET_MS));
    }

    let pid = visit.longarm.process.pid();
    reset_peak_memory(pid)?;
    owner.get("/account/activity").await.page();
    let before = peak_memory_mb(pid)?;
    // A tenth more, since guests' records are not exported.
    let since = history.day(u32::try_from(EXPORTED * 11 / 10 * 180 / records + 1)?.min(181)).await?;
    let count = format!("SELECT count(*) FROM executions WHERE account_id = owner_id AND id >= first_id_at('{since}')");
    let expected: usize = history.value(&count).await?.parse()?;
    let started = Instant::now();
    let rows = export(&owner, &since).await?;
    ensure!(rows == expected, "the export has {rows} records, not {expected}");
    section.add(&format!("CSV export of {rows} records, rows a second"), rows as f64 / started.elapsed().as_secs_f64());
    section.add("peak MB before the export", before);
    section.judge("peak MB added by the export", peak_memory_mb(pid)? - before, Bound::AtMost(10.0));
    Ok(())
}

async fn slowest(group: &Group) -> Result<(&Case, f64)> {
    let mut medians = Vec::new();
    for case in &group.cases {
        let mut times = Vec::new();
        for _ in 0..ROUNDS {
            times.push(time(case).await.with_context(|| format!("{}: {}", group.name, case.name))?);
        }
        times.sort();
        let ms = nearest_rank(&times, 50).as_secs_f64() * 1e3;
        if ms > TARGET_MS {
            eprintln!("       {ms:.0} ms for {}: {}", group.name, case.name);
        }
        medians.push((case, ms));
    }
    medians.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).context("an empty group")
}

async fn time(case: &Case) -> Result<Duration> {
    let request = case.request.try_clone().context("a request that cannot be repeated")?;
    let started = Instant::now();
    let Reply { status, text, .. } = Reply::try_to(request).await?;
    let took = started.elapsed();
    let is_right = status == 200 && case.shows.iter().any(|wanted| text.contains(wanted));
    ensure!(is_right, "expected one of {:?}, and got {status}: {text}", case.shows);
    Ok(took)
}

/// Counts the records without keeping them.
async fn export(owner: &Person, since: &str) -> Result<usize> {
    let request = owner.request(Method::GET, &format!("/account/activity/export?format=csv&since={since}"));
    let mut response = request.send().await?.error_for_status()?;
    let mut lines = 0;
    while let Some(chunk) = response.chunk().await? {
        lines += String::from_utf8_lossy(&chunk).matches('\n').count();
    }
    lines.checked_sub(1).context("the export has no header")
}
