//! What people type, and what stands for them, is kept nowhere.

use std::process::Command;

use longarm_tests::{Browser, PASSWORD, Person, Visit};
use serde_json::json;

use super::OWNER;

#[tokio::test]
async fn passwords_cookies_links_and_looked_up_commands_reach_neither_the_data_directory_nor_the_logs() {
    const COMMAND: &str = "okapi4command";
    const WRONG_PASSWORD: &str = "tapir9-wrong-password";
    let Visit { mut longarm, account, token, .. } = Visit::builder().flag("--log-level", "trace").start().await;
    let link =
        longarm.operator.post(&account.path("/invitations"), json!({"email": OWNER, "role": "owner"})).await.link();
    let unused = longarm.operator.post("/api/v1/staff", json!({"email": "later@example.com"})).await.link();
    let visitor = Browser::new(&longarm.public);
    visitor.get(&unused).await.page();
    let owner = Person::accepting(&longarm.public, &link, OWNER).await;
    assert_eq!(visitor.get(&link).await.status, 404);
    assert_eq!(visitor.sign_in(OWNER, WRONG_PASSWORD).await.status, 403);
    assert_eq!(visitor.sign_in(WRONG_PASSWORD, OWNER).await.status, 400);
    let (app, made) = (owner.add_second_factor().await, owner.token(&["servers:read"]).await);
    let staff = Person::staff(&longarm.public, &longarm.operator, "staff@example.com").await;
    staff.post(&format!("/support/accounts/{}/look-up", account.id), &[("command", COMMAND)]).await.page();
    assert!(staff.post("/support", &[("text", &token.secret)]).await.page().contains(&account.id));
    assert!(longarm.stop().await.success());

    let is_stored = |text: &str| {
        Command::new("grep").args(["-rqiF", "--", text]).arg(longarm.data_dir()).status().unwrap().success()
    };
    let logs = longarm.logs();
    assert!(is_stored(OWNER) && logs.contains("DEBUG"), "the search must be able to find things");
    let (cookies, key, recovery_code) = ([owner.cookie(), staff.cookie()], app.key(), &app.recovery_codes[0]);
    let cookies = cookies.iter().map(|cookie| cookie.trim_start_matches("longarm="));
    let links = [&link, &unused].map(|link| link.trim_start_matches("/link/"));
    let typed = [PASSWORD, WRONG_PASSWORD, COMMAND, &made, &token.secret, &key, recovery_code];
    for secret in typed.into_iter().chain(links).chain(cookies) {
        assert!(!is_stored(secret) && !logs.contains(secret), "{secret}");
    }
}
