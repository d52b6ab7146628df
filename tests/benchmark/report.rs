//! The figures and the verdicts, as Markdown.

use std::collections::BTreeMap;
use std::fmt;

use crate::cluster::Findings;
use crate::contender::{Label, Name};

pub type Figures = BTreeMap<Name, f64>;

#[derive(Clone, Copy)]
pub enum Target {
    /// The best peer's figure is at least twice Longarm's.
    HalfOfPeer,
    /// Longarm's figure is at least twice the best peer's.
    TwicePeer,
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
    /// None if a contender that the target speaks of was left out of the run.
    fn judge(self, figures: &Figures) -> Option<Verdict> {
        let longarm = *figures.get(&Name::Longarm)?;
        let floor = figures.get(&Name::Floor);
        let against_best_peer = |wanted: &str, advantage: &dyn Fn(f64) -> f64| {
            let ratios = Name::PEERS.iter().filter_map(|peer| Some((peer, advantage(*figures.get(peer)?))));
            let (peer, ratio) = ratios.min_by(|a, b| a.1.total_cmp(&b.1))?;
            Some((wanted.to_owned(), format!("{ratio:.2}x better than {}", peer.title()), ratio >= 2.0))
        };
        let (wanted, measured, holds) = match self {
            Self::HalfOfPeer => against_best_peer("half the best peer's", &|peer| peer / longarm)?,
            Self::TwicePeer => against_best_peer("twice the best peer's", &|peer| longarm / peer)?,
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
    targets: Vec<Target>,
}

pub struct Report {
    contenders: Vec<Name>,
    rows: Vec<Row>,
    pub cluster: Findings,
}

impl Report {
    pub fn new(contenders: &[Name]) -> Self {
        Self { contenders: contenders.to_vec(), rows: Vec::new(), cluster: Findings::default() }
    }

    pub fn add(&mut self, work: &str, measure: &str, figures: Figures, targets: &[Target]) {
        if !figures.is_empty() {
            self.rows.push(Row { work: work.into(), measure: measure.into(), figures, targets: targets.to_vec() });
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
        if !self.rows.is_empty() {
            self.write_contest(out)?;
        }
        self.cluster.fmt(out)
    }
}

impl Report {
    fn write_contest(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let cells = |cell: &dyn Fn(&Name) -> String| self.contenders.iter().map(cell).collect::<Vec<_>>().join(" | ");
        writeln!(out, "| Work | Measure | {} |", cells(&|name| name.title().into()))?;
        writeln!(out, "|---|---|{}", "--:|".repeat(self.contenders.len()))?;
        let mut previous = "";
        for row in &self.rows {
            let work = if row.work == previous { "" } else { &row.work };
            let figures = cells(&|name| row.figures.get(name).copied().map(three_digits).unwrap_or_default());
            writeln!(out, "| {work} | {} | {figures} |", row.measure)?;
            previous = &row.work;
        }

        writeln!(out, "\n| Work | Measure | Target | Longarm | Holds |\n|---|---|---|---|---|")?;
        for row in &self.rows {
            for Verdict { wanted, measured, holds } in row.targets.iter().filter_map(|goal| goal.judge(&row.figures)) {
                let holds = yes_or_no(holds);
                writeln!(out, "| {} | {} | {wanted} | {measured} | {holds} |", row.work, row.measure)?;
            }
        }

        writeln!(out)?;
        self.contenders.iter().try_for_each(|name| writeln!(out, "- **{}**: {}.", name.title(), name.configuration()))
    }
}
