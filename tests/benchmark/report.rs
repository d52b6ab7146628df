//! The figures and the verdicts, as Markdown.

use std::collections::BTreeMap;
use std::fmt;

use crate::cluster::Findings;
use crate::contender::{COMMAND_RUNNERS, Label, Name};
use crate::interfaces::Timings;
use crate::measure::Samples;
use crate::stage::Stage;

pub type Figures = BTreeMap<Name, f64>;
pub type Results = BTreeMap<Name, Samples>;

pub fn each(results: &Results, figure: impl Fn(&Samples) -> f64) -> Figures {
    results.iter().map(|(name, samples)| (*name, figure(samples))).collect()
}

#[derive(Clone, Copy)]
pub enum Target {
    /// The best peer's figure is at least twice Longarm's.
    HalfOfPeer,
    /// Longarm's figure is at least twice the best peer's.
    TwicePeer,
    NoMoreThanPeer,
    /// Like `HalfOfPeer`, but only where the best peer's figure is over this.
    HalfOfPeerOver(f64),
    FasterThan {
        peer: Name,
        times: f64,
    },
    AtMost(f64),
    MsOverFloor(f64),
    PercentOverFloor(f64),
    MbOver {
        baseline: f64,
        allowed: f64,
    },
}

struct Verdict {
    wanted: String,
    measured: String,
    holds: bool,
}

impl Target {
    /// None if a contender that the target speaks of was left out of the run, or the target does not apply.
    fn judge(self, row: &Row) -> Option<Verdict> {
        let Row { figures, show, .. } = row;
        let longarm = *figures.get(&Name::Longarm)?;
        let floor = figures.get(&Name::Floor);
        let peers = Name::PEERS.iter().filter_map(|peer| Some((peer, *figures.get(peer)?)));
        let lowest_peer = peers.clone().min_by(|a, b| a.1.total_cmp(&b.1));
        let against_best_peer = |wanted: &str, advantage: &dyn Fn(f64) -> f64| {
            let ratios = peers.clone().map(|(peer, figure)| (peer, advantage(figure)));
            let (peer, ratio) = ratios.min_by(|a, b| a.1.total_cmp(&b.1))?;
            Some((wanted.to_owned(), format!("{ratio:.2}x better than {}", peer.title()), ratio >= 2.0))
        };
        let (wanted, measured, holds) = match self {
            Self::HalfOfPeer => against_best_peer("half the best peer's", &|peer| peer / longarm)?,
            Self::TwicePeer => against_best_peer("twice the best peer's", &|peer| longarm / peer)?,
            Self::NoMoreThanPeer => {
                let (peer, lowest) = lowest_peer?;
                let measured = format!("{} against {} of {}", show(longarm), show(lowest), peer.title());
                ("no more than the best peer's".to_owned(), measured, longarm <= lowest)
            }
            Self::HalfOfPeerOver(large) => {
                return lowest_peer.filter(|(_, lowest)| *lowest > large).and_then(|_| Self::HalfOfPeer.judge(row));
            }
            Self::FasterThan { peer, times } => {
                let ratio = figures.get(&peer)? / longarm;
                (format!("{times}x faster than {}", peer.title()), format!("{ratio:.2}x"), ratio >= times)
            }
            Self::AtMost(most) => (format!("at most {most}"), show(longarm), longarm <= most),
            Self::MsOverFloor(allowed) => {
                let over = longarm - floor?;
                (format!("at most {allowed} ms over the floor"), format!("{over:+.2} ms"), over <= allowed)
            }
            Self::PercentOverFloor(allowed) => {
                let over = (longarm / floor? - 1.0) * 100.0;
                (format!("at most {allowed}% over the floor"), format!("{over:+.1}%"), over <= allowed)
            }
            Self::MbOver { baseline, allowed } => {
                let over = longarm - baseline;
                (format!("at most {allowed} MB over a small output"), format!("{over:+.1} MB"), over <= allowed)
            }
        };
        Some(Verdict { wanted, measured, holds })
    }
}

struct Row {
    work: String,
    measure: String,
    figures: Figures,
    /// Those that have no figure because they did not find what the work asked for.
    not_found: Vec<Name>,
    show: fn(f64) -> String,
    targets: Vec<Target>,
}

impl Row {
    fn new(work: &str, measure: &str, figures: Figures, targets: &[Target]) -> Self {
        let (work, measure, targets) = (work.into(), measure.into(), targets.to_vec());
        Self { work, measure, figures, not_found: Vec::new(), show: three_digits, targets }
    }

