//! The cluster's and the dashboard's figures and verdicts, as Markdown. No peer has either, so each row has one figure.

use std::fmt;

use crate::report::{three_digits, yes_or_no};

#[derive(Clone, Copy)]
pub enum Bound {
    AtMost(f64),
    AtLeast(f64),
}

#[derive(Default)]
pub struct Findings(Vec<Section>);

/// The rows of one workload.
pub struct Section {
    work: &'static str,
    method: String,
    rows: Vec<(String, f64, Option<Bound>)>,
}

impl Findings {
    pub fn section(&mut self, work: &'static str, method: String) -> &mut Section {
        let index = self.0.len();
        self.0.push(Section { work, method, rows: Vec::new() });
        &mut self.0[index]
    }
}

impl Section {
    pub fn add(&mut self, measure: &str, figure: f64) {
        self.rows.push((measure.to_owned(), figure, None));
    }

    pub fn judge(&mut self, measure: &str, figure: f64, target: Bound) {
        self.rows.push((measure.to_owned(), figure, Some(target)));
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.0.is_empty() {
            return Ok(());
        }
        writeln!(out, "\n| Work | Measure | Figure | Target | Holds |\n|---|---|--:|---|---|")?;
        for section in &self.0 {
            let mut work = section.work;
            for &(ref measure, figure, target) in &section.rows {
                let (wanted, holds) = match target {
                    Some(Bound::AtMost(most)) => (format!("at most {most}"), yes_or_no(figure <= most)),
                    Some(Bound::AtLeast(least)) => (format!("at least {least}"), yes_or_no(figure >= least)),
                    None => Default::default(),
                };
                writeln!(out, "| {work} | {measure} | {} | {wanted} | {holds} |", three_digits(figure))?;
                work = "";
            }
        }
        writeln!(out)?;
        self.0.iter().try_for_each(|Section { work, method, .. }| writeln!(out, "- **{work}**: {method}."))
    }
}
