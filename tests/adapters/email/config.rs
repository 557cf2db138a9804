use std::path::Path;

use steward_api::Host;

use super::{Bot, answer, assert_has, channel, notice};
use crate::support::mail::Mail;

#[tokio::test]
async fn a_mistake_is_named_with_its_fix() {
    let mail = Mail::start().await;
    for (change, complaint) in [
        ("adress = 'a@b.test'", "unknown field `adress`"),
        ("address = 'Bot <bot@b.test>'", "write it as name@example.org"),
        ("imap = 'imap.b.test'", "\"imaps://HOST\" for TLS or \"imap://HOST\" for STARTTLS"),
        ("smtp = 'smtps://bot:secret@b.test'", "\"smtps://HOST\""),
        ("password =", "[email.main]: set either `password` or `oauth`"),
        ("oauth = { token_url = 'http://b.test/token', client_id = 'a' }", "must start with https://"),
        ("password =\noauth = { token_url = 'https://b.test', client_id = 'a' }", "needs a `refresh_token`"),
        ("ca_file = 'missing.pem'", "missing.pem"),
        ("ca_file = 'Cargo.toml'", "must hold certificates in PEM form"),
        ("dns = 'resolver.test'", "a resolver's IP address"),
        ("dkim_keys = { 'b.test' = 'p=' }", "SELECTOR._domainkey.DOMAIN"),
        ("dkim_keys = { 's._domainkey.b.test' = 'hello' }", "is not a record"),
        ("authentication_results = 'dmarc=pass'", "authserv-id"),
        ("folder = \"a\\r\\nb\"", "`folder` must be"),
    ] {
        assert_has(channel(&mail.config_with(change)).err().expect(change), complaint);
    }
}

#[test]
fn secrets_are_registered_and_not_read() {
    let config = "address = 'Bot@b.test'\nimap = 'imaps://b.test'\nsmtp = 'smtp://b.test'\npassword = { file = 'none' }";
    let mut host = Host::new("steward", Path::new("."));
    steward_email::channel([("main".into(), toml::from_str(config).unwrap())].into(), &mut host).unwrap();
    assert_has(host.credentials()[0].reveal().unwrap_err(), "`email.main.password` needs the file");
}

#[tokio::test]
async fn new_mail_leaves_the_default_mailbox_and_answers_leave_their_own() {
    let (mail, other) = (Mail::start().await, Mail::start().await);
    let help = other.config().replace("email.main", "email.help");
    assert_has(channel(&(mail.config() + help.as_str())).err().unwrap(), "`default = true` in exactly one");
    let twins = mail.config() + mail.config().replace("email.main", "email.help").as_str();
    assert_has(channel(&twins).err().unwrap(), "reads the same folder");

    let mut bot = Bot::new(&(mail.config_with("default = true") + help.as_str()));
    bot.listen().await;
    other.write("dana", "Help", "Please").await;
    let event = bot.event(1).await;
    assert_eq!(event.data["mailbox"], "help");

    bot.post(&answer(&event, "Gladly.")).await.unwrap();
    assert_eq!(other.next("dana").await.from, other.bot());
    bot.post(&notice(&other.address("dana"), "News.")).await.unwrap();
    assert_eq!(other.next("dana").await.from, mail.bot());
}
