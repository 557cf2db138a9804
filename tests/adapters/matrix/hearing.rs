use serde_json::{Value, json};
use steward_api::{Audience, Fault, Post, Standing};

use super::{ATTACHMENT_LIMIT, Rig};
use crate::support::eventually;
use crate::support::matrix::{BOT, Room};
use crate::support::seam::{attempt, call};

#[tokio::test]
async fn what_people_do_in_a_room_becomes_events() {
    let rig = Rig::listening().await;
    let (matrix, bot) = (&rig.matrix, rig.matrix.user_id(BOT));
    let room = rig.enter(matrix.room(&["dana", "bob"]).await).await;

    let hello = matrix.mention("dana", &room, "status").await;
    let event = rig.event(&hello).await;
    assert_eq!(
        (event.kind.as_str(), &event.place, &event.resource),
        ("matrix.message", &room.place(), &room.name)
    );
    assert_eq!((event.audience, event.author.unwrap().standing), (Audience::Public, Standing::Participant));
    let original = event.message.unwrap();
    assert_eq!((original.fresh.as_str(), original.direct), ("@steward status", false));
    assert_eq!(original.handles, [&bot, "@steward", "!steward"]);

    let pill = json!({ "user_ids": [bot] });
    let reply = json!({ "m.in_reply_to": { "event_id": hello } });
    for (mut content, fresh) in [
        (json!({ "body": "Steward: stop", "m.mentions": pill }), "@steward stop"),
        (
            json!({ "body": "Stewardship is hard, Steward!", "m.mentions": pill }),
            "Stewardship is hard, @steward!",
        ),
        (json!({ "body": format!("[Bot](https://matrix.to/#/{bot}): help") }), "@steward help"),
        (json!({ "body": "Steward: is only a word here" }), "Steward: is only a word here"),
        (json!({ "body": "@steward:example.org stop" }), "steward:example.org stop"),
        (json!({ "body": "> <@dana:x> !steward stop\n> now\n\nWhy?", "m.relates_to": reply }), "Why?"),
    ] {
        content["msgtype"] = "m.text".into();
        let message = rig.message(&matrix.send("bob", &room, content).await).await;
        assert_eq!((message.fresh.as_str(), message.direct), (fresh, false));
    }

    let notice = matrix.send("bob", &room, json!({ "msgtype": "m.notice", "body": "!steward stop" })).await;
    assert_eq!(rig.event(&notice).await.message, None);
    let reaction = rig.event(&matrix.react("bob", &room, &hello, "👍").await).await;
    assert_eq!((reaction.kind.as_str(), reaction.message), ("matrix.reaction", None));

    let edit = rig.event(&matrix.edit("dana", &room, &hello, "!steward help").await).await;
    let edited = edit.message.unwrap();
    assert_eq!(
        (edit.kind.as_str(), edited.fresh.as_str(), edited.edited),
        ("matrix.edit", "!steward help", true)
    );
    assert_eq!(edited.reference, original.reference);
    assert!(rig.skip(&matrix.edit("bob", &room, &hello, "Mine").await).await.contains("someone else's"));

    let aside = matrix.say_in_thread("bob", &room, &hello, "An aside").await;
    assert_eq!(rig.event(&aside).await.place, room.thread(&hello));
    assert_eq!(rig.event(&matrix.edit("bob", &room, &aside, "Aside").await).await.place, room.thread(&hello));

    let files = async |caption, file: &str| {
        rig.message(&matrix.attach("dana", &room, caption, "log.txt", file).await).await.attachments
    };
    assert_eq!(files("For Bob", "Boom").await, []);
    assert_eq!(files("!steward look", "Boom").await[0].content, Ok("Boom".into()));
    let large = files("!steward look", &"x".repeat(ATTACHMENT_LIMIT + 1)).await;
    assert_eq!(large[0].content, Err("it is over the limit of 1000 bytes".into()));

    let texts = |data: &Value| -> Vec<Value> {
        data["messages"].as_array().unwrap().iter().map(|message| message["text"].clone()).collect()
    };
    let thread = rig.history(json!({ "place": room.thread(&hello) })).await.unwrap();
    assert_eq!(texts(&thread.data), ["!steward help", "Aside"]);
    assert_eq!((thread.authors.len(), thread.audience), (2, Audience::Team));
    let rule = format!("/rooms/{}/state/m.room.join_rules", room.id);
    matrix.api("dana", "PUT", &rule, json!({ "join_rule": "public" })).await;
    rig.event(&matrix.say("bob", &room, "Welcome").await).await;
    let latest = rig.history(json!({ "place": room.name, "limit": 2 })).await.unwrap();
    assert_eq!(
        (texts(&latest.data), latest.audience),
        (vec![json!("!steward look"), json!("Welcome")], Audience::Public)
    );
    assert_eq!(
        rig.channel.tools[0].resources(&json!({ "place": room.place() })).unwrap(),
        [room.name.as_str()]
    );
    for (args, complaint) in [
        (json!({ "place": room.id }), "is known as #team"),
        (json!({ "place": "team" }), "not a Matrix place"),
        (json!({ "place": "#nowhere:localhost" }), "no room has the alias"),
        (json!({ "place": room.name, "limit": 0 }), "from 1 to 100"),
    ] {
        assert!(matches!(rig.history(args).await, Err(Fault::Refused(why)) if why.contains(complaint)));
    }
}

