//! A bot and its correspondents on the shared Postfix and Dovecot (`tests/servers/mail`).
//!
//! ```ignore
//! let mail = Mail::start().await;                 // steward.toml gets `mail.config()`
//! let request = mail.next("dana").await;
//! mail.reply("dana", &request, "Approve, thanks").await;
//! mail.reply("dana", &request, "Approve").unsigned().await;
//! mail.reply("eve", &request, "Approve").await;   // as if Dana had forwarded it
//! ```

mod draft;
mod letter;
mod relay;
mod wire;

use std::collections::BTreeMap;
use std::sync::Mutex;

pub use draft::Draft;
pub use letter::Letter;
pub use relay::Relay;
pub use wire::Imap;

use super::{eventually, server, unique};

const DOMAIN: &str = "example.test";

/// What `tests/servers/mail` printed as `STEWARD_TEST_MAIL_{name}`.
pub fn setting(name: &str) -> String {
    server(&format!("STEWARD_TEST_MAIL_{name}"))
}

/// The DNS record of the key that every draft is signed with, under the selector `test`.
pub fn dkim_record() -> String {
    format!("v=DKIM1; k=rsa; p={}", setting("DKIM_PUBLIC"))
}

pub struct Mail {
    suffix: String,
    /// How many mails `next` has given each person.
    read: Mutex<BTreeMap<String, usize>>,
}

impl Mail {
    /// Addresses that no other test uses, with the bot's empty inbox ready.
    pub async fn start() -> Self {
        let mail = Self { suffix: unique("."), read: Mutex::default() };
        Imap::login(&mail.bot()).await.run("EXAMINE INBOX").await;
        mail
    }

    pub fn address(&self, who: &str) -> String {
        format!("{who}{}@{DOMAIN}", self.suffix)
    }

    pub fn bot(&self) -> String {
        self.address("steward")
    }

    /// Postfix takes mail for this address, and then bounces it.
    pub fn bouncing_address(&self) -> String {
        format!("nobody{}@gone.test", self.suffix)
    }

    /// The `[email.main]` section. It makes no DNS query.
    pub fn config(&self) -> String {
        self.config_with("")
    }

    /// The section with some keys added or replaced, each on a line of its own, such as
    /// `token_suffices = true` or `plus_addressing = false`. A key with no value is left out.
    pub fn config_with(&self, changes: &str) -> String {
        let usual = [
            format!("address = '{}'", self.bot()),
            format!("imap = 'imaps://127.0.0.1:{}'", setting("IMAPS")),
            format!("smtp = 'smtp://127.0.0.1:{}'", setting("SMTP")),
            format!("password = '{}'", setting("PASSWORD")),
            format!("ca_file = '{}'", setting("CA")),
            "dns = 'off'".into(),
            format!("dkim_keys = {{ 'test._domainkey.{DOMAIN}' = '{}' }}", dkim_record()),
        ];
        let lines = usual.iter().map(String::as_str).chain(changes.lines());
        let keys: BTreeMap<_, _> = lines
            .filter_map(|line| line.split_once('='))
            .map(|(key, value)| (key.trim(), value.trim()))
            .collect();
        let set = keys.iter().filter(|(_, value)| !value.is_empty());
        set.fold("[email.main]\n".into(), |section, (key, value)| format!("{section}{key} = {value}\n"))
    }

    /// All that this person has received so far, oldest first.
    pub async fn inbox(&self, who: &str) -> Vec<Letter> {
        self.folder(who, "INBOX").await
    }

    /// What lies in one of their folders, by its name as IMAP writes it.
    pub async fn folder(&self, who: &str, folder: &str) -> Vec<Letter> {
        let mut imap = Imap::login(&self.address(who)).await;
        let mut letters = Vec::new();
        for uid in imap.search_in(folder, "ALL").await {
            letters.push(Letter::parse(&imap.fetch(uid).await));
        }
        letters
    }

    /// Waits for the first mail to this person that `next` has not returned yet.
    pub async fn next(&self, who: &str) -> Letter {
        let index = {
            let mut read = self.read.lock().unwrap();
            *read.entry(who.into()).and_modify(|index| *index += 1).or_default()
        };
        let mut imap = Imap::login(&self.address(who)).await;
        let what = format!("mail number {} to {who}", index + 1);
        let uid = eventually(&what, async || imap.search("ALL").await.get(index).copied()).await;
        Letter::parse(&imap.fetch(uid).await)
    }

    /// A new, signed mail to the bot.
    pub fn write(&self, who: &str, subject: &str, body: &str) -> Draft {
        Draft::new(&self.bot(), &self.address(who), &self.bot(), subject, body)
    }

    /// A signed reply as an ordinary client writes it: to Reply-To, in the thread, with the quote below.
    pub fn reply(&self, who: &str, letter: &Letter, words: &str) -> Draft {
        let to = letter.reply_to.as_ref().unwrap_or(&letter.from);
        let quote: String = letter.text.lines().map(|line| format!("> {line}\n")).collect();
        let body = format!("{words}\n\nOn Mon, 4 May 2026 at 09:12, {} <{to}> wrote:\n{quote}", letter.name);
        let subject = format!("Re: {}", letter.subject.trim_start_matches("Re: "));
        let references = format!("{} {}", letter.header("References").unwrap_or_default(), letter.message_id);
        Draft::new(&self.bot(), &self.address(who), to, &subject, &body)
            .header("In-Reply-To", &letter.message_id)
            .header("References", references.trim())
    }

    /// The signed mail that a client makes of the letter's `mailto:` link for this choice.
    pub fn tap(&self, who: &str, letter: &Letter, choice: &str) -> Draft {
        let hrefs = letter.html.split("href=\"").skip(1).filter_map(|rest| rest.split('"').next());
        let mut links =
            hrefs.filter(|href| href.starts_with("mailto:") && href.contains(&format!("body={choice}")));
        let link = links.next().expect("a link for that choice").replace("&amp;", "&");
        // The address reads as one more field.
        let url =
            reqwest::Url::parse(&link.replacen('?', "&", 1).replacen("mailto:", "mailto:?to=", 1)).unwrap();
        let fields: BTreeMap<_, _> = url.query_pairs().collect();
        Draft::new(&self.bot(), &self.address(who), &fields["to"], &fields["subject"], &fields["body"])
            .header("In-Reply-To", &fields["In-Reply-To"])
    }

    /// Puts exactly these bytes in the bot's inbox.
    pub async fn deliver_raw(&self, raw: impl AsRef<[u8]>) {
        Imap::login(&self.bot()).await.append("INBOX", raw.as_ref()).await;
    }
}
