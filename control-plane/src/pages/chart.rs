//! Commands over time, and use against the limits.

use maud::{Markup, html};
use serde_json::json;

use super::page::Page;
use crate::accounts::GetAccount;
use crate::error::Result;
use crate::executions::usage;
use crate::limits::Limit;

const RANGES: [(&str, &str, &str, i32, &str); 2] =
    [("", "48 hours", "hour", 48, "%-d %b, %H:00"), ("month", "30 days", "day", 30, "%-d %b")];

pub async fn overview(page: &Page) -> Result<Markup> {
    let cx = page.account()?;
    let (chosen, _, unit, count, label) =
        RANGES.into_iter().find(|range| range.0 == page.field("range")).unwrap_or(RANGES[0]);
    let periods = usage::by_period(cx, unit, count).await?;
    let account = page.read::<GetAccount>(json!({})).await?;
    let (succeeded, failed) =
        periods.iter().fold((0, 0), |(good, bad), period| (good + period.succeeded, bad + period.failed));
    let highest = periods.iter().map(|period| period.succeeded + period.failed).fold(1, i64::max);
    // Anything at all gets a visible sliver.
    let height = |calls: i64| if calls == 0 { 0.0 } else { (100.0 * calls as f64 / highest as f64).max(1.5) };
    let limits = [
        ("Commands", Limit::Commands, account.commands_per_minute),
        ("Tool calls", Limit::Calls, account.calls_per_minute),
    ];
    Ok(html! {
        .overview {
            section.card {
                .heading {
                    h2 { "Calls to servers" }
                    nav.ranges aria-label="Range" {
                        @for (range, name, ..) in RANGES {
                            a href=(page.query_with("range", range)) aria-current=[(range == chosen).then_some("true")] { (name) }
                        }
                    }
                }
                svg.chart viewBox={ "0 0 " (10 * count) " 100" } preserveAspectRatio="none" role="img"
                    aria-label={ (succeeded) " succeeded and " (failed) " did not" } {
                    @for (place, period) in periods.iter().enumerate() {
                        @let (x, good, bad) = (10 * place + 1, height(period.succeeded), height(period.failed));
                        g {
                            title { (period.start.format(label)) ": " (period.succeeded) " succeeded, " (period.failed) " did not" }
                            rect.slot x=(x) y="0" width="8" height="100" {}
                            rect.good x=(x) y=(100.0 - good) width="8" height=(good) {}
                            rect.bad x=(x) y=(100.0 - good - bad) width="8" height=(bad) {}
                        }
                    }
                }
                p.legend {
                    span { @if let Some(first) = periods.first() { (first.start.format(label)) } }
                    span { span.key.good { (succeeded) " succeeded" } span.key.bad { (failed) " did not" } }
                    span { "Now" }
                }
            }
            section.card {
                h2 { "In the last minute" }
                @for (name, limit, most) in limits {
                    @let used = page.app().limiter.used(cx.account, limit).await;
                    label.usage { span { (name) } span { (used) " of " (most) } meter value=(used) max=(most) {} }
                }
            }
        }
    })
}
