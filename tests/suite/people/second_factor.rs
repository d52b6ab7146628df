//! Authenticator codes and recovery codes.

use std::fs;

use longarm_tests::{Browser, Longarm, PASSWORD, until};
use serde_json::json;

use super::{OWNER, age, is_signed_in, with_owner};

async fn signs_in_with(longarm: &Longarm, code: &str) -> bool {
    let browser = Browser::new(&longarm.public);
    assert_eq!(browser.sign_in(OWNER, PASSWORD).await.location(), "/sign-in/code");
    browser.post("/sign-in/code", &[("code", code)]).await;
    is_signed_in(&browser).await
}

#[tokio::test]
async fn a_code_works_once() {
    let (longarm, _, owner) = with_owner().await;
    let app = owner.add_second_factor().await;

    assert!(!signs_in_with(&longarm, &app.first_code).await);
    for code in [app.next_code(), format!(" {} ", app.recovery_codes[0].to_uppercase())] {
        assert!(signs_in_with(&longarm, &code).await, "{code}");
        assert!(!signs_in_with(&longarm, &code).await, "{code}");
    }
}

#[tokio::test]
async fn a_reset_link_does_not_pass_for_a_code_and_guessing_one_is_throttled() {
    let (longarm, _, owner) = with_owner().await;
    let (app, browser) = (owner.add_second_factor().await, Browser::new(&longarm.public));
    let link = longarm.operator.post("/api/v1/password-resets", json!({"email": OWNER})).await.link();
    assert_eq!(browser.post(&link, &[("password", PASSWORD)]).await.location(), "/sign-in/code");

    for _ in 0..5 {
        assert_eq!(browser.post("/sign-in/code", &[("code", "")]).await.status, 403);
    }
    assert!(!signs_in_with(&longarm, &app.next_code()).await);
    age(&longarm, "UPDATE users SET code_attempted_at = now() - interval '6 minutes'").await;
    assert!(signs_in_with(&longarm, &app.next_code()).await);
}

#[tokio::test]
async fn an_authenticator_outlives_the_fingerprint_key_that_it_was_stored_under() {
    const NEW_KEY: &str = "the-new-and-quite-long-enough-fingerprint-key";
    let (mut longarm, _, owner) = with_owner().await;
    let (app, ring) = (owner.add_second_factor().await, longarm.data_dir().join("fingerprint-key"));
    let stored = async || -> Vec<u8> {
        sqlx::query_scalar("SELECT totp_secret FROM users").fetch_one(&mut longarm.sql().await).await.unwrap()
    };
    let under_old_key = stored().await;

    fs::write(&ring, format!("{NEW_KEY}\n{}", fs::read_to_string(&ring).unwrap())).unwrap();
    until("the secret has moved to the new key", async || stored().await != under_old_key).await;
    longarm.stop().await;
    fs::write(&ring, NEW_KEY).unwrap();
    longarm.start_again().await;

    assert!(signs_in_with(&longarm, &app.next_code()).await);
}
