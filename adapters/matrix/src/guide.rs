//! Asks for the bot's account, and finds its homeserver.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;
use steward_api::{Fault, Guide, Interview, Needs, Question, Section};

use crate::CHANNEL;
use crate::config::{homeserver, user};
use crate::place::{Address, Name};

const USER: Question =
    Question { flag: "matrix-user", text: "The account for the bot alone, such as @steward:example.org" };
const HOMESERVER: Question = Question { flag: "matrix-homeserver", text: "The URL of its homeserver" };
const ROOM: Question = Question { flag: "matrix-room", text: "Your team's room, such as #team:example.org" };
const ACCOUNT: Question = Question { flag: "matrix-account", text: "Your own user id on Matrix" };

pub struct Enrolment;

#[async_trait]
impl Guide for Enrolment {
    fn questions(&self) -> &'static [Question] {
        &[USER, HOMESERVER, ROOM, ACCOUNT]
    }

    async fn lead(&self, interview: &mut dyn Interview, _: &Needs) -> Result<Section, Fault> {
        let user_id = |given: &str| user(given).map(String::from).map_err(String::from);
        let url = |given: &str| Ok(homeserver(given)?.as_str().trim_end_matches('/').to_owned());
        let bot = interview.ask(&USER, None, &user_id).await?;
        let homeserver = match interview.given(&HOMESERVER, &url)? {
            Some(given) => given,
            None => {
                let site = format!("https://{}", bot.split_once(':').unwrap_or_default().1);
                let usual = delegated(&site).await.unwrap_or(site);
                interview.ask(&HOMESERVER, Some(&usual), &url).await?
            }
        };
        let (password, _) = interview.secret("MATRIX_PASSWORD", "The bot's password").await?;
        let room = Some(interview.ask(&ROOM, Some(""), &room).await?).filter(|it| !it.is_empty());
        let account = Some(interview.ask(&ACCOUNT, Some(""), &user_id).await?).filter(|it| !it.is_empty());

        let mut section = Section { team_places: room.into_iter().collect(), account, ..Section::default() };
        section.table(CHANNEL).string("homeserver", &homeserver, "").string("user", &bot, "");
        section.secret("password", &password, "");
        section.steps = vec![
            format!(
                "Once Steward runs, invite {bot} to your room. It accepts only from people that it knows."
            ),
            "Its first start writes matrix/recovery-key into the data folder. Keep a copy.".into(),
        ];
        Ok(section)
    }
}

/// The homeserver that a domain names as its own.
async fn delegated(site: &str) -> Option<String> {
    let http = reqwest::Client::builder().timeout(Duration::from_secs(5)).build().ok()?;
    let known: Value =
        http.get(format!("{site}/.well-known/matrix/client")).send().await.ok()?.json().await.ok()?;
    known["m.homeserver"]["base_url"].as_str().map(String::from)
}

fn room(given: &str) -> Result<String, String> {
    match Address::parse(given) {
        Ok(room @ Address { name: Name::Alias(_) | Name::Id(_), thread: None }) => {
            Ok(room.place().to_string())
        }
        _ => Err("write a room's address, such as #team:example.org, or its id".into()),
    }
}
