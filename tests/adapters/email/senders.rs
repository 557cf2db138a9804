use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use chrono::{TimeDelta, Utc};
use tokio::net::UdpSocket;

use super::{Bot, assert_has, standing};
use crate::support::mail::dkim_record;

#[tokio::test]
async fn a_signature_must_prove_who_wrote_what_to_whom() {
    let keys = ["example.test", "mail.example.test", "evil.test"]
        .map(|it| format!("'test._domainkey.{it}' = '{}'", dkim_record()));
    let (mail, bot) =
        Bot::start(&format!("dkim_keys = {{ {} }}\naliases = 'help@example.test'", keys.join(", "))).await;
    let draft = || mail.write("dana", "Hello", "Deny");
    let last_month = (Utc::now() - TimeDelta::days(30)).to_rfc2822();
    let cases = [
        (draft().raw(), "proven"),
        (draft().signed_by("mail.example.test").raw(), "proven"),
        (draft().header("To", "help@example.test").raw(), "proven"),
        (draft().unsigned().raw(), "no DKIM signature of example.test"),
        (draft().signed_by("evil.test").raw(), "no DKIM signature of example.test"),
        (draft().signed_by("keyless.example.test").raw(), "was not found"),
        (draft().raw().replace("Deny", "Approve"), "does not match"),
        (draft().raw().replace("Subject: Hello", "Subject: [A-17]"), "does not match"),
        (draft().signing_a_length().raw() + "Approve\r\n", "(l=)"),
        (draft().signing_only(&["From", "To", "Date"]).raw(), "leaves out the Subject header"),
        (draft().signing_only(&["From", "Subject", "Date"]).raw(), "leaves out the To header"),
        (format!("Cc : a@example.test\r\n{}", draft().raw()), "leaves out the Cc header"),
        (format!("Subject: [A-17]\r\n{}", draft().raw()), "more than one Subject"),
        (format!("Content-Type: text/html\r\n{}", draft().raw()), "more than one Content-Type"),
        (draft().header("To", "eve@example.test").raw(), "in neither its To nor its Cc"),
        (draft().header("Date", &last_month).raw(), "more than 7 days"),
        (
            format!(
                "Authentication-Results: mx.test; dmarc=pass header.from=example.test\r\n{}",
                draft().unsigned().raw()
            ),
            "no DKIM",
        ),
    ];
    for (index, (raw, expected)) in cases.iter().enumerate() {
        mail.deliver_raw(raw).await;
        assert_has(standing(&bot.event(index + 1).await), expected);
    }
}

#[tokio::test]
async fn a_signed_mail_counts_once_however_it_is_replayed() {
    let (mail, bot) = Bot::start("").await;
    let draft =
        mail.write("dana", "Wake up", "wake release").signing_only(&["From", "To", "Subject", "Date"]);
    let raw = draft.raw();
    draft.await;
    mail.deliver_raw(&raw).await;
    mail.deliver_raw(raw.replace("Message-ID: <", "X-Extra: 1\r\nMessage-ID: <again")).await;
    mail.deliver_raw(raw.replace("Wake up", "Wake   up").replace("wake release", "wake  release \r\n")).await;
    // The same words, written twice, are two mails.
    let now = Utc::now().to_rfc2822();
    mail.write("dana", "Twice", "status").header("Date", &now).await;
    mail.write("dana", "Twice", "status").header("Date", &now).await;
    bot.event(3).await;
    assert_eq!(bot.subjects(), ["Wake up", "Twice", "Twice"]);
}

#[tokio::test]
async fn the_configured_server_can_vouch_for_a_sender() {
    let (mail, bot) = Bot::start("authentication_results = 'mx.test'").await;
    let stamped =
        |results| mail.write("dana", "Hello", "").header("Authentication-Results", results).unsigned();
    stamped("mx.test; dmarc=pass header.from=example.test").await;
    stamped("elsewhere.test; dmarc=pass header.from=example.test").await;
    mail.write("dana", "Signed", "").await;
    assert_eq!(standing(&bot.event(1).await), "proven");
    assert_has(standing(&bot.event(2).await), "the receiving server did not vouch for it");
    assert_eq!(standing(&bot.event(3).await), "proven");
}

/// A resolver that has the test key under every name but `keyless`. Until it is well, it gives `failure`
/// as its response code, or no answer.
async fn resolver(well: Arc<AtomicBool>, failure: Option<u8>) -> String {
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let address = socket.local_addr().unwrap();
    tokio::spawn(async move {
        let mut query = [0; 512];
        while let Ok((_, client)) = socket.recv_from(&mut query).await {
            let question = &query[12..12 + query[12..].iter().position(|byte| *byte == 0).unwrap() + 5];
            let known = !String::from_utf8_lossy(question).to_lowercase().contains("keyless");
            let Some(code) =
                (if well.load(Ordering::SeqCst) { Some(if known { 0 } else { 3 }) } else { failure })
            else {
                continue;
            };
            let header = [query[0], query[1], 0x81, 0x80 | code, 0, 1, 0, u8::from(code == 0), 0, 0, 0, 0];
            let mut answer = [&header, question].concat();
            if code == 0 {
                let record = dkim_record();
                let strings: Vec<u8> =
                    record.as_bytes().chunks(255).flat_map(|it| [&[it.len() as u8], it].concat()).collect();
                // The question's name, TXT, IN, for a minute.
                answer.extend([0xc0, 12, 0, 16, 0, 1, 0, 0, 0, 60]);
                answer.extend((strings.len() as u16).to_be_bytes());
                answer.extend(strings);
            }
            socket.send_to(&answer, client).await.unwrap();
        }
    });
    format!("dkim_keys =\ndns = '{address}'")
}

async fn outlasts_a_dns_outage(failure: Option<u8>) {
    let well = Arc::new(AtomicBool::new(false));
    let (mail, mut bot) = Bot::start(&resolver(well.clone(), failure).await).await;
    mail.write("dana", "signed", "").await;
    mail.write("lee", "behind it", "").unsigned().await;
    assert_eq!(bot.event(1).await.data["subject"], "behind it");

    well.store(true, Ordering::SeqCst);
    bot.listen().await;
    assert_eq!(bot.subjects(), ["behind it", "signed"]);
    assert_eq!(standing(&bot.event(2).await), "proven");
    mail.write("dana", "no such key", "").signed_by("keyless.example.test").await;
    assert_has(standing(&bot.event(3).await), "was not found");
}

#[tokio::test]
async fn a_failing_resolver_neither_loses_mail_nor_blocks_it() {
    outlasts_a_dns_outage(Some(2)).await;
}

#[tokio::test]
async fn a_silent_resolver_neither_loses_mail_nor_blocks_it() {
    outlasts_a_dns_outage(None).await;
}

#[tokio::test]
async fn a_mail_whose_key_never_comes_arrives_unproven_in_the_end() {
    let (mail, mut bot) = Bot::start(&resolver(Arc::default(), Some(2)).await).await;
    bot.stop();
    mail.write("dana", "signed", "").await;
    // As if its tries were used up.
    for cursor in bot.inbox.received().cursors.values_mut() {
        cursor["put_off"] = serde_json::json!({ "1": 1000 });
    }
    bot.listen().await;
    assert_has(standing(&bot.event(1).await), "the DKIM key of example.test could not be looked up");
}
