//! A fleet's results, as one that a model can afford to read.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use longarm_executor::fit::{self, Ends};
use longarm_executor::protocol::MOST_OUTPUT_CHARS;
use schemars::JsonSchema;
use serde::Serialize;

use super::tally::{Member, Stream, Tally};
use crate::fields::{ExecutionId, ServerId, json_length};
use crate::tools::output::{hint_if_not_found, notes};

const MOST_NAMED: usize = 20;
const LISTED_OF_MANY: usize = 3;
/// What a cut adds to a stream: its marker, and its group's `truncated` and `job_id`.
const BYTES_OF_A_CUT: usize = 105;

/// How much a result spells out, apart from output.
#[derive(Clone, Copy)]
struct Detail {
    /// Further ones are grouped by their exit code alone. Half as many problems keep their reasons.
    groups: usize,
    /// For each list of servers.
    ids: usize,
    /// For the largest group that succeeded.
    ids_of_the_usual: usize,
}

/// The first that leaves room for output is used.
const DETAILS: [Detail; 5] = [
    Detail { groups: usize::MAX, ids: usize::MAX, ids_of_the_usual: 100 },
    Detail { groups: 40, ids: usize::MAX, ids_of_the_usual: MOST_NAMED },
    Detail { groups: 20, ids: 80, ids_of_the_usual: MOST_NAMED },
    Detail { groups: 12, ids: 20, ids_of_the_usual: LISTED_OF_MANY },
    Detail { groups: 6, ids: LISTED_OF_MANY, ids_of_the_usual: LISTED_OF_MANY },
];

#[derive(Serialize, JsonSchema)]
pub struct FleetResult {
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    /// The command did not run there.
    unreachable: Vec<Problem>,
    skipped: Vec<Problem>,
    /// It may have run there.
    unknown: Vec<Problem>,
    still_running: Vec<Running>,
    /// Distinct results, failures first.
    groups: Vec<Group>,
}

#[derive(Serialize, JsonSchema)]
struct Group {
    exit_code: i32,
    /// Output was cut or left out, so these servers may differ in it.
    #[serde(skip_serializing_if = "Option::is_none")]
    truncated: Option<bool>,
    /// Over MCP, if output was cut or left out: get_job has that of the first server.
    #[serde(skip_serializing_if = "Option::is_none")]
    job_id: Option<ExecutionId>,
    #[serde(flatten)]
    servers: Servers,
    stdout: String,
    stderr: String,
}

#[derive(Serialize, JsonSchema)]
struct Problem {
    reason: String,
    #[serde(flatten)]
    servers: Servers,
}

#[derive(Default, Serialize, JsonSchema)]
struct Servers {
    count: usize,
    server_ids: Vec<ServerId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    names: Option<Vec<String>>,
}

#[derive(Serialize, JsonSchema)]
struct Running {
    server_id: ServerId,
    job_id: ExecutionId,
}

/// A group's output, and a run that had it.
type Output<'a> = (Option<&'a [Stream; 2]>, ExecutionId);

impl FleetResult {
    /// `room` is in bytes of JSON.
    pub fn new(tally: &Tally, all_ids: bool, room: Option<usize>) -> Self {
        let size = |stream: &Stream| match room {
            Some(_) => fit::json_bytes(stream.0.as_bytes()) + fit::json_bytes(stream.2.as_bytes()),
            None => stream.0.chars().count() + stream.2.chars().count(),
        };
        let sizes = |outputs: &[Output]| outputs.iter().flat_map(|(streams, _)| *streams).flatten().map(size).collect();
        let outline = |detail: Detail| {
            let everyone = Detail { ids: usize::MAX, ids_of_the_usual: usize::MAX, ..detail };
            let (result, outputs) = Self::outline(tally, if all_ids { everyone } else { detail });
            let sizes: Vec<usize> = sizes(&outputs);
            let cuts = sizes.iter().filter(|size| **size > BYTES_OF_A_CUT).count() * BYTES_OF_A_CUT;
            let left = room.map(|room| room.saturating_sub(json_length(&result) + cuts));
            (result, outputs, sizes, left)
        };
        let mut chosen = outline(DETAILS[0]);
        for detail in &DETAILS[1..] {
            let (_, _, sizes, left) = &chosen;
            if left.zip(room).is_some_and(|(left, room)| left <= sizes.iter().sum::<usize>().min(room / 2)) {
                chosen = outline(*detail);
            }
        }
        let (mut result, outputs, mut sizes, left) = chosen;
        let left = left.zip(room).map_or(MOST_OUTPUT_CHARS, |(left, room)| left.max(room / 4));
        let share = fit::fair_share(&mut sizes, left);
        for (group, (streams, run)) in result.groups.iter_mut().zip(outputs) {
            let is_whole = |stream: &Stream| stream.1 == 0 && size(stream) <= share;
            let shown = |stream: &Stream| match room {
                _ if is_whole(stream) => stream.0.clone(),
                Some(_) => within_bytes(stream, share.min(size(stream))),
                None => within_chars(stream, share),
            };
            [group.stdout, group.stderr] = streams.map(|streams| streams.each_ref().map(shown)).unwrap_or_default();
            group.truncated = streams.is_none_or(|streams| !streams.iter().all(is_whole)).then_some(true);
            group.job_id = group.truncated.and(room).map(|_| run);
        }
        result
    }

