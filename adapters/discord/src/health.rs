//! What `steward doctor` tries. It stays off the gateway, whose sessions are counted.

use async_trait::async_trait;
use serde::Deserialize;
use serenity::all::{ApplicationFlags, GuildId, Permissions, Route, UserId};
use steward_api::{Exam, Fault, Finding, Health, Needs};

use crate::client::{Failure, get, unless_gone};
use crate::config::Discord;
use crate::invitation;
use crate::spot::Spot;

#[derive(Deserialize)]
struct Application {
    id: String,
    name: String,
    #[serde(default)]
    flags: u64,
    #[serde(default)]
    bot_public: bool,
    interactions_endpoint_url: Option<String>,
}

#[derive(Deserialize)]
struct Server {
    id: GuildId,
    name: String,
    /// The bot's own, before any channel overrides them.
    permissions: Permissions,
}

#[async_trait]
impl Health for Discord {
    async fn examine(&self, needs: &Needs, exam: &mut Exam) -> Result<(), Finding> {
        let application: Application =
            self.client.ask(get(Route::Oauth2ApplicationCurrent)).await.map_err(shut_out)?;
        exam.pass(format!("signed in as {}", application.name));
        self.settings(&application, exam);

        let servers: Vec<Server> = self.client.ask(get(Route::UserMeGuilds)).await.map_err(shut_out)?;
        if servers.is_empty() {
            let fix = format!("Add it at {}", invitation::url(&application.id, None));
            return Err(Finding::failure("the bot is in no server", fix));
        }
        for Server { id, name, permissions } in &servers {
            let lacks = |wanted| !permissions.intersects(wanted | Permissions::ADMINISTRATOR);
            let lacking =
                invitation::PERMISSIONS.iter().filter(|(it, _)| lacks(*it)).map(|(_, label)| *label);
            match Vec::from_iter(lacking).join(", ") {
                none if none.is_empty() => exam.pass(format!("it has its permissions in {name}")),
                lacking => exam.fail(
                    format!("in {name} it lacks {lacking}"),
                    format!("Grant them at {}", invitation::url(&application.id, Some(&id.to_string()))),
                ),
            }
        }
        for place in &needs.places {
            match async { self.channel_at(place.rest().parse::<Spot>()?).await }.await {
                Ok(_) => exam.pass(format!("it can see {place}")),
                Err(fault) => exam.fail(
                    format!("{place}: {fault}"),
                    "Correct `post_to`, or let the bot's role view that channel.",
                ),
            }
        }
        for (person, account) in &needs.people {
            self.person(person, account, &servers, exam).await?;
        }
        Ok(())
    }
}

impl Discord {
    fn settings(&self, application: &Application, exam: &mut Exam) {
        let content =
            ApplicationFlags::GATEWAY_MESSAGE_CONTENT | ApplicationFlags::GATEWAY_MESSAGE_CONTENT_LIMITED;
        if self.message_content && application.flags & content.bits() == 0 {
            exam.fail(
                "`discord.message_content` is on, and the application's Message Content Intent is off",
                "Enable it in the Developer Portal, under Bot.",
            );
        }
        if application.interactions_endpoint_url.as_ref().is_some_and(|url| !url.is_empty()) {
            exam.fail(
                "buttons and slash commands go to a URL, and not to Steward",
                "Empty Interactions Endpoint URL in the Developer Portal, under General Information.",
            );
        }
        if application.bot_public {
            exam.warn(
                "anyone can add the bot to a server",
                "Turn Public Bot off in the Developer Portal, under Bot.",
            );
        }
    }

    /// Whether they allow direct messages shows only when one is sent.
    async fn person(
        &self,
        person: &str,
        account: &str,
        servers: &[Server],
        exam: &mut Exam,
    ) -> Result<(), Finding> {
        let Ok(user_id) = account.parse::<UserId>() else {
            let fix = format!("Put the number that Copy User ID gives into {person}.md, in quotes.");
            exam.fail(format!("{person}'s account `{account}` is not a user id"), fix);
            return Ok(());
        };
        for server in servers {
            let member = self.client.ask(get(Route::GuildMember { guild_id: server.id, user_id })).await;
            if unless_gone::<serde::de::IgnoredAny>(member).map_err(|it| shut_out(it.into()))?.is_some() {
                exam.pass(format!("{person} is in {}, and so can be written to", server.name));
                return Ok(());
            }
        }
        exam.fail(
            format!("{person} shares no server with the bot, and so cannot be written to"),
            format!("Invite them to the server, or correct `accounts` in {person}.md."),
        );
        Ok(())
    }
}

fn shut_out(failure: Failure) -> Finding {
    match failure.fault {
        Fault::Refused(why) => Finding::failure(
            why,
            "Reset the token in the Developer Portal, under Bot, and put it in `discord.token`.",
        ),
        other => Finding::failure(other, "Check `discord.url` and this machine's network, and try again."),
    }
}
