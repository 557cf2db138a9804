//! Who can decide, with which words, and about what.

use expect_test::expect;

use super::acme::Acme;
use crate::support::{assert_has, assert_lacks};

#[tokio::test]
async fn only_those_asked_decide_and_the_first_decision_stands() {
    let acme = Acme::started().await;
    let request = acme.ask_to_merge().await;
    for login in ["mallory", "bob", "erin"] {
        acme.comment(login, "@steward approve A-1").await;
    }
    acme.model.says("Understood: not on a Friday.");
    acme.comment("dana-w", "@steward deny A-1 not on a Friday").await;
    assert_has(&acme.mail.next("dana").await.subject, "A-1 was denied by dana.");
    acme.mail.reply("dana", &request, "Approve").await;

    assert_has(&acme.mail.next("dana").await.text, "A-1 was denied by dana. Your answer changes nothing.");
    assert_has(&acme.model.last().news(), "Their reason: not on a Friday");
    assert_eq!(acme.merges(), 0);
    expect![[r#"
        bob: @steward merge this
        steward[bot]: A-1 was denied by dana.
            > release waits for approval A-1 from a maintainer (dana): merge acme/api#1
        mallory: @steward approve A-1
        bob: @steward approve A-1
        steward[bot]: Only linked people can decide, and `github:bob` is not linked. Say `link` to link it.
        erin: @steward approve A-1
        steward[bot]: Only a maintainer (dana) can decide A-1.
        dana-w: @steward deny A-1 not on a Friday
        steward[bot]: A-1 was denied by dana.
        steward[bot]: **release**
            Understood: not on a Friday.
            **Steward checked:** Not done: `github.merge` on `acme/api#1` (X-n).
    "#]]
    .assert_eq(&acme.thread().await);
}

#[tokio::test]
async fn edited_text_never_decides() {
    let acme = Acme::started().await;
    let old = acme.comment("dana-w", "I will look later.").await;
    acme.ask_to_merge().await;
    acme.github.edit("dana-w", old, "@steward approve A-1").await;
    acme.catch_up().await;

    assert_has(&acme.thread().await, "Nothing was decided about A-1: edited text never decides");
    assert_eq!(acme.count("approval where state = 'open'").await, 1);

    let old = acme.comment("dana-w", "Another remark.").await;
    acme.github.edit("dana-w", old, "@steward retire release").await;
    acme.catch_up().await;
    assert_has(&acme.thread().await, "Nothing was done: edited text never decides");
}

#[tokio::test]
async fn text_that_is_older_than_the_request_never_decides() {
    let acme = Acme::started().await;
    acme.advance("1m").await;
    acme.ask_to_merge().await;
    acme.comment("dana-w", "@steward approve A-1").await;

    assert_has(&acme.thread().await, "it was written before the request was made");
    assert_eq!(acme.count("approval where state = 'open'").await, 1);
}

#[tokio::test]
async fn a_new_commit_makes_an_open_request_stale() {
    let acme = Acme::started().await;
    let request = acme.ask_to_merge().await;
    acme.model.says("There is a new commit, so I have not merged.");
    acme.github.push(acme.pull.number).await;
    acme.until("approval where state = 'stale'").await;
    assert_has(&acme.mail.next("dana").await.text, "A-1 is stale");

    acme.mail.reply("dana", &request, "Approve").await;
    assert_has(&acme.mail.next("dana").await.text, "Your answer changes nothing.");
    assert_eq!(acme.merges(), 0);
}

#[tokio::test]
async fn a_commit_that_comes_after_the_approval_is_not_merged() {
    let acme = Acme::started().await;
    acme.ask_to_merge().await;
    acme.kill().await;
    acme.cli("approve A-1").await;
    acme.github.push(acme.pull.number).await;

    acme.model.says("There is a new commit, so I have not merged.");
    acme.start().await;
    acme.until("task where state = 'converged'").await;
    assert_has(&acme.model.last().news(), "A-1 is stale");
    assert_eq!(acme.merges(), 0);
}

#[tokio::test]
async fn the_gate_rules_again_before_an_approved_action_leaves() {
    let acme = Acme::started().await;
    acme.ask_to_merge().await;
    acme.edit(|| acme.define("release", "on: mention")).await;
    acme.model.says("I may no longer merge.");
    acme.comment("dana-w", "@steward approve A-1").await;

    assert_has(&acme.model.last().news(), "was denied: no grant lets release use github.merge");
    assert_eq!(acme.merges(), 0);
}

#[tokio::test]
async fn a_stop_from_the_downtime_is_read_before_an_approved_merge_leaves() {
    let acme = Acme::started().await;
    acme.ask_to_merge().await;
    acme.kill().await;
    acme.cli("approve A-1").await;
    acme.github.comment("bob", acme.pull.number, "@steward stop").await;

    // The first look at GitHub fails, so the backlog is read late.
    acme.github.answer_next(2, "GET", "/issues/comments", 500, &[]);
    acme.start().await;
    acme.until("task where state = 'stopped'").await;
    assert_has(&acme.thread().await, "Stopped release's task T-1. X-n will not run.");
    assert_eq!(acme.merges(), 0);
}

#[tokio::test]
async fn mail_decides_only_when_it_is_authenticated_and_carries_its_own_token() {
    let acme = Acme::started().await;
    let request = acme.ask_to_merge().await;

    acme.mail.reply("dana", &request, "Approve").unsigned().await;
    assert_has(&acme.mail.next("dana").await.text, "I cannot be sure that the answer is yours");
    acme.mail.reply("mallory", &request, "Approve").await;
    assert_has(&acme.mail.next("dana").await.text, "perhaps because it was forwarded. Nothing was decided.");
    acme.mail.reply("erin", &request, "Approve").await;
    assert_has(
        &acme.mail.next("erin").await.text,
        "it does not answer a copy of the request that was sent to you",
    );
    acme.mail.next("dana").await;
    acme.mail.write("dana", &format!("Re: {}", request.subject), "Approve").await;
    let explanation = acme.mail.next("dana").await;
    assert_has(&explanation.text, "it does not carry the token");
    assert_eq!((acme.merges(), acme.mail.inbox("mallory").await.len()), (0, 0));

    acme.model.says("Merged.");
    acme.mail.tap("dana", &explanation, "approve").await;
    acme.until("task where state = 'converged'").await;
    assert_eq!(acme.merges(), 1);
}

#[tokio::test]
async fn an_operator_may_let_the_token_alone_decide() {
    let acme = Acme::new().await;
    acme.configure(
        &(acme.github.config()
            + acme.mail.config_with("token_suffices = true\nplus_addressing = false").as_str()),
    );
    acme.start().await;
    let request = acme.ask_to_merge().await;
    acme.mail.write("dana", "Re: Approval needed [A-1]", "Approve").unsigned().await;
    acme.has_read(1).await;
    assert_eq!(acme.count("approval where state = 'open'").await, 1);

    acme.model.says("Merged.");
    acme.mail.reply("dana", &request, "Approve").unsigned().await;
    acme.until("task where state = 'converged'").await;
    assert_eq!(acme.merges(), 1);
}

#[tokio::test]
async fn a_conditional_reply_decides_nothing_and_goes_to_the_agent_in_private() {
    let acme = Acme::started().await;
    let request = acme.ask_to_merge().await;
    acme.model.says("The checks have not finished.");
    acme.mail.reply("dana", &request, "Approve if CI is green").await;

    assert_has(&acme.mail.next("dana").await.text, "Nothing was decided");
    assert_has(&acme.mail.next("dana").await.text, "The checks have not finished.");
    assert_has(&acme.model.last().text(), "> release asks for your approval (A-1).");
    assert_lacks(&acme.thread().await, "checks");
    assert_eq!(acme.count("approval where state = 'open'").await, 1);
    expect![[r#"
        **To approve or deny**
        - A-1 release asks a maintainer (dana): merge acme/api#1
    "#]]
    .assert_eq(&acme.tidy(&acme.cli("inbox").await));
}

#[tokio::test]
async fn a_request_that_bounces_is_reported() {
    let acme = Acme::new().await;
    acme.define(
        "dana",
        &format!("kind: person\nroles: maintainer\naccounts: {{ email: {} }}", acme.mail.bouncing_address()),
    );
    acme.start().await;
    acme.model.calls("github_merge", acme.merge());
    acme.comment("bob", "@steward merge this").await;
    acme.until("action where verification = 'contradicted'").await;

    assert_has(&acme.thread().await, "The request A-1 could not be delivered to dana. It is still open.");
    assert_has(&acme.operator_heard().await, "did not take effect");
}

#[tokio::test]
async fn a_quorum_counts_people_and_not_their_accounts() {
    let acme = Acme::new().await;
    acme.person("erin", "erin", "roles: maintainer");
    acme.release("of: maintainer, quorum: 2");
    acme.start().await;
    let request = acme.ask_to_merge().await;
    acme.comment("dana-w", "@steward approve A-1").await;
    acme.mail.reply("dana", &request, "Approve").await;
    assert_has(
        &acme.mail.next("dana").await.text,
        "It needs 2 people from the maintainer role (dana, erin) in all.",
    );
    assert_eq!(acme.merges(), 0);

    acme.model.says("Merged.");
    acme.comment("erin", "@steward approve A-1").await;
    assert_eq!(acme.merges(), 1);
}

#[tokio::test]
async fn a_request_expires_and_the_agent_can_tell_that_from_a_denial() {
    let acme = Acme::new().await;
    acme.release("of: maintainer, within: 10m");
    acme.start().await;
    assert_has(&acme.ask_to_merge().await.text, "The request expires");
    acme.model.says("Nobody answered.");
    acme.advance("11m").await;
    acme.until("task where state = 'converged'").await;
    assert_has(&acme.model.last().news(), "A-1 expired with no decision");
}

#[tokio::test]
async fn a_login_that_changes_hands_does_not_take_its_person_along() {
    let acme = Acme::started().await;
    acme.ask_to_merge().await;
    assert_eq!(acme.count("account where channel = 'github'").await, 2);
    acme.execute("update account set id = 'an earlier owner' where name = 'dana-w'").await;
    acme.comment("dana-w", "@steward approve A-1").await;
    assert_has(&acme.thread().await, "Only linked people can decide");
}

#[tokio::test]
async fn reports_show_a_public_thread_nothing_private() {
    let acme = Acme::started().await;
    acme.model.calls("wait", serde_json::json!({ "until": "in 10 minutes" }));
    acme.mail.write("erin", "My salary", "Please keep an eye on this.").await;
    acme.has_read(1).await;
    acme.comment("bob", "@steward status").await;
    acme.comment("bob", "@steward why T-1").await;

    assert_has(&acme.cli("why T-1").await, "salary");
    expect![[r#"
        bob: @steward status
        steward[bot]: Nothing under running, waiting, failed, uncertain, verified, memory, decisions.
        bob: @steward why T-1
        steward[bot]: There is no T-1 that can be shown here.
    "#]]
    .assert_eq(&acme.thread().await);
}
