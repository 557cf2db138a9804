use serde_json::Value;
use steward_api::{Card, Event, Fault, Post, Proof};

use super::{Bot, TOKEN, answer, assert_has, notice, request, standing};
use crate::support::mail::Imap;
use crate::support::seam::{attempt, call};
use crate::support::unique;

/// Checks that the event answers A-17 with its token, and that the token is nowhere else in it.
#[track_caller]
fn assert_answers(event: &Event, words: &str) {
    let mut event = event.clone();
    let message = event.message.as_mut().unwrap();
    assert_eq!((message.card.as_deref(), message.fresh.as_str()), (Some("A-17"), words));
    let proof = std::mem::take(&mut message.proof);
    assert!(matches!(&proof, Proof::Token { found, .. } if found == &[TOKEN]), "{proof:?}");
    assert_no_token(format!("{event:?}"));
}

#[track_caller]
pub fn assert_no_token(text: String) {
    assert!(![&TOKEN[..8], &TOKEN[18..]].iter().any(|part| text.to_lowercase().contains(part)), "{text}");
}

#[tokio::test]
async fn a_request_is_answered_by_reply_or_by_link() {
    let (mail, bot) = Bot::start("").await;
    let receipt = bot.post(&request(&mail.address("dana"))).await.unwrap();
    assert_no_token(format!("{receipt:?}"));
    let letter = mail.next("dana").await;
    assert_eq!(letter.subject, "Approval needed: merge acme/api#42 [A-17]");
    assert_eq!(letter.reply_to, Some(mail.bot().replace('@', &format!("+{TOKEN}@"))));
    assert_eq!(letter.header("Auto-Submitted"), Some("auto-generated"));
    assert_has(letter.header("X-Auto-Response-Suppress").unwrap(), "OOF");
    assert_has(&letter.text, "reply to this mail with \"approve\" or \"deny\"");
    assert_has(&letter.text, "&body=deny%20A-17");

    mail.reply("dana", &letter, "Approve, thanks").await;
    mail.tap("dana", &letter, "deny").await;
    mail.reply("dana", &letter, "YES").header("To", &letter.reply_to.as_ref().unwrap().to_uppercase()).await;
    for (number, words) in [(1, "Approve, thanks"), (2, "deny A-17"), (3, "YES")] {
        let event = bot.event(number).await;
        assert_answers(&event, words);
        assert_eq!((standing(&event), &event.place), ("proven", &bot.event(1).await.place));
        assert_eq!(event.data["to"][0], mail.bot());
    }
}

#[tokio::test]
async fn the_token_goes_in_the_subject_where_no_address_can_carry_it() {
    let too_long = format!("address = '{}@example.test'", unique(&"b".repeat(30)));
    for changes in ["plus_addressing = false", &too_long] {
        let (mail, bot) = Bot::start(changes).await;
        bot.post(&request(&mail.address("dana"))).await.unwrap();
        let letter = mail.next("dana").await;
        assert_eq!(letter.subject, format!("Approval needed: merge acme/api#42 [A-17 {TOKEN}]"));
        assert_eq!(letter.reply_to, None);
        let mut imap = Imap::login(&letter.from).await;
        imap.append("INBOX", mail.reply("dana", &letter, "No").raw().as_bytes()).await;
        imap.append("INBOX", mail.tap("dana", &letter, "approve").raw().as_bytes()).await;
        assert_answers(&bot.event(1).await, "No");
        assert_answers(&bot.event(2).await, "approve A-17");
    }
}