    fn cell(&self, name: &Name) -> String {
        if self.not_found.contains(name) {
            return "not found".to_owned();
        }
        self.figures.get(name).copied().map(self.show).unwrap_or_default()
    }
}

pub struct Report {
    pub commands: Contest,
    pub others: Vec<Contest>,
    pub cluster: Findings,
    pub timings: Vec<Timings>,
}

impl Report {
    pub fn new(stage: &Stage) -> Self {
        Self {
            commands: Contest::among(stage, COMMAND_RUNNERS),
            others: Vec::new(),
            cluster: Findings::default(),
            timings: Vec::new(),
        }
    }
}

/// One table, with a column for each contender.
pub struct Contest {
    contenders: Vec<(Name, &'static str)>,
    rows: Vec<Row>,
}

impl Contest {
    /// Takes those that were chosen for this run, each with its configuration.
    pub fn among(stage: &Stage, contenders: impl IntoIterator<Item = (Name, &'static str)>) -> Self {
        let contenders = contenders.into_iter().filter(|(name, _)| stage.contenders.contains(name)).collect();
        Self { contenders, rows: Vec::new() }
    }

    pub fn names(&self) -> Vec<Name> {
        self.contenders.iter().map(|(name, _)| *name).collect()
    }

    pub fn add_failures(&mut self, work: &str, results: &Results) {
        if results.values().any(|samples| !samples.failures.is_empty()) {
            self.add(work, "% of calls failed", each(results, Samples::failed_percent), &[]);
        }
    }

    pub fn add(&mut self, work: &str, measure: &str, figures: Figures, targets: &[Target]) {
        if !figures.is_empty() {
            self.rows.push(Row::new(work, measure, figures, targets));
        }
    }

    /// Whole numbers, with None for a contender that did not find what the work asked for.
    pub fn add_counts(
        &mut self,
        work: &str,
        measure: &str,
        counts: &BTreeMap<Name, Option<usize>>,
        targets: &[Target],
    ) {
        let figures = counts.iter().filter_map(|(name, count)| Some((*name, (*count)? as f64))).collect();
        let not_found = counts.iter().filter(|(_, count)| count.is_none()).map(|(name, _)| *name).collect();
        if !counts.is_empty() {
            self.rows.push(Row {
                not_found,
                show: |count| count.to_string(),
                ..Row::new(work, measure, figures, targets)
            });
        }
    }
}

pub fn yes_or_no(holds: bool) -> &'static str {
    if holds { "yes" } else { "**no**" }
}

pub fn three_digits(figure: f64) -> String {
    let decimals = usize::from(figure < 100.0) + usize::from(figure < 10.0);
    format!("{figure:.decimals$}")
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let contests = std::iter::once(&self.commands).chain(&self.others);
        contests.filter(|contest| !contest.rows.is_empty()).try_for_each(|contest| writeln!(out, "{contest}"))?;
        self.timings.iter().try_for_each(|timings| writeln!(out, "{timings}"))?;
        self.cluster.fmt(out)
    }
}

impl fmt::Display for Contest {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let cells = |cell: &dyn Fn(&Name) -> String| self.names().iter().map(cell).collect::<Vec<_>>().join(" | ");
        writeln!(out, "| Work | Measure | {} |", cells(&|name| name.title().into()))?;
        writeln!(out, "|---|---|{}", "--:|".repeat(self.contenders.len()))?;
        let mut previous = "";
        for row in &self.rows {
            let work = if row.work == previous { "" } else { &row.work };
            let figures = cells(&|name| row.cell(name));
            writeln!(out, "| {work} | {} | {figures} |", row.measure)?;
            previous = &row.work;
        }

        writeln!(out, "\n| Work | Measure | Target | Longarm | Holds |\n|---|---|---|---|---|")?;
        for row in &self.rows {
            for Verdict { wanted, measured, holds } in row.targets.iter().filter_map(|goal| goal.judge(row)) {
                let holds = yes_or_no(holds);
                writeln!(out, "| {} | {} | {wanted} | {measured} | {holds} |", row.work, row.measure)?;
            }
        }

        writeln!(out)?;
        self.contenders.iter().try_for_each(|(name, setup)| writeln!(out, "- **{}**: {setup}.", name.title()))
    }
}
