//! How ending all of a command's processes went. `cancel.sh` does it.

#[derive(Clone, Debug, PartialEq, strum::Display)]
pub enum Cancellation {
    #[strum(to_string = "None of its processes was left.")]
    NothingLeft,
    #[strum(to_string = "All its processes ended on SIGTERM.")]
    Terminated,
    #[strum(to_string = "All its processes ended, some only on SIGKILL.")]
    Killed,
    #[strum(to_string = "Some of its processes outlived SIGKILL: they belong to another user, or wait on a device.")]
    Survived,
    #[strum(
        to_string = "Its processes could not be looked for: that takes a job that Longarm has followed, on Linux. Check with ps."
    )]
    Unconfirmed,
}

impl Cancellation {
    pub fn of(exit_code: Option<i32>) -> Self {
        match exit_code {
            Some(0) => Self::Terminated,
            Some(100) => Self::NothingLeft,
            Some(101) => Self::Killed,
            Some(102) => Self::Survived,
            _ => Self::Unconfirmed,
        }
    }

    pub fn is_confirmed(&self) -> bool {
        matches!(self, Self::NothingLeft | Self::Terminated | Self::Killed)
    }
}