    /// All but the groups' output, which is returned beside it.
    fn outline(tally: &Tally, detail: Detail) -> (Self, Vec<Output<'_>>) {
        let mut all: Vec<_> = (tally.groups.iter())
            .map(|((code, streams), runs)| (*code, streams.as_ref(), runs.iter().collect::<Vec<_>>()))
            .collect();
        let order = |(code, _, runs): &(i32, _, Vec<_>)| (*code == 0, Reverse(runs.len()));
        all.sort_by_key(order);
        let mut by_code = BTreeMap::<_, Vec<_>>::new();
        for (code, _, runs) in all.split_off(detail.groups.min(all.len())) {
            by_code.entry(code).or_default().extend(runs);
        }
        all.extend(by_code.into_iter().map(|(code, runs)| (code, None, runs)));
        all.sort_by_key(order);

        let usual = all.iter().position(|(code, _, runs)| *code == 0 && runs.len() > detail.ids_of_the_usual);
        let (groups, outputs): (Vec<_>, Vec<_>) = (all.into_iter().enumerate())
            .map(|(place, (exit_code, streams, mut runs))| {
                runs.sort_by_cached_key(|(member, _)| (member.name.to_lowercase(), member.id));
                let most = if usual == Some(place) { LISTED_OF_MANY } else { detail.ids };
                let servers = Servers::of(runs.iter().map(|(member, _)| member).collect(), most);
                let (stdout, stderr) = Default::default();
                (Group { exit_code, truncated: None, job_id: None, servers, stdout, stderr }, (streams, runs[0].1))
            })
            .unzip();
        let [unreachable, skipped, unknown] = tally.problems.each_ref().map(|problems| Problem::all(problems, detail));
        let running = tally.still_running.iter().take(detail.ids);
        let still_running: Vec<_> = running.map(|&(server_id, job_id)| Running { server_id, job_id }).collect();

        let lists =
            groups.iter().enumerate().filter(|(place, _)| usual != Some(*place)).map(|(_, group)| &group.servers);
        let problems =
            [&unreachable, &skipped, &unknown].map(|problems| problems.iter().map(|problem| &problem.servers));
        let is_abridged =
            lists.chain(problems.into_iter().flatten()).any(|servers| servers.server_ids.len() < servers.count);
        let of_the_usual = usual.map(|place| {
            let rest = if is_abridged { "." } else { ": it is every server that is not listed elsewhere." };
            format!("The group of {} shows only {LISTED_OF_MANY} ids{rest}", groups[place].servers.count)
        });
        let replayed = format!(
            "For {} of the servers this is the outcome of an earlier call; nothing new ran there.",
            tally.replayed
        );
        let unlisted = format!("It is still running on {} servers, which list_jobs shows.", tally.still_running.len());
        let note = notes([
            of_the_usual.as_deref(),
            is_abridged.then_some(
                "Where count is larger than the list of ids, the rest did not fit. Do not run it again for them: the \
                 dashboard's Activity has each server's outcome.",
            ),
            tally.groups.keys().find_map(|(code, streams)| {
                hint_if_not_found(Some(*code), streams.as_ref().map_or("", |[_, stderr]| &stderr.0))
            }),
            (tally.replayed > 0).then_some(&*replayed),
            (still_running.len() < tally.still_running.len()).then_some(&*unlisted),
            (!still_running.is_empty())
                .then_some("Do not run it again where it is still running: follow it with get_job."),
        ]);
        (Self { note, groups, unreachable, skipped, unknown, still_running }, outputs)
    }
}

impl Problem {
    fn all(by_reason: &BTreeMap<String, Vec<Member>>, detail: Detail) -> Vec<Self> {
        let mut merged = BTreeMap::<_, Vec<_>>::new();
        for (place, (reason, members)) in by_reason.iter().enumerate() {
            let code = reason.split(": ").next().filter(|_| place >= detail.groups / 2);
            merged.entry(code.unwrap_or(reason)).or_default().extend(members);
        }
        let problem = |(reason, members): (&str, _)| Self {
            reason: reason.to_owned(),
            servers: Servers::of(members, detail.ids),
        };
        merged.into_iter().map(problem).collect()
    }
}

impl Servers {
    fn of(mut members: Vec<&Member>, most_ids: usize) -> Self {
        members.sort_by_cached_key(|member| (member.name.to_lowercase(), member.id));
        let names = (members.len() <= MOST_NAMED.min(most_ids))
            .then(|| members.iter().map(|member| member.name.clone()).collect());
        Self {
            count: members.len(),
            server_ids: members.iter().take(most_ids).map(|member| member.id).collect(),
            names,
        }
    }
}

/// Its start and its end, within `share` characters.
fn within_chars((head, omitted, tail): &Stream, share: usize) -> String {
    let (head, tail): (Vec<_>, Vec<_>) = (head.chars().collect(), tail.chars().collect());
    let total = head.len() as u64 + omitted;
    let end = if *omitted == 0 { &head } else { &tail };
    let last = end.len().min(share / 4);
    let first = head.len().min(share - last).min((total - last as u64) as usize);
    joined(&String::from_iter(&head[..first]), &String::from_iter(&end[end.len() - last..]), total)
}

/// The same, within `share` bytes of JSON.
fn within_bytes((head, omitted, tail): &Stream, share: usize) -> String {
    let (start, end) =
        fit::both_ends(Ends { start: head.as_bytes(), end: (*omitted > 0).then_some(tail.as_bytes()) }, share);
    joined(&String::from_utf8_lossy(start), &String::from_utf8_lossy(end), head.chars().count() as u64 + omitted)
}

fn joined(start: &str, end: &str, total_chars: u64) -> String {
    match total_chars.saturating_sub((start.chars().count() + end.chars().count()) as u64) {
        0 => format!("{start}{end}"),
        more => format!("{start}...[truncated, {more} more chars]...{end}"),
    }
}
