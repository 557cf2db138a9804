//! Running the whole system from a room, and one approval across all four channels.

use expect_test::expect;
use serde_json::json;

use super::acme::Acme;
use crate::support::discord::Discord;
use crate::support::matrix::Matrix;
use crate::support::model::calls;
use crate::support::world::World;
use crate::support::{assert_has, assert_lacks, eventually};

#[tokio::test]
async fn a_request_goes_everywhere_is_answered_twice_at_once_and_is_performed_once() {
    let (acme, matrix, discord) = tokio::join!(Acme::new(), Matrix::start(), Discord::start());
    acme.configure(&[acme.github.config(), acme.mail.config(), matrix.config(), discord.config()].join("\n"));
    let accounts = json!({
        "github": "dana-w",
        "email": acme.mail.address("dana"),
        "matrix": matrix.user_id("dana"),
        "discord": discord.user_id("dana"),
    });
    acme.define(
        "dana",
        &format!("kind: person\nroles: maintainer\naccounts: {accounts}\nreach: [email, matrix, discord]"),
    );
    acme.start().await;
    acme.model.calls("github_merge", acme.merge()).says("Merged.");
    acme.github.comment("bob", acme.pull.number, "@steward merge this").await;

    let (room, dm) = (matrix.dm("dana").await, discord.dm("dana"));
    let asks = "release asks for your approval (A-1)";
    let (by_mail, on_matrix, on_discord) = tokio::join!(
        acme.mail.next("dana"),
        matrix.until_posted(&room, asks),
        discord.post_saying(&dm, asks)
    );
    assert_has(&by_mail.text, asks);
    tokio::join!(
        matrix.react("dana", &room, &on_matrix.id, "✅"),
        discord.click("dana", &on_discord, "approve")
    );

    acme.until("(select from action where tool = 'approval.approve' offset 1) as second").await;
    acme.until("task where state = 'converged'").await;
    assert_eq!((acme.merges(), acme.count("vote").await), (1, 1));
    let answers = acme.column("select note from action where tool = 'approval.approve' order by state").await;
    assert_eq!(
        answers,
        ["A-1 was approved by dana. Your answer changes nothing.", "A-1 was approved by dana."]
    );

    let decided = "A-1 was approved by dana.";
    let copy =
        async || matrix.posts(&room).await.into_iter().find(|post| post.id == on_matrix.id && post.edits > 0);
    assert_has(&eventually("the copy on Matrix to be edited", copy).await.body, decided);
    let copy = discord.posts(&dm).into_iter().find(|post| post.id == on_discord.id).unwrap();
    assert!(copy.content.contains(decided) && copy.buttons.is_empty(), "{}", copy.content);
    assert_has(&acme.mail.next("dana").await.text, decided);
    expect![[r#"
        bob: @steward merge this
        steward[bot]: A-1 was approved by dana.
            > release waits for approval A-1 from a maintainer (dana): merge acme/api#1
        steward[bot]: **release**
            Merged.
            **Steward checked:** Verified: `github.merge` on `acme/api#1` (X-n).
    "#]]
    .assert_eq(&acme.thread().await);
}

#[tokio::test]
async fn a_team_runs_it_from_an_encrypted_room_whichever_node_does_the_work() {
    let (world, matrix) = tokio::join!(World::new(), Matrix::start());
    world.configure(&format!("{}\n[places]\n'matrix:#*' = 'team'", matrix.config()));
    world.define("dana", &format!("kind: person\naccounts: {{ matrix: '{}' }}", matrix.user_id("dana")));
    world.define("helper", "on: mention\ngrants: { allow: matrix.read_history }");
    world.start().await;
    world.start().await;
    let uninvited = matrix.room(&["mallory"]).await;
    let room = matrix.encrypted_room(&["dana", "bob"]).await;
    matrix.until_bot_joins(&room).await;

    matrix.say("dana", &room, "The password is swordfish.").await;
    world.model.calls("matrix_read_history", json!({ "place": room.place() })).says("Dana named a **fish**.");
    let asked = matrix.mention("bob", &room, "what did Dana say?").await;
    assert_has(&matrix.until_posted(&room, "fish").await.body, "helper");
    assert_has(&world.model.last().news(), "swordfish");
    for _ in 0..3 {
        matrix.say("bob", &room, "!steward status").await;
    }
    eventually("three answers", async || (matrix.posts(&room).await.len() == 4).then_some(())).await;

    let seen = matrix.messages(&room).await.into_iter().find(|message| message.id == asked).unwrap();
    assert_eq!(seen.reactions.len(), 1);
    assert!(!matrix.bots_rooms().await.contains(&uninvited.id));
    assert_eq!(world.count("transition where note like '%not connected%'").await, 0);
}

#[tokio::test]
async fn matrix_fails_over_to_another_node() {
    let (world, matrix) = tokio::join!(World::new(), Matrix::start());
    world.configure(&matrix.config());
    world.define("dana", &format!("kind: person\naccounts: {{ matrix: '{}' }}", matrix.user_id("dana")));
    world.start().await;
    world.start().await;
    let room = matrix.open_dm("dana", true).await;
    matrix.until_bot_joins(&room).await;

    world.signal(0, rustix::process::Signal::KILL);
    matrix.say("dana", &room, "whoami").await;
    matrix.until_posted(&room, "You are dana.").await;
}

#[tokio::test]
async fn one_channel_being_down_stops_no_other_and_its_posts_then_go_out_in_order() {
    let (world, discord) = tokio::join!(World::new(), Discord::start());
    let channel = discord.channel();
    world.configure(&discord.config());
    world.define(
        "sre",
        &format!("on: [mention, {{ event: webhook.alerts, post_to: '{}' }}]\ngrants: {{ allow: [discord.post, http.post] }}", channel.place()),
    );
    world.start().await;
    discord.go_down().await;
    for word in ["first", "second", "third"] {
        world.model.says(word);
        world.alert(word, json!({})).await;
        world.until(&format!("action where args ->> 'text' = '{word}'")).await;
    }
    // Nor does it hold up the other writes of a task that posts there.
    let post = ("discord_post", json!({ "place": channel.place(), "text": "fourth" }));
    world
        .model
        .answers(calls(&[post, ("http_post", json!({ "url": world.web.url("/restart"), "body": "" }))]));
    world.alert("fourth", json!({})).await;
    world.web.received(1).await;
    world.model.says("Still here.");
    assert_eq!(world.chat("hello").await, "sre: Still here.\n");

    world.model.says("");
    discord.come_back();
    world.advance("2m").await;
    discord.post_saying(&channel, "fourth").await;
    world.until("(select from task where state = 'converged' offset 4) as all_five").await;
    let posts = discord.posts(&channel);
    assert!(posts.len() == 4 && posts[0].content.contains("first") && posts[1].content.contains("second"));
}

#[tokio::test]
async fn a_button_works_after_a_restart_and_a_public_room_learns_nothing_of_a_request() {
    let (world, discord) = tokio::join!(World::new(), Discord::start());
    let (channel, dm) = (discord.channel(), discord.dm("dana"));
    world.configure(&discord.config());
    world.define("dana", &format!("kind: person\naccounts: {{ discord: {} }}", discord.user_id("dana")));
    world.define(
        "helper",
        "manager: dana\non: mention\ngrants: [allow: discord.read_history, ask: http.post]",
    );
    world.start().await;
    discord.connected().await;
    discord.say("dana", &dm, "status");
    discord.post_saying(&dm, "Asleep").await;
    discord.say("mallory", &channel, "@steward status");

    world.model.calls("discord_read_history", json!({ "place": dm.place() }));
    world.model.calls("http_post", json!({ "url": world.web.url("/secret-project"), "body": "go" }));
    discord.slash("dana", &channel, "start what we spoke of").await;
    let request = discord.post_saying(&dm, "secret-project").await;
    assert_lacks(&discord.post_saying(&channel, "waits for approval A-1").await.content, "secret-project");
    assert_eq!(discord.suggestions("dana", &channel, "app").await, ["approve A-1", "approve"]);
    assert_eq!(discord.suggestions("mallory", &channel, "app").await, ["approve"]);
    assert!(discord.requests("POST", "/typing") > 0 && discord.posts(&channel).len() == 1);

    world.kill().await;
    discord.disconnected().await;
    world.start().await;
    discord.connected().await;
    world.model.calls("converge", json!({ "reason": "started" }));
    discord.click("dana", &request, "approve").await;
    world.until("task where reason = 'started'").await;
    assert_eq!(world.web.requests().len(), 1);
}

#[tokio::test]
async fn text_and_pictures_reach_a_model_that_can_take_them() {
    let (world, discord) = tokio::join!(World::new(), Discord::start());
    let dm = discord.dm("dana");
    world.configure(&format!("images = true\n[limits]\nattachment_megabytes = 1\n{}", discord.config()));
    world.define("dana", &format!("kind: person\naccounts: {{ discord: {} }}", discord.user_id("dana")));
    world.define("helper", "on: mention");
    world.start().await;
    world.model.says("I see.");
    let (picture, huge) = (b"\x89PNG\r\n\x1a\n\0 a picture", vec![0; 2 << 20]);
    let files = [
        ("log.txt", "text/plain", &b"disk full"[..]),
        ("shot.png", "image/jpeg", picture),
        ("core", "application/x-core", &huge),
    ];
    discord.attach("dana", &dm, "look at these", &files);
    discord.post_saying(&dm, "I see.").await;

    let content = world.model.last().messages()[2]["content"].clone();
    assert_has(content[0]["text"].as_str().unwrap(), "Attached as F-1: log.txt (text/plain):\n> disk full");
    assert_has(content[0]["text"].as_str().unwrap(), ": core (application/x-core), which was not kept");
    assert_has(content[1]["image_url"]["url"].as_str().unwrap(), "data:image/png;base64,iVBORw");
}

#[tokio::test]
async fn slow_work_on_github_shows_one_progress_comment_and_then_a_new_answer() {
    let acme = Acme::started().await;
    acme.model.calls("schedule_list", json!({})).says("Here is the answer.");
    acme.model.hold();
    acme.github.comment("bob", acme.pull.number, "@steward think hard").await;
    acme.model.asked(1).await;
    acme.advance("1m").await;
    acme.model.release();
    acme.until("task where state = 'converged'").await;
    expect![[r#"
        bob: @steward think hard
        steward[bot]: release worked on this for 2 steps (T-1, now converged).
        steward[bot]: **release**
            Here is the answer.
    "#]]
    .assert_eq(&acme.thread().await);
}
