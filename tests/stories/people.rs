//! People as actors: their accounts, their absence, their interests, and what agents ask of them.

use expect_test::expect;
use serde_json::json;

use super::acme::Acme;
use crate::support::discord::Discord;
use crate::support::world::World;
use crate::support::{assert_has, assert_lacks};

#[tokio::test]
async fn an_account_is_linked_with_a_code_that_is_confirmed_from_one_of_ones_own() {
    let (acme, discord) = tokio::join!(Acme::new(), Discord::start());
    acme.configure(&[acme.github.config(), acme.mail.config(), discord.config()].join("\n"));
    acme.start().await;
    let (dm, account) = (discord.dm("dana"), format!("discord:{}", discord.user_id("dana")));
    let code = async || {
        let before = acme.column("select code from link_code").await;
        discord.say("dana", &dm, "link");
        acme.until(&format!("link_code where code <> '{}'", before.concat())).await;
        acme.column("select code from link_code").await.remove(0)
    };
    let expired = code().await;
    acme.advance("11m").await;
    acme.comment("dana-w", &format!("@steward link {expired}")).await;
    let code = code().await;
    assert_has(&discord.post_saying(&dm, &code).await.content, "from an account that is yours already");
    for login in ["bob", "dana-w", "erin"] {
        acme.comment(login, &format!("@steward link {}", code.to_uppercase())).await;
    }
    acme.comment("dana-w", "@steward whoami").await;
    let thread = acme.thread().await.replace(&expired, "OLD").replace(&code.to_uppercase(), "CODE");
    expect![[r#"
        dana-w: @steward link OLD
        steward[bot]: That code is wrong, used or expired. Say `link` from the new account for another.
        bob: @steward link CODE
        steward[bot]: Say this from an account that is linked to you already.
        dana-w: @steward link CODE
        steward[bot]: The discord account is linked to dana.
        erin: @steward link CODE
        steward[bot]: That code is wrong, used or expired. Say `link` from the new account for another.
        dana-w: @steward whoami
        steward[bot]: You are dana.
            **Accounts**
            - `email`
            - `github`
            - `discord`
            **Roles**
            - maintainer
            Ask in private to see your accounts in full, and your grants.
    "#]]
    .assert_eq(&thread);
    assert_has(&acme.mail.next("dana").await.text, &format!("unlink {account}"));

    discord.say("dana", &dm, "whoami");
    assert_has(&discord.post_saying(&dm, "You are dana.").await.content, &account);
    acme.comment("dana-w", &format!("@steward unlink {account}")).await;
    discord.say("dana", &dm, "status");
    acme.until("event where skipped is not null and text = 'status'").await;
}

#[tokio::test]
async fn a_cover_gets_and_decides_requests_until_the_person_is_back() {
    let acme = Acme::started().await;
    acme.ask_to_merge().await;
    acme.comment("dana-w", "@steward away until next friday cover Erin").await;
    assert_has(&acme.mail.next("erin").await.text, "and erin covers.");
    let request = acme.mail.next("erin").await;
    acme.model.says("Not merged.");
    acme.mail.reply("erin", &request, "Deny").await;
    acme.until("approval where state = 'denied'").await;

    acme.advance("15days").await;
    acme.settle().await;
    acme.model.calls("github_merge", acme.merge());
    acme.comment("bob", "@steward try again").await;
    acme.until("request where card = 'A-2'").await;
    assert_eq!(acme.column("select person from request where card = 'A-2'").await, ["dana"]);
}

#[tokio::test]
async fn a_person_and_their_cover_fill_one_seat() {
    let acme = Acme::new().await;
    acme.define("frank", "kind: person\nroles: maintainer");
    acme.release("of: maintainer, quorum: 2");
    acme.start().await;
    acme.ask_to_merge().await;
    acme.comment("dana-w", "@steward away until next friday cover erin").await;
    for login in ["erin", "dana-w"] {
        acme.comment(login, "@steward approve A-1").await;
    }
    assert_eq!((acme.count("vote").await, acme.merges()), (2, 0));
}

#[tokio::test]
async fn interests_reach_a_person_at_once_or_in_a_digest_and_not_in_quiet_hours_unless_urgent() {
    let (world, discord) = tokio::join!(World::new(), Discord::start());
    world.configure(&discord.config());
    let on = |level: &str| format!("event: webhook.alerts, if: \"event.data.level == '{level}'\"");
    let (page, warn, info) = (on("page"), on("warn"), on("info"));
    let interests =
        format!("[{{ {page}, priority: urgent }}, {{ {warn} }}, {{ {info}, digest: every day at 9 }}]");
    let id = discord.user_id("dana");
    world.define("dana", &format!("kind: person\naccounts: {{ discord: {id} }}\ntimezone: Asia/Tokyo\nquiet: 22:00-07:00\non: {interests}"));
    world.migrate().await;
    world.travel_to("2027-01-11T14:00:00Z").await;
    world.start().await;
    for (key, level) in ["info", "warn", "page", "info"].iter().enumerate() {
        world.alert(&key.to_string(), json!({ "level": level })).await;
    }

    let mut heard = Vec::new();
    for later in ["0s", "8h 1m", "2h"] {
        world.advance(later).await;
        world.settle().await;
        let posts = discord.posts(&discord.dm("dana"));
        let latest = &posts.last().unwrap().content;
        heard.push((posts.len(), ["page", "warn", "info"].map(|level| latest.matches(level).count().min(2))));
    }
    assert_eq!(heard, [(1, [1, 0, 0]), (2, [0, 1, 0]), (3, [0, 0, 2])]);
}

#[tokio::test]
async fn an_agent_asks_a_person_and_sleeps_until_they_answer_from_another_channel() {
    let acme = Acme::new().await;
    acme.define("release", "on: mention\ngrants: { allow: person.*, scope: dana }");
    acme.define("docs", "on: mention");
    acme.start().await;
    acme.model.says("I will document it.");
    acme.comment("bob", "@steward docs: document this").await;
    acme.model.calls("person_ask", json!({ "person": "erin", "text": "Which?" }));
    acme.model.calls("person_ask", json!({ "person": "Dana", "text": "Is this 2.0 or 1.9?" }));
    acme.comment("bob", "@steward release: which version is this?").await;
    let (question, id) = (acme.mail.next("dana").await, acme.action("state = 'pending'").await);
    acme.comment("erin", &format!("@steward answer {id} surely 1.9")).await;
    acme.comment("dana-w", "@steward inbox").await;

    acme.model.says("It is 2.0.");
    acme.mail.reply("dana", &question, "No, neither: make it 2.0").await;
    acme.until("task where reason = 'It is 2.0.'").await;
    assert_has(&acme.model.last().news(), "make it 2.0");
    assert_lacks(&acme.model.last().news(), "Is this 2.0 or");
    expect![[r#"
        bob: @steward docs: document this
        steward[bot]: **docs**
            I will document it.
        bob: @steward release: which version is this?
        steward[bot]: release has asked dana, and waits for the answer (X-n).
        erin: @steward answer X-n surely 1.9
        steward[bot]: X-n is for dana to answer.
        dana-w: @steward inbox
        steward[bot]: **To answer**
            - X-n release: Is this 2.0 or 1.9?
        steward[bot]: **release**
            It is 2.0.
    "#]]
    .assert_eq(&acme.thread().await);

    acme.model.says("Noted.");
    acme.comment("bob", "@steward docs: anything new?").await;
    assert_has(&acme.model.last().news(), "dana wrote:\n> No, neither: make it 2.0");
}

#[tokio::test]
async fn a_task_for_a_person_is_reported_done_or_lapses() {
    let world = World::new().await;
    world.define("helper", "grants: { allow: person.assign }");
    let task = json!({ "person": "operator", "text": "Rotate the key.", "within": "1h" });
    world
        .model
        .calls("person_assign", task.clone())
        .says("Thank you.")
        .calls("person_assign", task)
        .says("Nobody did it.");
    expect![[r#"
        steward: helper hands you a task (X-n):

        > Rotate the key.

        Answer when it is done. Your words may be repeated in `terminal:chat`.

        Say `answer X-n TEXT`.
        steward: Thank you. helper has your answer to X-n.
        helper: Thank you.
        steward: helper hands you a task (X-n):

        > Rotate the key.

        Answer when it is done. Your words may be repeated in `terminal:chat`.

        Say `answer X-n TEXT`.
    "#]]
    .assert_eq(&world.chat("see to the key\nanswer X-1 Done, it is in the vault.\nagain").await);
    world.start().await;
    world.advance("61m").await;
    world.until("task where reason = 'Nobody did it.'").await;
    assert_has(&world.model.last().news(), "nobody answered in time");
}

#[tokio::test]
async fn an_agent_posts_in_another_place_only_under_a_grant() {
    let (world, discord) = tokio::join!(World::new(), Discord::start());
    let (news, other) = (discord.channel(), discord.channel());
    world.configure(&discord.config());
    world.define("herald", &format!("grants: {{ allow: discord.post, scope: '{}' }}", news.place().rest()));
    for channel in [&news, &other] {
        world
            .model
            .calls("discord_post", json!({ "place": channel.place(), "text": "@everyone 2.0 is out" }));
    }
    world.model.says("Done.");
    world.chat("announce it").await;
    assert_has(&discord.post_saying(&news, "2.0 is out").await.content, "herald");
    assert!(discord.posts(&other).is_empty());
}

#[tokio::test]
async fn an_agent_keeps_a_support_inbox_and_has_its_replies_approved() {
    let acme = Acme::new().await;
    acme.define(
        "support",
        "manager: dana\non: { event: email.received, from: anyone }\ngrants: { ask: email.reply }",
    );
    acme.start().await;
    let customer = acme.mail.address("mallory");
    acme.model.follows(move |request| {
        let news = request.news();
        match regex::Regex::new(r"folder INBOX, id ([^)]+)\)").unwrap().captures(&news) {
            Some(id) => crate::support::model::calls(&[(
                "email_reply",
                json!({ "id": id[1], "to": customer, "body": "It ships Friday." }),
            )]),
            None => crate::support::model::words("Answered."),
        }
    });
    acme.mail.write("mallory", "Where is my order?", "It is late.").await;
    let request = acme.mail.next("dana").await;
    assert_has(&request.text, "It ships Friday.");
    assert!(acme.mail.inbox("mallory").await.is_empty());

    acme.mail.reply("dana", &request, "Approve").await;
    let answer = acme.mail.next("mallory").await;
    assert_eq!(answer.subject, "Re: Where is my order?");
    acme.until("task where reason = 'Answered.'").await;
    assert_eq!(acme.mail.inbox("mallory").await.len(), 1);
}

#[tokio::test]
async fn a_reply_to_a_question_answers_it_with_its_files_even_if_it_reads_like_a_command() {
    let acme = Acme::new().await;
    acme.define("release", "on: webhook.alerts\ngrants: { allow: person.ask }");
    acme.start().await;
    acme.model
        .calls("person_ask", json!({ "person": "dana", "text": "Continue or stop?" }))
        .says("Stopping.");
    acme.alert("1", json!({})).await;
    acme.mail
        .reply("dana", &acme.mail.next("dana").await, "stop")
        .attach("why.txt", "text/plain", b"too risky")
        .await;
    acme.until("task where reason = 'Stopping.'").await;
    assert_has(&acme.model.last().news(), r#""answer":"stop""#);
    assert_has(&acme.model.last().news(), "too risky");
}

#[tokio::test]
async fn a_private_question_is_not_put_in_a_public_thread_for_want_of_another_way() {
    let acme = Acme::new().await;
    acme.define("release", "on: mention\ngrants: { allow: [person.ask, email.search] }");
    acme.mail.write("erin", "My salary", "Between us.").await;
    acme.define("frank", "kind: person\nroles: maintainer");
    acme.start().await;
    acme.model
        .calls("email_search", json!({}))
        .calls("person_ask", json!({ "person": "frank", "text": "About that salary?" }));
    acme.comment("bob", "@steward find out").await;
    acme.cli("approve A-1").await;
    acme.until("action where state = 'pending'").await;
    assert_lacks(&acme.thread().await, "salary");
    assert_has(&acme.operator_heard().await, "> About that salary?");
}
