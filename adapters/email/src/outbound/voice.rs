//! Posts as mail: answers in their thread, notices, and requests with their reply token.

use std::sync::Arc;

use async_trait::async_trait;
use steward_api::{Attempt, Call, Card, Fault, Manners, Place, Post, Receipt, Recovery, Seen, Sign, Voice};
use url::form_urlencoded::byte_serialize;

use super::html::escape;
use super::outgoing::{Body, Outgoing};
use crate::mailbox::Mailboxes;
use crate::thread::{MailPlace, OwnId, Parent, as_reply};
use crate::{text, token};

/// Short enough that the tag after it survives clients that cut subjects at 255 characters.
const MAX_TITLE_BYTES: usize = 180;
const BUTTON: &str =
    "display:inline-block;margin-right:8px;padding:8px 18px;border:1px solid;border-radius:6px";

pub struct Correspondence(pub Arc<Mailboxes>);

#[async_trait]
impl Voice for Correspondence {
    fn manners(&self) -> Manners {
        Manners {
            recovery: Recovery::Never,
            reaches_people: true,
            acknowledges: false,
            types: false,
            edits: false,
        }
    }

    async fn post(&self, post: &Post, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        let mut mail = self.compose(post, &call.marker)?;
        match &post.card {
            Some(question) if question.choices.is_empty() && question.token.is_none() => {
                ask(&mut mail, &question.id)
            }
            Some(card) => offer(&mut mail, card)?,
            None => {}
        }
        mail.send(call, attempt).await
    }

    async fn find(&self, _: &Post, _: &Call) -> Result<Seen, Fault> {
        Ok(Seen::CannotTell)
    }

    async fn sign(&self, _: &Place, _: &Sign) -> Result<(), Fault> {
        Err(Fault::refused("mail has no signs"))
    }
}

impl Correspondence {
    fn compose<'a>(&'a self, post: &'a Post, marker: &str) -> Result<Outgoing<'a>, Fault> {
        if post.replaces.is_some() {
            return Err(Fault::refused("a mail cannot be edited"));
        }
        let MailPlace { correspondent, thread } = MailPlace::parse(&post.place).map_err(Fault::Refused)?;
        let (mailbox, id) = match thread {
            Some((name, thread)) => {
                (self.0.named(&name).map_err(Fault::Refused)?, OwnId { marker: marker.into(), thread })
            }
            None => (&self.0.default, OwnId::opening(marker)),
        };
        let parent = post.answering.clone().map(serde_json::from_value::<Parent>).transpose();
        let parent = parent.map_err(|_| Fault::refused("what the post answers is not a mail"))?;
        let subject = match &parent {
            Some(parent) => parent.reply_subject(),
            None => text::clip(&title(post), MAX_TITLE_BYTES),
        };
        let name = mailbox.signature(post.speaker.as_deref());
        let references = parent.as_ref().map(Parent::references).unwrap_or_default();
        let (body, files) = (Body::of_markdown(&post.text)?, &post.files);
        Ok(Outgoing {
            mailbox,
            id,
            name,
            to: vec![correspondent],
            reply_to: None,
            subject,
            references,
            body,
            files,
        })
    }
}

/// The post's title, or else its first line without the marks of a heading or of emphasis.
fn title(post: &Post) -> String {
    let first_line = || post.text.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
    let from_text = || first_line().trim_start_matches(['#', ' ']).replace("**", "").replace('`', "");
    text::flat(&post.title.clone().unwrap_or_else(from_text))
}

/// Any other tag would leave it open which card a reply is about.
fn tag(mail: &mut Outgoing<'_>, tag: &str) {
    mail.subject = format!("{} [{tag}]", text::clip(&token::untagged(&mail.subject), MAX_TITLE_BYTES));
}

/// Makes the mail a question, which any reply answers.
fn ask(mail: &mut Outgoing<'_>, id: &str) {
    const HOW: &str = "To answer, reply to this mail.";
    tag(mail, id);
    mail.body.text += &format!("\n{HOW}\n");
    mail.body.html += &format!("<p>{HOW}</p>\n");
}

/// Makes the mail one that its recipient can decide by, with a reply or a link.
fn offer(mail: &mut Outgoing<'_>, card: &Card) -> Result<(), Fault> {
    let Card { id, choices, token } = card;
    let token = token.as_deref().filter(|token| token::is_shaped(token));
    let token =
        token.ok_or_else(|| Fault::Refused(format!("{id} cannot be asked by mail without a reply token")))?;
    let mailbox = mail.mailbox;
    mail.reply_to = mailbox.address.tagged(token).filter(|_| mailbox.plus_addressing);
    tag(mail, &if mail.reply_to.is_some() { id.clone() } else { format!("{id} {token}") });

    // Several requests in one mail have no choices in common: their text says how to name one.
    if choices.is_empty() {
        return Ok(());
    }

    let encode = |text: &str| byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20");
    let address = encode(mail.reply_to.as_ref().unwrap_or(&mailbox.address).as_str()).replace("%40", "@");
    let (subject, parent) = (encode(&as_reply(&mail.subject)), encode(&mail.id.header(&mailbox.address)));
    let words: Vec<_> = choices.iter().map(|choice| format!("\"{choice}\"")).collect();
    let how = format!(
        "To answer, reply to this mail with {} as the first line, or use a link:",
        words.join(" or ")
    );

    let Body { text, html } = &mut mail.body;
    *text += &format!("\n{how}\n");
    *html += &format!("<p>{}</p>\n<p>\n", escape(&how));
    for choice in choices {
        let answer = format!("{choice} {id}");
        let link =
            format!("mailto:{address}?subject={subject}&body={}&In-Reply-To={parent}", encode(&answer));
        *text += &format!("\n{answer}: <{link}>\n");
        *html += &format!("<a href=\"{}\" style=\"{BUTTON}\">{}</a>\n", escape(&link), escape(&answer));
    }
    *html += "</p>\n";
    Ok(())
}
