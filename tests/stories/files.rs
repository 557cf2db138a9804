//! Files that come in, and are sent on.
#![cfg(all(feature = "discord", feature = "email", feature = "matrix"))]

use serde_json::json;

use crate::support::assert_has;
use crate::support::discord::Discord;
use crate::support::mail::Mail;
use crate::support::matrix::Matrix;
use crate::support::world::World;

const SCAN: &[u8] = b"%PDF\r\n\n\0\xff\xfe";

fn sending(id: &str) -> serde_json::Value {
    json!({ "text": "Here it is.", "files": [id] })
}

#[tokio::test]
async fn a_file_from_one_room_is_sent_on_once_in_an_encrypted_one_and_by_mail() {
    let (world, discord, matrix, mail) =
        tokio::join!(World::new(), Discord::start(), Matrix::start(), Mail::start());
    let places = format!("[places]\n'matrix:#*' = 'team'\n'{}' = 'team'", discord.guild_place());
    world.configure(&[discord.config(), matrix.config(), mail.config(), places].join("\n"));
    let accounts = json!({
        "discord": discord.user_id("dana"),
        "matrix": matrix.user_id("dana"),
        "email": mail.address("dana"),
    });
    world.define("dana", &format!("kind: person\naccounts: {accounts}"));
    world.define("clerk", "on: mention");
    world.start().await;
    let (general, room) = (discord.channel(), matrix.encrypted_room(&["dana", "bob"]).await);
    matrix.until_bot_joins(&room).await;
    let expected = [("scan.pdf".to_owned(), SCAN.to_vec())];

    world.model.calls("reply", sending("F-1")).says("");
    discord.attach("dana", &general, "@steward keep this", &[("scan.pdf", "application/pdf", SCAN)]);
    world.until("task where state = 'converged'").await;
    assert_eq!(discord.files(&general), expected);

    world.model.calls("reply", sending("F-1")).says("");
    mail.write("dana", "The scan", "Send me the scan, please.").await;
    let letter = mail.next("dana").await;
    assert_has(&letter.text, "Here it is.");
    assert_eq!(letter.files, expected);
    world.settle().await;

    world.model.calls("reply", sending("F-1")).says("");
    let withheld = matrix.withhold_answer("POST", "/media/v3/upload");
    matrix.mention("dana", &room, "the scan, please").await;
    withheld.await;
    world.kill().await;
    world.start().await;
    world.until("action where tool = 'reply' and place like 'matrix:%' and state = 'succeeded'").await;
    world.model.asked(6).await;
    assert_eq!(matrix.files(&room).await, expected);
}
