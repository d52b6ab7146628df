//! Single-use links.

use futures::future::join_all;
use longarm_tests::{Browser, Longarm, PASSWORD};
use serde_json::json;

use super::{OWNER, age, is_signed_in, with_owner};

#[tokio::test]
async fn each_kind_of_link_works_once_and_only_until_it_expires() {
    let (longarm, account, owner) = with_owner().await;
    let sign_in_links = account.path(&format!("/members/{}/sign-in-links", owner.member_id(&account).await));

    for (path, body) in [
        (account.path("/invitations"), json!({"email": "new@example.com", "role": "member"})),
        ("/api/v1/staff".to_owned(), json!({"email": "staff@example.com"})),
        ("/api/v1/password-resets".to_owned(), json!({"email": OWNER})),
        (sign_in_links, json!({})),
    ] {
        let (late, expired) = (Browser::new(&longarm.public), longarm.operator.post(&path, body.clone()).await.link());
        late.get(&expired).await.page();
        age(&longarm, "UPDATE links SET expires_at = now()").await;
        assert_eq!(late.post(&expired, &[("password", PASSWORD)]).await.status, 404, "{path}");
        assert!(!is_signed_in(&late).await, "{path}");

        let link = longarm.operator.post(&path, body).await.link();
        // A mail scanner opens it first.
        late.get(&link).await.page();
        let racers = [(); 3].map(|()| Browser::new(&longarm.public));
        let replies = join_all(racers.iter().map(|racer| racer.post(&link, &[("password", PASSWORD)]))).await;
        let mut statuses: Vec<_> = replies.iter().map(|reply| reply.status).collect();
        statuses.sort_unstable();
        assert_eq!(statuses, [303, 404, 404], "{path}");
        assert_eq!(join_all(racers.iter().map(is_signed_in)).await.iter().filter(|is_in| **is_in).count(), 1, "{path}");
        assert_eq!(late.get(&link).await.status, 404, "{path}");
    }
}

#[tokio::test]
async fn an_invitation_cannot_take_over_a_user() {
    let (longarm, _, owner) = with_owner().await;
    let other = longarm.account("initech").await;
    let link =
        longarm.operator.post(&other.path("/invitations"), json!({"email": OWNER, "role": "member"})).await.link();

    let holder = Browser::new(&longarm.public);
    assert_eq!(holder.post(&link, &[("password", "a password of my choosing")]).await.status, 403);
    assert_eq!(holder.sign_in(OWNER, "a password of my choosing").await.status, 403);

    owner.post(&link, &[]).await.location();
    assert!(owner.get("/account/members").await.page().contains(&other.id));
}

#[tokio::test]
async fn the_first_owners_link_is_printed_only_while_there_is_no_user() {
    let mut longarm = Longarm::start().await;
    longarm.process.printed("Create the first owner at").await;
    let printed = longarm.process.stdout();
    let link = format!("/link/{}", printed.split_once("/link/").unwrap().1.split_whitespace().next().unwrap());
    let (browser, answers) =
        (Browser::new(&longarm.public), [("email", OWNER), ("account_name", "acme"), ("password", PASSWORD)]);

    browser.post(&link, &answers).await.location();
    assert_eq!(Browser::new(&longarm.public).post(&link, &answers).await.status, 404);

    longarm.stop().await;
    longarm.start_again().await;
    assert!(browser.get("/account/members").await.page().contains(OWNER));
    assert!(!longarm.process.stdout().contains("/link/"));
}
