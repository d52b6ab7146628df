//! The validated values that operations take.

mod ids;
mod page;
mod text;
mod time;

pub use ids::*;
pub use page::{Cursor, Page, PageSize, json_length};
pub(crate) use text::text_field;
pub use text::{ExternalId, Label, Name, SearchText, Tags, one_line};
pub use time::{Moment, wait};
