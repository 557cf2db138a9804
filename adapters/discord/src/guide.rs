//! Leads through the Developer Portal, and gives the link that adds the bot to a server.

use std::num::NonZeroU64;

use async_trait::async_trait;
use steward_api::{Fault, Guide, Interview, Needs, Question, Section};

use crate::config::check_name;
use crate::{CHANNEL, invitation};

const APPLICATION: Question =
    Question { flag: "discord-application", text: "The Application ID, from General Information" };
const SERVER: Question = Question { flag: "discord-server", text: "The id of your team's server" };
const ACCOUNT: Question = Question { flag: "discord-account", text: "Your own user id on Discord" };

pub struct Invitation;

#[async_trait]
impl Guide for Invitation {
    fn questions(&self) -> &'static [Question] {
        &[APPLICATION, SERVER, ACCOUNT]
    }

    async fn lead(&self, interview: &mut dyn Interview, _: &Needs) -> Result<Section, Fault> {
        check_name(interview.name()).map_err(Fault::Refused)?;
        interview.say(
            "Create an application at https://discord.com/developers/applications. Under Bot, turn Public Bot off \
             and reset the token.\nDeveloper Mode, in Discord's settings, adds Copy ID to the menus of servers and people.",
        );
        let application = interview.ask(&APPLICATION, None, &id).await?;
        let (token, _) = interview.secret("DISCORD_TOKEN", "The bot's token").await?;
        let server = Some(interview.ask(&SERVER, Some(""), &id).await?).filter(|it| !it.is_empty());
        let account = Some(interview.ask(&ACCOUNT, Some(""), &id).await?).filter(|it| !it.is_empty());

        let mut section = Section {
            team_places: server.iter().map(|server| format!("{CHANNEL}:{server}")).collect(),
            account,
            steps: vec![format!(
                "Add the bot to your server: {}",
                invitation::url(&application, server.as_deref())
            )],
            ..Section::default()
        };
        section.table(CHANNEL).secret("token", &token, "");
        section.value(
            "message_content",
            false,
            "with it and the intent, messages need no mention to be read",
        );
        Ok(section)
    }
}

fn id(given: &str) -> Result<String, String> {
    // It is not repeated, since it may be the token, pasted too soon.
    given
        .parse::<NonZeroU64>()
        .map(|id| id.to_string())
        .map_err(|_| "an id is a number of about 18 digits".into())
}
