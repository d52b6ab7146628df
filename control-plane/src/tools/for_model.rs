//! Defaults for a model. Real clients give up on a call after 60 s and cut a result at 40 to 50 kB, so over MCP, and only
//! where the caller names no value, a call answers sooner and says less.

use std::num::NonZeroUsize;
use std::time::Duration;

use longarm_executor::protocol::MOST_OUTPUT_CHARS;
use tokio::time::Instant;

use crate::operation::Arguments;
use crate::tokens::Caller;

pub const ANSWER_WITHIN: Duration = Duration::from_secs(45);
/// Of that, for noting what happened on the servers.
const WINDING_UP: Duration = Duration::from_secs(1);
/// Of a result's 16,000 bytes of JSON, what its status, ids and note leave for output.
const ROOM: usize = 15_200;
const FIELDS_THAT_NAME_A_WAIT: [&str; 2] = ["timeout_seconds", "wait_seconds"];

/// When the call's work on servers must be over.
pub fn deadline(caller: &Caller, arguments: &Arguments) -> Option<Instant> {
    let applies =
        caller.mcp_id.is_some() && !FIELDS_THAT_NAME_A_WAIT.iter().any(|field| arguments.contains_key(*field));
    applies.then(|| caller.visit.arrived_at + ANSWER_WITHIN - WINDING_UP)
}

/// When the caller is answered even if the work is not over. Sending the answer takes a moment too.
pub fn last_moment(deadline: Instant) -> Instant {
    deadline + WINDING_UP * 9 / 10
}

/// The bytes of JSON that the result's output or items may take, unless the caller has named a size.
pub fn room(caller: &Caller, names_a_size: bool) -> Option<usize> {
    (caller.mcp_id.is_some() && !names_a_size).then_some(ROOM)
}

/// The cap on each stream in characters, and the room for both.
pub fn output_limits(caller: &Caller, named: Option<NonZeroUsize>) -> (usize, Option<usize>) {
    let room = room(caller, named.is_some());
    (named.map(NonZeroUsize::get).or(room).unwrap_or(usize::MAX).min(MOST_OUTPUT_CHARS), room)
}
