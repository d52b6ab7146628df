//! The keys that can log in as a server's login user.

mod add;
mod list;
mod remove;

pub use self::add::AddSshKey;
pub use self::list::ListSshKeys;
pub use self::remove::RemoveSshKey;
use crate::error::{Code, Error};

const NOT_ASKED: &str = "sshd would not be asked about the key, so only the files have been checked.";

/// For a failure to ask sshd about a change that has been made.
fn unconfirmed(error: Error) -> Error {
    let cause = error.message.trim_end_matches(" The command did not run.");
    Code::OutcomeUnknown
        .with(format!("the key files have been changed, but sshd could not be asked whether that took effect: {cause}"))
}