#[tokio::test]
async fn a_reply_to_an_explanation_can_decide() {
    for (changes, tag) in [("", "[A-17]".into()), ("plus_addressing = false", format!("[A-17 {TOKEN}]"))] {
        let (mail, bot) = Bot::start(changes).await;
        let request = request(&mail.address("dana"));
        bot.post(&request).await.unwrap();
        mail.reply("dana", &mail.next("dana").await, "Approve?").await;
        let unclear = bot.event(1).await;

        bot.post(&Post { card: request.card, ..answer(&unclear, "That decided nothing.") }).await.unwrap();
        let explanation = mail.next("dana").await;
        assert_eq!(explanation.subject, format!("Re: Approval needed: merge acme/api#42 {tag}"));
        assert_eq!(explanation.header("References").unwrap().split(' ').count(), 2);
        mail.reply("dana", &explanation, "Approve").await;
        assert_answers(&bot.event(2).await, "Approve");
        assert_eq!(bot.event(2).await.place, unclear.place);

        bot.post(&answer(&unclear, "Approved.")).await.unwrap();
        assert_no_token(format!("{:?}", mail.next("dana").await));
    }
}

#[tokio::test]
async fn the_core_is_told_who_holds_the_token_and_whether_it_suffices() {
    let (mail, bot) = Bot::start("token_suffices = true").await;
    bot.post(&request(&mail.address("dana"))).await.unwrap();
    mail.reply("eve", &mail.next("dana").await, "Approve").unsigned().await;
    let event = bot.event(1).await;
    assert_eq!(event.author.as_ref().unwrap().account.id, mail.address("eve"));
    assert_has(standing(&event), "no DKIM signature");
    assert_eq!(event.message.unwrap().proof, Proof::Token { found: vec![TOKEN.into()], suffices: true });
}

#[tokio::test]
async fn a_token_that_is_only_quoted_or_in_the_envelope_is_removed_and_proves_nothing() {
    let (mail, bot) = Bot::start("").await;
    bot.post(&request(&mail.address("dana"))).await.unwrap();
    let letter = mail.next("dana").await;
    let stray = format!("<{TOKEN}@client.test>");
    mail.reply("dana", &letter, "Approve").header("To", &mail.bot()).header("Message-ID", &stray).await;
    let event = bot.event(1).await;
    assert_no_token(format!("{event:?}"));
    assert_has(&event.message.unwrap().text, "mailto:");
}

#[tokio::test]
async fn a_bounced_request_is_reported_with_its_marker() {
    let (mail, bot) = Bot::start("plus_addressing = false").await;
    let call = call(Value::Null);
    let voice = bot.channel.voice.as_ref().unwrap();
    voice.post(&request(&mail.bouncing_address()), &call, &attempt()).await.unwrap();

    let event = bot.event(1).await;
    assert_eq!((event.kind.as_str(), &event.author, &event.message), ("email.bounced", &None, &None));
    assert_no_token(format!("{event:?}"));
    let echo = event.echo.unwrap();
    assert_eq!(echo.marker, call.marker);
    assert_has(echo.failure, "nobody has this address");
}

#[tokio::test]
async fn a_request_that_nobody_could_answer_is_not_sent() {
    let (mail, bot) = Bot::start("").await;
    let mut request = request(&mail.address("dana"));
    request.card.as_mut().unwrap().token = None;
    assert_eq!(
        bot.post(&request).await,
        Err(Fault::refused("A-17 cannot be asked by mail without a reply token"))
    );
}

#[tokio::test]
async fn a_question_is_answered_by_a_plain_reply() {
    let (mail, bot) = Bot::start("").await;
    let card = Some(Card { id: "X-9".into(), choices: vec![], token: None });
    bot.post(&Post { card, ..notice(&mail.address("dana"), "Which version for [A-17]?") }).await.unwrap();
    let letter = mail.next("dana").await;
    assert_eq!(letter.subject, "Which version for? [X-9]");
    assert!(
        letter.text.trim_end().ends_with("To answer, reply to this mail.")
            && !letter.html.contains("mailto:")
    );
    assert_no_token(format!("{letter:?}"));

    mail.reply("dana", &letter, "Take 2.4").await;
    let message = bot.event(1).await.message.unwrap();
    assert_eq!((message.card.as_deref(), message.fresh.as_str()), (Some("X-9"), "Take 2.4"));
}
