use serde_json::json;

use super::requests::assert_no_token;
use super::{Bot, TOKEN, assert_has};

#[tokio::test]
async fn files_are_kept_as_utf8_and_without_tokens_and_logos_are_not() {
    let (mail, bot) = Bot::start("").await;
    let (screenshot, quote) = (vec![0x89; 20_000], format!("To: steward+{TOKEN}@example.test"));
    let request = mail.write("steward", &format!("Merge [A-17 {TOKEN}]"), &quote).unsigned();
    let request = request.attach("inner.txt", "text/plain", quote.as_bytes()).raw();
    mail.write("dana", "Files", "See these.")
        .attach("../../notes.txt", "text/plain; charset=iso-8859-1", b"Gr\xfc\xdfe")
        .embed("logo.png", &[0x89; 900])
        .embed("screen.png", &screenshot)
        .attach("saved.log", "application/octet-stream", quote.as_bytes())
        .attach("request.eml", "message/rfc822", request.as_bytes())
        .attach("smime.p7s", "application/pkcs7-signature", &[0x89; 900])
        .await;

    let event = bot.event(1).await;
    assert_no_token(format!("{event:?}"));
    let files = event.message.unwrap().attachments;
    let names: Vec<_> = files.iter().map(|it| format!("{} {}", it.name, it.media_type)).collect();
    assert_eq!(
        names.join(", "),
        "notes.txt text/plain, screen.png image/png, saved.log application/octet-stream, \
         request.eml text/plain, inner.txt text/plain"
    );
    let content = |at: usize| files[at].content.clone().unwrap().to_vec();
    assert_eq!([content(0), content(1)], ["Grüße".into(), screenshot]);
    assert_has(String::from_utf8(content(3)).unwrap(), "Subject: Merge [A-17 [token]]");

    let read = bot.perform("read", json!({ "id": event.data["id"] })).await.unwrap().data;
    assert_eq!(read["attachments"][0], json!({ "name": "notes.txt", "type": "text/plain", "text": "Grüße" }));
    assert_eq!(read["attachments"][1], json!({ "name": "screen.png", "type": "image/png", "bytes": 20_000 }));
}

#[tokio::test]
async fn a_heap_of_files_is_counted() {
    let (mail, bot) = Bot::start("").await;
    (0..25)
        .fold(mail.write("dana", "Heap", ""), |draft, n| draft.attach(&n.to_string(), "text/csv", b"1"))
        .await;
    let files = bot.event(1).await.message.unwrap().attachments;
    assert_eq!((files.len(), files[20].name.as_str()), (21, "5 more files"));
}
