//! Members and staff, and how they sign in.

mod escalation;
mod links;
mod members;
mod privacy;
mod second_factor;
mod sign_in;

use longarm_tests::{Account, Browser, Longarm, Person};
use sqlx::Executor;

const OWNER: &str = "owner@example.com";

async fn with_owner() -> (Longarm, Account, Person) {
    let longarm = Longarm::start().await;
    let account = longarm.account("acme").await;
    let owner = Person::owner(&longarm.public, &account, OWNER).await;
    (longarm, account, owner)
}

async fn is_signed_in(browser: &Browser) -> bool {
    browser.get("/security").await.status == 200
}

/// Moves a stored time, since a test cannot wait for it.
async fn age(longarm: &Longarm, update: &'static str) {
    assert!(longarm.sql().await.execute(update).await.expect(update).rows_affected() > 0, "{update}");
}
