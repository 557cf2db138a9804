//! What people keep doing is offered back to them as a command, a digest or a standing approval.

use expect_test::expect;
use serde_json::json;

use crate::support::discord::Discord;
use crate::support::mail::Mail;
use crate::support::model::{calls, words};
use crate::support::world::World;
use crate::support::{assert_has, assert_lacks};

/// Lets the pass over what has gathered run.
async fn later(world: &World, span: &str) {
    world.advance(span).await;
    world.settle().await;
}

/// What Steward says to a slash command.
async fn answer(world: &World, typed: impl Future<Output = ()>) -> String {
    typed.await;
    world.settle().await;
    let said = "select args ->> 'text' from action where tool in ('reply', 'notice') and replaces is null order by id";
    world.column(said).await.pop().unwrap()
}

#[tokio::test]
async fn a_request_that_keeps_coming_becomes_a_command_where_its_audience_allows() {
    let (world, discord) = tokio::join!(World::new(), Discord::start());
    let (channel, dm) = (discord.channel(), discord.dm("dana"));
    world.configure(&discord.config());
    for name in ["dana", "erin"] {
        world.define(name, &format!("kind: person\naccounts: {{ discord: {} }}", discord.user_id(name)));
    }
    world.define("helper", "on: mention");
    world.define("writer", "on: mention");
    world.model.follows(|_| words("Done."));
    world.start().await;
    discord.connected().await;
    let say = async |who, channel, text: &str| answer(&world, discord.slash(who, channel, text)).await;
    for request in [
        "writer: Summarise #12 in acme/secret",
        "writer: summarise #7 in acme/web please",
        "writer: what now?",
    ] {
        say("dana", &dm, request).await;
    }
    later(&world, "1d").await;
    say("dana", &dm, "writer: summarise 9 in acme/api.").await;
    later(&world, "11m").await;
    assert_eq!(world.count("shortcut").await + world.count("job where key like 'habits%'").await, 0);
    say("dana", &dm, "writer: summarise #30 in acme/api").await;
    let asked = world.model.requests().len();
    later(&world, "11m").await;
    let offer = discord.post_saying(&dm, "H-1").await;
    assert_eq!(world.model.requests().len(), asked);

    let mut said = vec![
        offer.content.clone(),
        say("erin", &channel, "accept H-1").await,
        say("dana", &channel, "shortcuts").await,
    ];
    discord.click("dana", &offer, "accept").await;
    world.until("shortcut where state = 'accepted'").await;
    assert_eq!(discord.suggestions("dana", &dm, "summ").await, ["summarise-in NUMBER PATH"]);
    assert!(discord.suggestions("erin", &channel, "summ").await.is_empty());
    assert_has(&say("dana", &dm, "help").await, "`summarise-in NUMBER PATH`: tells writer");
    assert_lacks(&say("dana", &channel, "help").await, "summarise");

    say("dana", &dm, "Summarise-In 44 acme/api").await;
    let request = world.model.last();
    assert_eq!(request.agent(), "writer");
    assert_has(&request.news(), "dana wrote:\n> summarise #44 in acme/api");
    say("dana", &channel, "summarise-in 44 acme/api").await;
    assert_has(&world.model.last().news(), "> summarise-in 44 acme/api");
    for words in [
        "summarise-in soon acme/api",
        "summarise-in 4",
        "shortcuts",
        "accept H-1",
        "shortcuts remove summarise-in",
    ] {
        said.push(say("dana", &dm, words).await);
    }
    expect![[r#"
        Much the same request has been sent 4 times. Shall it be a command (H-1)?

        `summarise-in NUMBER PATH`: tells writer `summarise #NUMBER in PATH`

        Answer `accept H-1`, `accept H-1 as NAME` or `decline H-1`.
        -# H-1
        ---
        H-1 is not yours to decide.
        ---
        There are no shortcuts here. They are proposed when people keep doing the same thing.
        ---
        Nothing was done: `soon` is no NUMBER, such as `42`.

        `summarise-in NUMBER PATH`: tells writer `summarise #NUMBER in PATH`
        ---
        Nothing was done: PATH is missing.

        `summarise-in NUMBER PATH`: tells writer `summarise #NUMBER in PATH`
        ---
        - H-1 `summarise-in NUMBER PATH`: tells writer `summarise #NUMBER in PATH` (accepted by dana)
        ---
        H-1 was accepted already.
        ---
        H-1 was removed by dana."#]]
    .assert_eq(&said.join("\n---\n"));

    for number in 1..=4 {
        say("dana", &dm, &format!("writer: summarise #{number} in acme/api")).await;
        later(&world, "12h").await;
    }
    assert_eq!(world.count("shortcut").await, 1);
}

#[tokio::test]
async fn a_shortcut_for_a_call_or_a_command_is_the_senders_own_and_passes_the_gate() {
    let (world, discord) = tokio::join!(World::new(), Discord::start());
    let (channel, dm) = (discord.channel(), discord.dm("dana"));
    world.configure(&format!("{}\n[places]\n'discord:*' = 'team'\n'http:*' = 'team'", discord.config()));
    let person =
        |name, more| format!("kind: person\naccounts: {{ discord: {} }}\n{more}", discord.user_id(name));
    world.define("dana", &person("dana", "grants: [allow: http.post]"));
    world.define("erin", &person("erin", ""));
    world.define(
        "helper",
        "manager: dana\non: mention\ngrants: [{ allow: http.post, disclose: ok, tainted: ok }]",
    );
    world.start().await;
    discord.connected().await;
    let say = async |who, channel, text: &str| answer(&world, discord.slash(who, channel, text)).await;
    for (who, service) in [("dana", "api"), ("erin", "web"), ("dana", "db"), ("dana", "mail")] {
        world
            .model
            .calls("http_post", json!({ "url": world.web.url("/restart"), "body": service }))
            .says("Restarted.");
        say(who, &channel, &format!("restart the {service} service")).await;
        say("dana", &channel, &format!("remind me in {}d to water the plants", 50 + service.len())).await;
        say("dana", &channel, "new").await;
        later(&world, "12h").await;
    }
    discord.post_saying(&dm, "H-2").await;
    let id = async |name| {
        world.column(&format!("select 'H-' || id from shortcut where name = '{name}'")).await.remove(0)
    };
    let (restart, remind, asked) =
        (id("restart-service").await, id("remind-water").await, world.model.requests().len());
    let mut said = Vec::new();
    for (who, words) in [
        ("dana", format!("accept {restart} as status")),
        ("dana", format!("accept {restart} as Bounce")),
        ("dana", format!("accept {remind}")),
        ("dana", "bounce cache".into()),
        ("erin", "bounce cache".into()),
        ("erin", "remind-water 2h".into()),
        ("erin", "shortcuts remove bounce".into()),
    ] {
        said.push(say(who, &channel, &words).await.replace(&restart, "H-n").replace(&remind, "H-n"));
    }
    expect![[r#"
        `status` is a command already.
        ---
        H-n was accepted by dana.

        `bounce WORD`: calls `http.post {"url":"WEB/restart","body":"WORD"}` in your own name
        ---
        H-n was accepted by dana.

        `remind-water SPAN`: short for `remind me in SPAN to water the plants`
        ---
        `http.post` on `WEB/restart` (X-n) succeeded, but could not be verified: the service offers no way to read it back
        ---
        That is not permitted: no grant lets erin use http.post on WEB/restart.
        ---
        S-5 is set, and is due TIME.
        ---
        H-n is for dana or an admin to remove."#]].assert_eq(&world.tidy(&said.join("\n---\n")));
    assert_eq!((world.web.requests().len(), world.model.requests().len()), (5, asked));
    assert_eq!(world.web.requests()[4], "POST /restart cache");
    assert_eq!(world.count("schedule where owner = 'erin'").await, 1);
}

#[tokio::test]
async fn a_report_that_is_asked_for_every_morning_becomes_a_digest() {
    let world = World::new().await;
    world.define("helper", "on: mention");
    world.start().await;
    for time in ["04T09:05", "05T08:55", "06T09:10", "07T09:02"] {
        assert_lacks(&world.operator_heard().await, "H-1");
        world.travel_to(&format!("2100-01-{time}:00Z")).await;
        world.chat("Status?").await;
        later(&world, "11m").await;
    }
    let mut said = vec![world.operator_heard().await, world.refusal("accept H-1 as morning").await];
    said.extend([world.cli("accept h1").await, world.cli("shortcuts").await]);
    world.travel_to("2100-01-08T09:00:00Z").await;
    world.until("slot").await;
    assert_eq!(world.count("action where tool = 'report.status'").await, 5);
    said.extend([world.cli("shortcuts remove H-1").await, world.cli("shortcuts").await]);
    assert_eq!(world.count("schedule where next_at is not null").await, 0);
    expect![[r#"
        You have asked for the same report 4 times, at regular times. Shall it come by itself (H-1)?

        `status` every weekday at 9:00, in `terminal:chat`

        Answer `accept H-1` or `decline H-1`.
        Only a command takes `as NAME`, and only a standing approval takes `for`.

        H-1 was accepted by operator. It is S-1.

        `status` every weekday at 9:00, in `terminal:chat`

        - H-1 `status` every weekday at 9:00, in `terminal:chat` (S-1)

        H-1 was removed by operator.

        There are no shortcuts here. They are proposed when people keep doing the same thing.
    "#]]
    .assert_eq(&world.tidy(&said.join("\n")));
}

#[tokio::test]
async fn what_is_always_approved_can_stand_on_the_word_of_the_same_quorum() {
    let (world, mail) = tokio::join!(World::new(), Mail::start());
    world.configure(&format!("{}\n[places]\n'http:*' = 'team'", mail.config()));
    world.define(
        "dana",
        &format!("kind: person\nroles: lead\naccounts: {{ email: {} }}\ngather: 50ms", mail.address("dana")),
    );
    world.define("lead", "kind: role");
    world.define("clerk", "on: webhook.alerts\ngrants: [{ ask: http.post, of: lead, quorum: 2 }]");
    world.start().await;
    let post = |path: &str, body: u32| {
        ("http_post", json!({ "url": world.web.url(path), "body": body.to_string() }))
    };
    world.model.answers(calls(&Vec::from_iter((0..5).map(|body| post("/deploy", body))))).says("Done.");
    world.alert("1", json!({})).await;
    mail.reply("dana", &mail.next("dana").await, "approve").await;
    world.until("vote").await;
    world.cli("approve A-1").await;
    world.until("task where state = 'converged'").await;
    later(&world, "11m").await;

    let offer = loop {
        let letter = mail.next("dana").await;
        if letter.subject.contains("H-1") {
            break letter;
        }
    };
    assert_has(&offer.text, "approved 5 times, and never denied");
    let mut said = vec![world.cli("accept H-1").await];
    // Like any approval by mail, it needs the token.
    mail.write("dana", "Go on", "accept H-1").await;
    world.until("action where args ->> 'text' like 'Nothing was decided%'").await;
    assert_eq!(world.count("\"grant\" where approvers <> '{}'").await, 0);
    mail.reply("dana", &offer, "Accept for 7d").await;
    world.until("shortcut where state = 'accepted'").await;
    said.push(world.cli("shortcuts").await);
    assert_eq!(world.count("\"grant\" where expires_at between clock() + '6d' and clock() + '7d'").await, 1);

    world.model.answers(calls(&[post("/deploy", 6)])).answers(calls(&[post("/other", 7)]));
    world.alert("2", json!({})).await;
    world.until("approval where state = 'open'").await;
    assert_eq!(world.web.requests().len(), 6);
    said.push(world.cli("shortcuts remove H-1").await);
    world.model.answers(calls(&[post("/deploy", 8)]));
    world.alert("3", json!({})).await;
    world.until("(select from approval where state = 'open' offset 1) as it").await;
    expect![[r#"
        Your word on H-1 is counted. It needs 2 people from the lead role (dana).
        - H-1 clerk needs no approval for `http.post` on `WEB/deploy` (G-2, until TIME)
        H-1 was removed by operator.
    "#]]
    .assert_eq(&world.tidy(&said.concat()));
}

#[tokio::test]
async fn nothing_stands_that_was_ever_denied_or_that_a_stranger_or_a_guard_made_an_ask() {
    let world = World::new().await;
    let ask = "ask: http.post";
    world.define("clerk", &format!("on: mention\ngrants: [{ask}]"));
    world.define("reader", &format!("on: mention\ngrants: [{ask}, {{ allow: http.get, disclose: ok }}]"));
    world.define(
        "guarded",
        &format!("on: mention\ngrants: [{ask}]\nguards: [{{ if: step.number > 0, ask: http.post }}]"),
    );
    world.start().await;
    let decide = async |agent: &str, path: &str, times: u32, verb: &str| {
        let post = |body: u32| ("http_post", json!({ "url": world.web.url(path), "body": body.to_string() }));
        world.model.answers(calls(&Vec::from_iter((0..times).map(post)))).says("Done.");
        world.run(&format!("chat {agent}"), "Go").await;
        let open = world.column("select 'A-' || coalesce(list, id) from approval where state = 'open'").await;
        world.cli(&format!("{verb} {}", open[0])).await;
        world.settle().await;
        world.run(&format!("chat {agent}"), "new").await;
    };
    decide("clerk", "/once-denied", 1, "deny").await;
    decide("clerk", "/once-denied", 5, "approve").await;
    decide("clerk", "/rare", 4, "approve").await;
    decide("guarded", "/guarded", 5, "approve").await;
    world.model.calls("http_get", json!({ "url": world.web.url("/page") }));
    decide("reader", "/tainted", 5, "approve").await;
    later(&world, "11m").await;
    assert_eq!(world.count("shortcut").await, 0);

    decide("clerk", "/rare", 1, "approve").await;
    later(&world, "11m").await;
    decide("clerk", "/rare", 1, "deny").await;
    assert_has(&world.refusal("accept H-1").await, "has since been denied");
    assert_has(&world.cli("decline H-1").await, "will not be proposed again");
}

#[tokio::test]
async fn two_habits_are_proposed_at_once_and_a_text_is_passed_on_whole() {
    let world = World::new().await;
    world.define("clerk", "on: mention");
    world.model.follows(|_| words("Done."));
    world.start().await;
    for (text, service) in [("good day", "api"), ("bye", "web"), ("one more time", "db"), ("thanks", "mail")]
    {
        world.advance(if service == "db" { "1d" } else { "1s" }).await;
        world.chat(&format!("translate into French: {text}")).await;
        world.chat(&format!("check the \"{service}\" service now")).await;
    }
    later(&world, "11m").await;
    assert_has(&world.cli("shortcuts").await, "tells clerk `check the \"WORD\" service now`");
    assert_has(&world.refusal("accept H-2 as Clerk").await, "`clerk` is an agent");
    world.cli("accept H-2").await;
    world.chat("translate-french two beers please").await;
    assert_has(&world.model.last().news(), "translate into French: two beers please");
}

#[tokio::test]
async fn a_standing_approval_that_has_run_out_is_earned_again_unless_it_was_removed() {
    let world = World::new().await;
    world.define("clerk", "on: mention\ngrants: [ask: http.post]");
    world.start().await;
    let approve = async |times: u32| {
        let post = |body: u32| ("http_post", json!({ "url": world.web.url("/a"), "body": body.to_string() }));
        world.model.answers(calls(&Vec::from_iter((0..times).map(post)))).says("Done.");
        world.chat("Go").await;
        let open = world.column("select 'A-' || coalesce(list, id) from approval where state = 'open'").await;
        world.cli(&format!("approve {}", open[0])).await;
        world.settle().await;
        world.chat("new").await;
        later(&world, "11m").await;
        world.count("shortcut").await
    };
    assert_eq!(approve(5).await, 1);
    world.cli("accept H-1 for 1d").await;
    later(&world, "2d").await;
    assert_eq!((approve(4).await, approve(1).await), (1, 2));
    world.cli("accept H-2 for 1d").await;
    world.cli("shortcuts remove H-2").await;
    later(&world, "2d").await;
    assert_eq!(approve(5).await, 2);
}
