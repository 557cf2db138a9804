//! What `steward doctor` tries. It never opens the device's keys, which a running node holds.

use std::time::Duration;

use async_trait::async_trait;
use reqwest::StatusCode;
use serde_json::{Value, json};
use steward_api::{Exam, Fault, Finding, Health, Needs};

use crate::config::{Login, Settings};
use crate::login::{Door, accepted, ask};
use crate::place::{Address, Name};

const UNREACHED: &str =
    "Set `matrix.homeserver` to the `base_url` in https://DOMAIN/.well-known/matrix/client.";
const RELEASE: &str = "v1.11";

#[async_trait]
impl Health for Settings {
    async fn examine(&self, needs: &Needs, exam: &mut Exam) -> Result<(), Finding> {
        let http = reqwest::Client::builder().user_agent("steward").timeout(Duration::from_secs(20));
        let http = http.build().map_err(Finding::fixed_by("Install this system's root certificates."))?;
        let versions = ask(http.get(self.url("versions"))).await.and_then(|it| accepted("`/versions`", it));
        let versions = versions.map_err(Finding::fixed_by(UNREACHED))?;
        if !versions["versions"].as_array().is_some_and(|all| all.contains(&json!(RELEASE))) {
            exam.fail(format!("the homeserver does not support Matrix {RELEASE}"), "Upgrade the homeserver.");
        }

        let door = Door { settings: self, http: &http };
        let fix = match self.login {
            Login::Password(_) => {
                "Correct `matrix.user` and `matrix.password`, with which a client can log in."
            }
            Login::Token(_) => {
                "Give `matrix.token` a token of the bot's that no client has used, or use `password`."
            }
        };
        let (token, is_temporary) = door.look_in().await.map_err(|fault| match fault {
            Fault::Refused(why) => Finding::failure(why, fix),
            other => Finding::failure(other, "Try again in a minute."),
        })?;
        exam.pass(format!("signed in as {}", self.user));
        let visit = Visit { door, token };
        let examined = visit.look_around(needs, exam).await;
        if is_temporary {
            ask(http.post(self.url("v3/logout")).bearer_auth(&visit.token).json(&json!({}))).await.ok();
        }
        examined.map_err(Finding::fixed_by("Try again, and see the homeserver's log."))
    }
}

struct Visit<'a> {
    door: Door<'a>,
    token: String,
}

impl Visit<'_> {
    async fn look_around(&self, needs: &Needs, exam: &mut Exam) -> Result<(), Fault> {
        let Settings { user, recovery_key, folder, .. } = self.door.settings;
        let recovery = format!("user/{}/account_data/m.secret_storage.default_key", escaped(user.as_str()));
        match (self.get(&recovery).await?.0 == StatusCode::OK, recovery_key) {
            (false, Some(_)) => exam.fail(
                "the account has no recovery for `matrix.recovery_key` to open",
                "Start once without that key, and set it to the one that Steward writes.",
            ),
            (true, None) if !folder.join("recovery-key").exists() => exam.warn(
                "the account has a recovery key that this node lacks, so its device goes unsigned",
                "Set `matrix.recovery_key`.",
            ),
            _ => {}
        }

        let joined = accepted("the list of rooms", self.get("joined_rooms").await?)?;
        let joined = joined["joined_rooms"].as_array().map_or(&[][..], Vec::as_slice);
        let invite = format!("Invite {user} from an account that is a person's, while Steward runs.");
        if joined.is_empty() {
            exam.warn("the bot is in no room yet", &invite);
        }
        for place in &needs.places {
            let room = match Address::parse(place.as_str()).map(|it| it.name) {
                Ok(Name::Person(_)) => continue,
                Ok(Name::Id(id)) => json!(id),
                Ok(Name::Alias(alias)) => {
                    self.get(&format!("directory/room/{}", escaped(alias.as_str()))).await?.1["room_id"]
                        .take()
                }
                Err(_) => Value::Null,
            };
            match room.as_str() {
                None => exam.fail(format!("{place} is no room"), "Correct `post_to`."),
                Some(_) if !joined.contains(&room) => {
                    exam.fail(format!("the bot is not in {place}"), &invite)
                }
                Some(id) if self.may_speak(id).await? => exam.pass(format!("it may post in {place}")),
                Some(_) => {
                    exam.fail(format!("the bot may not post in {place}"), "Raise its power level there.")
                }
            }
        }
        for (person, account) in &needs.people {
            let fix =
                format!("Correct `accounts` in {person}.md, to a whole user id such as @dana:example.org.");
            match self.get(&format!("profile/{}", escaped(account))).await {
                Ok((StatusCode::OK, _)) => exam.pass(format!("{person} is {account}, and can be written to")),
                Ok((StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST, _)) => {
                    exam.fail(format!("{person}'s account {account} does not exist"), fix);
                }
                _ => exam.warn(
                    format!("their homeserver does not say whether {person}'s account {account} exists"),
                    "Have them say `whoami` to the bot.",
                ),
            }
        }
        Ok(())
    }

    async fn may_speak(&self, room: &str) -> Result<bool, Fault> {
        let (_, levels) = self.get(&format!("rooms/{}/state/m.room.power_levels", escaped(room))).await?;
        let level = |of: &Value, otherwise: &str| of.as_i64().or(levels[otherwise].as_i64()).unwrap_or(0);
        let (_, encryption) = self.get(&format!("rooms/{}/state/m.room.encryption", escaped(room))).await?;
        let kind = if encryption["algorithm"].is_string() { "m.room.encrypted" } else { "m.room.message" };
        let own = level(&levels["users"][self.door.settings.user.as_str()], "users_default");
        Ok(own >= level(&levels["events"][kind], "events_default"))
    }

    async fn get(&self, path: &str) -> Result<(StatusCode, Value), Fault> {
        ask(self.door.http.get(self.door.settings.url(&format!("v3/{path}"))).bearer_auth(&self.token)).await
    }
}

fn escaped(segment: &str) -> String {
    url::form_urlencoded::byte_serialize(segment.as_bytes()).collect()
}
