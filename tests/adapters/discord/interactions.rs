//! The slash command and the buttons.

use steward_api::Sign;

use super::*;

#[tokio::test]
async fn a_slash_command_is_stored_and_then_shown() {
    let rig = Rig::listening().await;
    let thread = rig.discord.thread(&rig.general);
    rig.discord.slash("dana", &thread, "tell @everyone").await;
    let event = rig.events(0).await.remove(0);
    let message = event.message.unwrap();
    assert_eq!((event.kind.as_str(), &event.place), ("discord.command", &thread.place()));
    assert_eq!((message.fresh.as_str(), message.direct), ("tell @everyone", true));

    rig.voice().sign(&event.place, &Sign::Seen(message.reference.clone())).await.unwrap();
    rig.post(&Post { answering: Some(message.reference), ..Post::new(event.place, "No.") }).await.unwrap();
    let shown = rig.discord.messages(&thread);
    assert_eq!(Vec::from_iter(shown.iter().map(|it| &it.content)), ["> /steward tell @everyone", "No."]);
    assert!(shown[0].pinged.is_empty());
}

#[tokio::test]
async fn the_slash_command_suggests_and_works_in_a_dm() {
    let rig = Rig::listening().await;
    let dm = rig.discord.dm("dana");
    assert_eq!(rig.discord.suggestions("dana", &dm, "st").await, ["status", "stop"]);
    rig.discord.slash("dana", &dm, &"long ".repeat(1000)).await;
    assert_eq!(Vec::from_iter(rig.events(0).await.into_iter().map(|event| event.place)), [dm.place()]);
}

#[tokio::test]
async fn buttons_work_after_a_restart() {
    let mut rig = Rig::listening().await;
    rig.post(&rig.asking("A-17", &["approve", "deny"], "Merge #7?")).await.unwrap();
    let card = rig.posts().remove(0);
    assert_eq!(card.buttons, ["Approve", "Deny"]);
    rig.crash().await;
    rig.listen().await;

    rig.discord.click("dana", &card, "deny").await;
    let event = rig.events(0).await.remove(0);
    let click = event.message.unwrap();
    assert_eq!(
        (event.kind, event.author.unwrap().account.id),
        ("discord.button".into(), rig.discord.user_id("dana"))
    );
    assert_eq!((click.card.as_deref(), click.fresh.as_str(), click.edited), (Some("A-17"), "deny", false));
}

#[tokio::test]
async fn what_cannot_be_stored_is_not_acknowledged() {
    let rig = Rig::listening().await;
    rig.inbox.received().down = true;
    drop(rig.discord.slash("dana", &rig.general, "approve A-1"));
    rig.discord.suggestions("dana", &rig.general, "").await;
    rig.inbox.received().down = false;
    rig.discord.slash("dana", &rig.general, "status").await;
    assert_eq!(rig.discord.requests("POST", "/callback"), 2);
    assert_eq!(rig.texts(1).await, ["status"]);
}
