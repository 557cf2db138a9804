//! Consent for a mailbox. The test is the browser, and a web site stands in for the provider's token endpoint.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use expect_test::expect;
use reqwest::Url;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{read, run, settings};
use crate::support::mail::{Mail, setting};
use crate::support::terminal::Terminal;
use crate::support::web::Web;
use crate::support::world::http;
use crate::support::{assert_has, assert_lacks};

fn fields(query: &str) -> BTreeMap<String, String> {
    Url::parse(&format!("http://localhost/?{query}")).unwrap().query_pairs().into_owned().collect()
}

/// The page at which consent is to be given, and its query.
async fn consent(terminal: &mut Terminal) -> (String, BTreeMap<String, String>) {
    let link = terminal.link().await;
    let (page, query) = link.split_once('?').unwrap();
    (page.into(), fields(query))
}

#[tokio::test]
async fn googles_consent_gives_a_mailbox_that_can_log_in() {
    let (site, mail, folder) = (Web::start().await, Mail::start().await, tempfile::tempdir().unwrap());
    let folder = folder.path();
    site.shows(
        "/token",
        200,
        json!({ "access_token": setting("ACCESS_TOKEN"), "refresh_token": "1//lasting" }),
    );
    let flags = format!(
        "--email-provider Gmail --email-client-id id.apps.example --email-token-url {}",
        site.url("/token")
    );
    let words = format!(
        "init --starter inbox --provider ollama --model qwen3 --email-address {} {flags}",
        mail.bot()
    );
    let secret = [("GMAIL_CLIENT_SECRET", "the-clients-secret")];
    let mut terminal = Terminal::unattended(folder, &words, &secret);

    let (page, asked) = consent(&mut terminal).await;
    assert_eq!(page, "https://accounts.google.com/o/oauth2/v2/auth");
    let terms = ["scope", "access_type", "prompt", "login_hint"].map(|key| &*asked[key]);
    assert_eq!(terms, ["https://mail.google.com/", "offline", "consent", &mail.bot()]);
    http()
        .get(format!("{}/?code=4%2Fc0de&state={}", asked["redirect_uri"], asked["state"]))
        .send()
        .await
        .unwrap();
    let (ok, shown) = terminal.end().await;
    assert!(ok, "{shown}");
    assert_lacks(&shown, "lasting");

    let sent = fields(site.requests()[0].strip_prefix("POST /token ").unwrap());
    assert_eq!(
        BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&sent["code_verifier"])),
        asked["code_challenge"]
    );
    let proof = ["grant_type", "code", "client_secret", "redirect_uri"].map(|key| &*sent[key]);
    assert_eq!(proof, ["authorization_code", "4/c0de", "the-clients-secret", &asked["redirect_uri"]]);
    expect![[r#"
        [models.default]
        provider = "ollama"
        model = "qwen3"
        [email.main]
        address = "BOT"
        imap = "imaps://imap.gmail.com"
        smtp = "smtps://smtp.gmail.com"
        authentication_results = "mx.google.com"   # this server's word on who sent a mail is believed
        [email.main.oauth]
        token_url = "SITE/token"
        client_id = "id.apps.example"
        client_secret = { env = "GMAIL_CLIENT_SECRET" }
        refresh_token = { file = "secrets/mail-refresh-token" }
    "#]]
    .assert_eq(&settings(folder).replace(&mail.bot(), "BOT").replace(&site.url(""), "SITE"));

    let local = read(folder, "steward.toml")
        .replace(
            "imap.gmail.com\"",
            &format!("127.0.0.1:{}\"\ndns = 'off'\nca_file = '{}'", setting("IMAPS"), setting("CA")),
        )
        .replace("smtp.gmail.com", &format!("127.0.0.1:{}", setting("SMTPS")));
    assert_lacks(&local, "gmail.com");
    std::fs::write(folder.join("steward.toml"), local).unwrap();
    let (ok, examined) = Terminal::unattended(folder, "doctor email", &secret).end().await;
    assert!(ok, "{examined}");
    assert_eq!(fields(&site.requests()[1])["refresh_token"], "1//lasting");
}

#[tokio::test]
async fn microsofts_consent_can_be_refused_and_its_answer_pasted_from_another_machine() {
    let (site, folder) = (Web::start().await, tempfile::tempdir().unwrap());
    let folder = folder.path();
    site.shows("/token", 200, json!({ "access_token": "brief", "refresh_token": "lasting" }));
    assert!(run(folder, "init --provider ollama --model qwen3").await.ok);
    for answer in ["error=access_denied&error_description=Not+today", "code=c0de"] {
        let mut terminal =
            Terminal::open(folder, &format!("connect email --email-token-url {}", site.url("/token")));
        terminal
            .answer("bot's mailbox", "Steward@Acme.onmicrosoft.com")
            .await
            .answer("Who hosts it", "")
            .await;
        terminal.answer("logs in", "").await.answer("Your own", "").await;
        terminal.answer("client's id", "an-id").await.answer("tenant", "").await;
        let (page, asked) = consent(&mut terminal).await;
        assert_eq!(page, "https://login.microsoftonline.com/acme.onmicrosoft.com/oauth2/v2.0/authorize");
        assert!(
            asked["redirect_uri"].starts_with("http://localhost:")
                && asked["scope"].ends_with("offline_access")
        );
        terminal.types(&format!("{}/?{answer}&state=stale", asked["redirect_uri"])).await;
        terminal.shows("That is not the address").await;
        terminal.types(&format!("{}/?{answer}&state={}", asked["redirect_uri"], asked["state"])).await;
        let (ok, shown) = terminal.end().await;
        assert_eq!(ok, answer.starts_with("code"));
        assert_has(&shown, if ok { "90 days" } else { "no consent was given: access_denied Not today" });
    }
    assert_eq!(site.requests().len(), 1);
    assert_eq!(read(folder, "secrets/mail-refresh-token"), "lasting");

    let app = "--email-provider microsoft --email-login app --email-client-id an-id";
    assert!(
        run(
            folder,
            &format!("init app --provider ollama --model qwen3 --email-address bot@acme.example {app}")
        )
        .await
        .ok
    );
    expect![[r#"
        [models.default]
        provider = "ollama"
        model = "qwen3"
        [email.main]
        address = "steward@acme.onmicrosoft.com"
        imap = "imaps://outlook.office365.com"
        smtp = "smtp://smtp.office365.com"
        authentication_results = "topmost"   # this server's word on who sent a mail is believed
        [email.main.oauth]
        token_url = "SITE/token"
        client_id = "an-id"
        refresh_token = { file = "secrets/mail-refresh-token" }
        scope = "https://outlook.office.com/IMAP.AccessAsUser.All https://outlook.office.com/SMTP.Send offline_access"
        [models.default]
        provider = "ollama"
        model = "qwen3"
        [email.main]
        address = "bot@acme.example"
        imap = "imaps://outlook.office365.com"
        smtp = "smtp://smtp.office365.com"
        authentication_results = "topmost"   # this server's word on who sent a mail is believed
        [email.main.oauth]
        token_url = "https://login.microsoftonline.com/acme.example/oauth2/v2.0/token"
        client_id = "an-id"
        client_secret = { env = "M365_CLIENT_SECRET" }
        scope = "https://outlook.office365.com/.default"
    "#]]
        .assert_eq(&(settings(folder).replace(&site.url(""), "SITE") + &*settings(&folder.join("app"))));
}
