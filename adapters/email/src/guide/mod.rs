//! Asks for a mailbox. It knows the servers of Gmail and Microsoft 365, and leads through their consent.

mod consent;

use async_trait::async_trait;
use steward_api::{Fault, Guide, Interview, Needs, Question, Section};

use self::consent::Client;
use crate::address::Address;
use crate::config::{Server, safe_for_secrets};

const ADDRESS: Question = Question { flag: "email-address", text: "The address of the bot's mailbox" };
const PROVIDER: Question =
    Question { flag: "email-provider", text: "Who hosts it: gmail, microsoft or other" };
const LOGIN: Question = Question {
    flag: "email-login",
    text: "How it logs in: oauth, password (not with Microsoft) or app (only with Microsoft)",
};
const IMAP: Question =
    Question { flag: "email-imap", text: "Its IMAP server, such as imaps://mail.example.org" };
const SMTP: Question =
    Question { flag: "email-smtp", text: "Its SMTP server, such as smtps://mail.example.org" };
const ACCOUNT: Question = Question { flag: "email-account", text: "Your own mail address" };
const CLIENT: Question = Question { flag: "email-client-id", text: "The OAuth client's id" };
const TENANT: Question = Question { flag: "email-tenant", text: "The tenant's id or domain at Microsoft" };
const CONSENT_URL: Question =
    Question { flag: "email-consent-url", text: "Where OAuth consent is given, as in a national cloud" };
const TOKEN_URL: Question = Question { flag: "email-token-url", text: "Where OAuth tokens are got" };

const GOOGLE_CLIENT: &str = "At https://console.cloud.google.com/apis/credentials, create an OAuth client of the type \
    Desktop app.\nMake its consent screen Internal, or publish it: while it is in Testing, consent ends after 7 days.";
const MICROSOFT_CLIENT: &str = "At https://entra.microsoft.com, register an app, with http://localhost as a redirect \
    URI for mobile and desktop applications.\nIn the admin center, turn IMAP and Authenticated SMTP on for the mailbox.";
const MICROSOFT_APP: &str = "At https://entra.microsoft.com, register an app with a client secret, and with \
    IMAP.AccessAsApp and SMTP.SendAsApp of Office 365 Exchange Online.\nIn Exchange, give its service principal full \
    access to the mailbox.";

pub struct Enrolment;

#[async_trait]
impl Guide for Enrolment {
    fn questions(&self) -> &'static [Question] {
        &[ADDRESS, PROVIDER, LOGIN, IMAP, SMTP, ACCOUNT, CLIENT, TENANT, CONSENT_URL, TOKEN_URL]
    }

    async fn lead(&self, interview: &mut dyn Interview, _: &Needs) -> Result<Section, Fault> {
        let plain = |given: &str| Address::parse(given).map(|it| it.to_string());
        let address =
            Address::parse(&interview.ask(&ADDRESS, None, &plain).await?).map_err(Fault::Refused)?;
        let usual = match address.domain() {
            "gmail.com" | "googlemail.com" => "gmail",
            domain if domain.ends_with(".onmicrosoft.com") => "microsoft",
            _ => "other",
        };
        let provider =
            interview.ask(&PROVIDER, Some(usual), &one_of(&["gmail", "microsoft", "other"])).await?;
        let (known, logins): (_, &[_]) = match provider.as_str() {
            "gmail" => (
                Some(["imaps://imap.gmail.com", "smtps://smtp.gmail.com", "mx.google.com"]),
                &["oauth", "password"],
            ),
            "microsoft" => (
                Some(["imaps://outlook.office365.com", "smtp://smtp.office365.com", "topmost"]),
                &["oauth", "app"],
            ),
            _ => (None, &["password"]),
        };
        let login = match logins {
            [only] => interview.given(&LOGIN, &one_of(logins))?.unwrap_or_else(|| only.to_string()),
            _ => interview.ask(&LOGIN, Some(logins[0]), &one_of(logins)).await?,
        };

        let mut section = Section::default();
        section.table("email.main").string("address", address.as_str(), "");
        for (at, (protocol, question)) in [("imap", IMAP), ("smtp", SMTP)].into_iter().enumerate() {
            let read = |given: &str| {
                let url = if given.contains("://") { given.into() } else { format!("{protocol}s://{given}") };
                Server::parse(&url, protocol, 0, 0).map(|_| url)
            };
            let server = match known {
                Some(known) => interview.given(&question, &read)?.unwrap_or_else(|| known[at].into()),
                None => interview.ask(&question, None, &read).await?,
            };
            section.string(protocol, &server, "");
        }
        if let Some([.., stamp]) = known {
            section.string(
                "authentication_results",
                stamp,
                "this server's word on who sent a mail is believed",
            );
        }
        section.account = Some(interview.ask(&ACCOUNT, Some(""), &plain).await?).filter(|it| !it.is_empty());
        if section.account.as_deref() == Some(address.as_str()) {
            return Err(Fault::refused(
                "the bot needs a mailbox of its own: what comes from its address is never a person's",
            ));
        }

        match (provider.as_str(), login.as_str()) {
            (_, "password") => {
                let what =
                    if known.is_some() { "An app password of the mailbox" } else { "The mailbox's password" };
                section.secret("password", &interview.secret("MAIL_PASSWORD", what).await?.0, "");
            }
            ("gmail", _) => google(interview, &address, &mut section).await?,
            _ => microsoft(interview, &address, login == "app", &mut section).await?,
        }
        Ok(section)
    }
}

