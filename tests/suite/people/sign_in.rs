//! Passwords and sign-ins.

use longarm_tests::{Browser, PASSWORD, Person};

use super::{OWNER, age, is_signed_in, with_owner};

#[tokio::test]
async fn guessing_is_throttled_alike_for_a_user_and_for_nobody() {
    let (longarm, account, _) = with_owner().await;
    let other = Person::member(&longarm.public, &account, "other@example.com").await;
    let browser = Browser::new(&longarm.public);

    for email in [OWNER, "nobody@example.com"] {
        for _ in 0..10 {
            let reply = browser.sign_in(email, "a wrong guess").await;
            assert!(reply.status == 403 && reply.text.contains("or the password is wrong"), "{reply:?}");
        }
        assert_eq!(browser.sign_in(&format!(" {} ", email.to_uppercase()), PASSWORD).await.status, 429);
    }
    assert!(!is_signed_in(&browser).await);
    assert_eq!(browser.sign_in(&other.email, PASSWORD).await.location(), "/");
}

#[tokio::test]
async fn two_users_in_one_cookie_jar_never_act_as_each_other() {
    let (longarm, _, _) = with_owner().await;
    let careful = Person::owner(&longarm.public, &longarm.account("initech").await, "careful@example.com").await;
    let code = careful.add_second_factor().await.next_code();
    let browser = Browser::new(&longarm.public);
    browser.get("/sign-in").await;
    let planted = browser.copy();

    assert_eq!(browser.sign_in(&careful.email, PASSWORD).await.location(), "/sign-in/code");
    let awaiting_code = browser.copy();
    assert_eq!(browser.sign_in(OWNER, PASSWORD).await.location(), "/");
    browser.post("/sign-in/code", &[("code", &code)]).await;
    let page = browser.get("/account/members").await;
    assert!(page.page().contains(OWNER) && !page.text.contains(&careful.email));
    assert_eq!(awaiting_code.post("/sign-in/code", &[("code", &code)]).await.location(), "/sign-in");

    let (first_users_form, first_user) = (browser.csrf().await, browser.copy());
    assert_eq!(browser.sign_in(&careful.email, PASSWORD).await.location(), "/sign-in/code");
    assert!(!is_signed_in(&browser).await);
    browser.post("/sign-in/code", &[("code", &code)]).await;
    assert!(browser.get("/account/members").await.page().contains(&careful.email));
    assert_eq!(browser.send(browser.form("/account/access", &[("csrf", &first_users_form)])).await.status, 403);
    assert!(!is_signed_in(&planted).await && !is_signed_in(&first_user).await);
}

#[tokio::test]
async fn a_sign_in_ends_with_signing_out_a_new_password_or_time() {
    let (longarm, _, owner) = with_owner().await;
    let (copy, elsewhere) = (owner.copy(), Browser::new(&longarm.public));
    elsewhere.sign_in(OWNER, PASSWORD).await;

    owner.post("/sign-out", &[]).await;
    assert!(!is_signed_in(&copy).await && is_signed_in(&elsewhere).await);

    owner.sign_in(OWNER, PASSWORD).await;
    owner.post("/security/password", &[("current_password", PASSWORD), ("password", "another long password")]).await;
    assert!(is_signed_in(&owner).await && !is_signed_in(&elsewhere).await);
    assert_eq!(elsewhere.sign_in(OWNER, PASSWORD).await.status, 403);

    age(&longarm, "UPDATE sign_ins SET expires_at = now()").await;
    assert!(!is_signed_in(&owner).await);
}

#[tokio::test]
async fn making_a_token_takes_a_recent_sign_in() {
    let (longarm, account, owner) = with_owner().await;
    age(&longarm, "UPDATE sign_ins SET created_at = now() - interval '16 minutes'").await;

    let reply = owner.post("/account/api-tokens/new", &[("name", "late"), ("scopes", "servers:read")]).await;
    assert!(reply.location().starts_with("/sign-in"));
    assert!(!longarm.operator.get(&account.path("/tokens")).await.page().contains("late"));

    owner.sign_in(OWNER, PASSWORD).await;
    longarm.public.with_token(&owner.token(&["servers:read"]).await).get("/api/v1/servers").await.expect(200);
}
