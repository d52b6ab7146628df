//! The people who use the dashboard and the support console, and how they prove who they are.

pub mod invitations;
pub mod links;
pub mod mail;
pub mod members;
pub mod password;
pub mod second_factor;
pub mod sign_ins;
pub mod sso;
pub mod staff;

use sqlx::PgConnection;

use crate::error::{Code, Result};
use crate::fields::{UserId, text_field};

text_field!(Email, email, "minLength": 3, "maxLength": 254);

/// Also as mail programs copy it, with a name before it. Letter case never tells two people apart.
fn email(text: &str) -> Result<String, String> {
    let mailbox = text.trim_start_matches("mailto:").parse::<lettre::message::Mailbox>().ok();
    let address = mailbox.map(|mailbox| mailbox.email.to_string().to_lowercase());
    let plain = |address: &String| address.len() <= 254 && !address.contains(|c: char| c.is_control() || c == '"');
    address.filter(plain).ok_or_else(|| "not an e-mail address".to_owned())
}

/// Finds or makes a user. Staff and customers are never the same user, so staff can never make a token.
async fn user_with(db: &mut PgConnection, email: &str, staff: bool) -> Result<UserId> {
    let user = sqlx::query_scalar(
        "INSERT INTO users (id, email, staff) VALUES ($1, $2, $3)
         ON CONFLICT (email) DO UPDATE SET email = excluded.email WHERE users.staff = excluded.staff RETURNING id",
    );
    let user = user.bind(UserId::new()).bind(email).bind(staff).fetch_optional(db).await?;
    user.ok_or_else(|| Code::Conflict.with("one e-mail address cannot be both support staff and a customer"))
}

/// A random secret for a cookie or a link.
pub fn new_secret() -> Result<String> {
    let random = longarm_executor::secret::random::<32>().map_err(crate::error::Error::internal)?;
    Ok(data_encoding::BASE32_DNSSEC.encode(&random))
}