async fn google(
    interview: &mut dyn Interview,
    address: &Address,
    section: &mut Section,
) -> Result<(), Fault> {
    interview.say(GOOGLE_CLIENT);
    let id = interview.ask(&CLIENT, None, &word).await?;
    let (secret, value) = interview.secret("GMAIL_CLIENT_SECRET", "The client's secret").await?;
    let client = Client {
        consent_url: endpoint(
            interview,
            &CONSENT_URL,
            "https://accounts.google.com/o/oauth2/v2/auth".into(),
        )?,
        token_url: endpoint(interview, &TOKEN_URL, "https://oauth2.googleapis.com/token".into())?,
        id,
        secret: Some(value.ok_or_else(|| Fault::refused("set GMAIL_CLIENT_SECRET to the client's secret"))?),
        loopback: "127.0.0.1",
        scope: "https://mail.google.com/",
        // Without them Google gives a refresh token only the first time, or never.
        extras: &[("access_type", "offline"), ("prompt", "consent")],
    };
    let token = client.refresh_token(interview, address).await?;
    section.table("email.main.oauth").string("token_url", &client.token_url, "").string(
        "client_id",
        &client.id,
        "",
    );
    section.secret("client_secret", &secret, "");
    section.secret("refresh_token", &interview.keep("mail-refresh-token", &token)?, "");
    Ok(())
}

async fn microsoft(
    interview: &mut dyn Interview,
    address: &Address,
    as_app: bool,
    section: &mut Section,
) -> Result<(), Fault> {
    interview.say(if as_app { MICROSOFT_APP } else { MICROSOFT_CLIENT });
    let id = interview.ask(&CLIENT, None, &word).await?;
    let tenant = interview.ask(&TENANT, Some(address.domain()), &word).await?;
    let base = format!("https://login.microsoftonline.com/{tenant}/oauth2/v2.0");
    let client = Client {
        consent_url: endpoint(interview, &CONSENT_URL, format!("{base}/authorize"))?,
        token_url: endpoint(interview, &TOKEN_URL, format!("{base}/token"))?,
        id,
        secret: None,
        // The only name that its portal takes with http. It ignores the port.
        loopback: "localhost",
        scope: "https://outlook.office.com/IMAP.AccessAsUser.All https://outlook.office.com/SMTP.Send offline_access",
        extras: &[],
    };
    section.table("email.main.oauth").string("token_url", &client.token_url, "").string(
        "client_id",
        &client.id,
        "",
    );
    if as_app {
        section.secret(
            "client_secret",
            &interview.secret("M365_CLIENT_SECRET", "The client's secret").await?.0,
            "",
        );
        section.string("scope", "https://outlook.office365.com/.default", "");
    } else {
        let token = client.refresh_token(interview, address).await?;
        section.secret("refresh_token", &interview.keep("mail-refresh-token", &token)?, "");
        section.string("scope", client.scope, "");
        section.steps.push(
            "Microsoft ends this refresh token after 90 days. To outlast that, log in as an app.".into(),
        );
    }
    Ok(())
}

fn endpoint(interview: &dyn Interview, question: &Question, usual: String) -> Result<String, Fault> {
    let read = |given: &str| match given.parse() {
        Ok(url) if safe_for_secrets(&url) => Ok(url.into()),
        _ => Err("write a URL that starts with https://".into()),
    };
    Ok(interview.given(question, &read)?.unwrap_or(usual))
}

fn one_of(words: &'static [&'static str]) -> impl Fn(&str) -> Result<String, String> {
    move |given| {
        let word = words.iter().find(|word| word.eq_ignore_ascii_case(given));
        word.map(ToString::to_string).ok_or_else(|| format!("write {}", words.join(" or ")))
    }
}

fn word(given: &str) -> Result<String, String> {
    match given.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) {
        true => Ok(given.into()),
        false => Err("it has only letters, digits, `-`, `_` and `.`".into()),
    }
}
