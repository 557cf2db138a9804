use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use serde_json::{Value, json};
use steward_api::Fault;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use super::{Bot, answer, assert_has, notice};
use crate::support::mail::{Mail, setting};

async fn converse(mail: &Mail, bot: &Bot) {
    mail.write("dana", "Hello", "Anyone there?").await;
    bot.post(&answer(&bot.event(1).await, "Yes.")).await.unwrap();
    assert_eq!(mail.next("dana").await.text.trim(), "Yes.");
}

/// What listening and sending each fail with. Neither may be more than a retry.
async fn faults(mail: &Mail, changes: &str) -> [String; 2] {
    let mut bot = Bot::new(&mail.config_with(changes));
    bot.spawn();
    [bot.fault().await, bot.post(&notice(&mail.address("dana"), "Hello")).await.unwrap_err()].map(|fault| {
        assert!(matches!(fault, Fault::Retry { .. }), "{fault:?}");
        fault.to_string()
    })
}

/// The other tests read over TLS and send over STARTTLS.
#[tokio::test]
async fn it_reads_over_starttls_and_sends_over_tls() {
    let servers = format!(
        "imap = 'imap://127.0.0.1:{}'\nsmtp = 'smtps://127.0.0.1:{}'",
        setting("IMAP"),
        setting("SMTPS")
    );
    let (mail, bot) = Bot::start(&servers).await;
    converse(&mail, &bot).await;
}

#[tokio::test]
async fn a_server_of_an_unknown_authority_is_not_trusted() {
    for fault in faults(&Mail::start().await, "ca_file =").await {
        assert_has(fault, "UnknownIssuer");
    }
}

#[tokio::test]
async fn a_server_without_starttls_never_hears_the_password() {
    let imap = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let servers = format!(
        "imap = 'imap://{}'\nsmtp = 'smtp://127.0.0.1:{}'",
        imap.local_addr().unwrap(),
        setting("MX")
    );
    let heard = tokio::spawn(async move {
        let (reader, mut writer) = imap.accept().await.unwrap().0.into_split();
        writer.write_all(b"* OK hello\r\n").await.unwrap();
        let (mut lines, mut heard) = (BufReader::new(reader).lines(), Vec::new());
        while let Ok(Some(line)) = lines.next_line().await {
            let (tag, command) = line.split_once(' ').unwrap();
            writer.write_all(format!("{tag} BAD what?\r\n").as_bytes()).await.unwrap();
            heard.push(command.to_owned());
        }
        heard
    });
    for fault in faults(&Mail::start().await, &servers).await {
        assert_has(fault, "STARTTLS");
    }
    assert_eq!(heard.await.unwrap(), ["STARTTLS"]);
}

#[tokio::test]
async fn a_wrong_password_is_reported_and_not_repeated() {
    for password in ["hunter2", "hunter2-ü"] {
        for fault in faults(&Mail::start().await, &format!("password = '{password}'")).await {
            assert_has(&fault, "logging in");
            assert_has(fault.to_lowercase(), "authentication failed");
            assert!(!fault.contains("hunter2"));
        }
    }
}

/// Gives these answers in turn, and keeps the requests. Returns the lines that configure a bot for it.
async fn token_endpoint(secrets: &str, answers: Vec<Value>) -> (String, Arc<Mutex<Vec<String>>>) {
    let requests = Arc::new(Mutex::new(Vec::new()));
    let kept = requests.clone();
    let grant = async move |form: String| {
        let mut requests = kept.lock().unwrap();
        requests.push(form);
        let answer = answers[requests.len() - 1].clone();
        (if answer["error"].is_null() { StatusCode::OK } else { StatusCode::BAD_REQUEST }, axum::Json(answer))
    };
    let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/token", socket.local_addr().unwrap());
    tokio::spawn(
        axum::serve(socket, axum::Router::new().route("/token", axum::routing::post(grant))).into_future(),
    );
    (format!("password =\noauth = {{ token_url = '{url}', client_id = 'app', {secrets} }}"), requests)
}

#[tokio::test]
async fn an_access_token_is_renewed_when_it_is_turned_down_or_about_to_end() {
    let good = setting("ACCESS_TOKEN");
    let answers = vec![
        json!({ "access_token": "revoked", "expires_in": 3600, "refresh_token": "second" }),
        json!({ "access_token": good, "expires_in": 5 }),
        json!({ "access_token": "revoked", "expires_in": 3600 }),
        json!({ "access_token": good, "expires_in": 3600 }),
        json!({ "access_token": good }),
    ];
    let (oauth, requests) = token_endpoint("refresh_token = 'first'", answers).await;
    let (mail, folder) = (Mail::start().await, tempfile::tempdir().unwrap());
    let mut bot = Bot::new(&mail.config_with(&oauth));
    let restarted = || super::channel_in(folder.path(), &mail.config_with(&oauth)).unwrap();
    bot.channel = restarted();

    bot.spawn();
    assert_has(bot.fault().await, "logging in");
    bot.listen().await;
    let turned_down = bot.post(&notice(&mail.address("lee"), "Hello")).await;
    assert!(matches!(turned_down, Err(Fault::Retry { .. })), "{turned_down:?}");
    converse(&mail, &bot).await;
    bot.listen().await;
    bot.channel = restarted();
    bot.listen().await;

    let form = |token| format!("grant_type=refresh_token&client_id=app&refresh_token={token}");
    assert_eq!(*requests.lock().unwrap(), ["first", "second", "second", "second", "second"].map(form));
}

#[tokio::test]
async fn an_app_logs_in_with_its_own_secret() {
    let answers = vec![json!({ "access_token": setting("ACCESS_TOKEN") })];
    let (oauth, requests) = token_endpoint("client_secret = 's&t', scope = 'mail'", answers).await;
    let (mail, bot) = Bot::start(&oauth).await;
    converse(&mail, &bot).await;
    assert_eq!(
        *requests.lock().unwrap(),
        ["grant_type=client_credentials&client_id=app&client_secret=s%26t&scope=mail"]
    );
}

#[tokio::test]
async fn a_withdrawn_refresh_token_is_reported_and_not_repeated() {
    let refusal = json!({ "error": "invalid_grant", "error_description": "hunter2 has expired" });
    let (oauth, _) = token_endpoint("refresh_token = 'hunter2'", vec![refusal; 2]).await;
    for fault in faults(&Mail::start().await, &oauth).await {
        assert_has(&fault, "invalid_grant");
        assert!(!fault.contains("hunter2"));
    }
}
