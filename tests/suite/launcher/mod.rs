//! Getting a command, unchanged, into whatever shell and start-up files a server has.

mod round_trip;
mod shells;
mod start_up;