#[tokio::test]
async fn history_is_not_answered_and_downtime_loses_nothing() {
    let mut rig = Rig::new().await;
    let room = rig.matrix.room(&["dana"]).await;
    rig.matrix.join(BOT, &room).await;
    rig.matrix.say("dana", &room, "Before the first start").await;
    let pending = rig.matrix.room(&["erin"]).await;
    rig.start().await;
    rig.first(|event| event.place == pending.place()).await;

    rig.stop().await;
    let mut said: Vec<_> = (1..=200).map(|n| format!("Message {n}")).collect();
    for text in &said {
        rig.matrix.say("dana", &room, text).await;
    }
    rig.matrix.answer_next("GET", "/messages", 502);
    rig.start().await;
    assert_eq!(rig.heard(), said);
    assert_eq!(rig.inbox.received().events.len(), 201, "the invitation is reported once");

    // The SDK's stores move on, while the inbox takes nothing.
    rig.inbox.received().down = true;
    let (times, logins) = (rig.inbox.received().times_caught_up, rig.matrix.requests("GET", "/whoami"));
    said.push("While the database is down".into());
    rig.matrix.say("dana", &room, &said[200]).await;
    let restarted = async || (rig.matrix.requests("GET", "/whoami") > logins).then_some(());
    eventually("a restart", restarted).await;
    rig.inbox.received().down = false;
    rig.caught_up_again(times).await;
    assert_eq!(rig.heard(), said);

    let times = rig.inbox.received().times_caught_up;
    rig.matrix.set_down(true);
    for text in ["As the homeserver goes away", "While it is away"] {
        said.push(text.into());
        rig.matrix.say("dana", &room, text).await;
    }
    let outcome = rig.voice().post(&Post::new(room.place(), "Anyone?"), &call(Value::Null), &attempt()).await;
    assert!(matches!(outcome, Err(Fault::Retry { .. })), "{outcome:?}");
    let history = async || rig.history(json!({ "place": room.name })).await;
    eventually("the listener to stop", async || {
        history().await.err().filter(|fault| fault.to_string().contains("not connected"))
    })
    .await;
    rig.matrix.set_down(false);
    rig.caught_up_again(times).await;
    assert_eq!(rig.heard(), said);
    assert_eq!(rig.matrix.requests("POST", "/login"), 1);

    let made = rig.matrix.api("bob", "POST", "/createRoom", json!({ "name": "Old" })).await;
    let id = made["room_id"].as_str().unwrap().to_owned();
    let old = Room { name: id.clone(), id, reader: "bob".into(), encrypted: false };
    rig.matrix.say("bob", &old, "Before the invitation").await;
    rig.matrix.invite("bob", &old, BOT).await;
    let invited = rig.matrix.say("bob", &old, "After the invitation").await;
    let old = rig.enter(old).await;
    assert_eq!(rig.event(&invited).await.place, old.place());
    assert_eq!(rig.heard()[said.len()..], ["After the invitation"]);
    assert!(!rig.matrix.bots_rooms().await.contains(&pending.id));
}

#[tokio::test]
async fn a_place_follows_its_alias_through_an_upgrade_and_no_further() {
    let mut rig = Rig::listening().await;
    let old = rig.enter(rig.matrix.room(&["dana"]).await).await;
    let root = rig.matrix.say("dana", &old, "One").await;
    rig.event(&root).await;

    rig.stop().await;
    let last = rig.matrix.say("dana", &old, "Two").await;
    let upgrade = format!("/rooms/{}/upgrade", old.id);
    let made = rig.matrix.api("dana", "POST", &upgrade, json!({ "new_version": "12" })).await;
    let new = Room { id: made["replacement_room"].as_str().unwrap().into(), ..old.clone() };
    rig.matrix.invite("dana", &new, BOT).await;
    let first = rig.matrix.say("dana", &new, "Three").await;
    rig.start().await;
    assert_eq!(rig.heard(), ["One", "Two", "Three"]);
    assert_eq!([rig.event(&last).await.place, rig.event(&first).await.place], [old.place(), old.place()]);
    rig.post(&Post::new(old.thread(&root), "Still here")).await;
    assert_eq!(rig.matrix.until_posted(&new, "Still here").await.content.get("m.relates_to"), None);

    // A room is not another by naming that as its successor, or by keeping an alias that it has lost.
    let other = rig.enter(rig.matrix.room(&["mallory"]).await).await;
    let tombstone = format!("/rooms/{}/state/m.room.tombstone", other.id);
    rig.matrix
        .api("mallory", "PUT", &tombstone, json!({ "replacement_room": new.id, "body": "Moved" }))
        .await;
    assert_eq!(rig.event(&rig.matrix.say("mallory", &other, "Hello").await).await.place, other.place());
    let alias = format!("/directory/room/{}", other.name.replace('#', "%23"));
    let claim = format!("/rooms/{}/state/m.room.canonical_alias", other.id);
    let mut levels = rig
        .matrix
        .api("mallory", "GET", &claim.replace("canonical_alias", "power_levels"), Value::Null)
        .await;
    levels["users"][rig.matrix.user_id("erin")] = 100.into();
    rig.matrix.api("mallory", "PUT", &claim.replace("canonical_alias", "power_levels"), levels).await;
    rig.matrix.invite("mallory", &other, "erin").await;
    rig.matrix.join("erin", &other).await;
    // Once she has left, Synapse cannot take the claim back in her name.
    rig.matrix.api("mallory", "POST", &format!("/rooms/{}/leave", other.id), json!({})).await;
    rig.matrix.api("mallory", "DELETE", &alias, json!({})).await;
    assert_eq!(rig.matrix.api("erin", "GET", &claim, Value::Null).await["alias"], other.name);
    assert_eq!(rig.event(&rig.matrix.say("erin", &other, "Hello").await).await.resource, other.id);
}
