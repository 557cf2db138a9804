//! The slash command and the buttons. Discord wants each acknowledged within three seconds, and shows
//! its author a failure otherwise. That is just right for one that could not be stored.

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use serenity::all::{
    ApplicationId, ChannelId, CommandInteraction, ComponentInteraction, GuildId, Interaction, InteractionId,
    LightMethod, PartialChannel, Route, User, UserId,
};
use steward_api::{Fault, Inbox, Message};
use tokio::sync::mpsc::Receiver;

use super::Said;
use super::text::{self, Names};
use crate::client::{patiently, with_body};
use crate::config::Discord;
use crate::outbound::compose::{MESSAGE_LIMIT, prefix, read_button};
use crate::outbound::{Reference, inert};
use crate::snowflake::time_of;
use crate::spot::{Spot, account};

const AT_ONCE: usize = 16;
const SHOW_MESSAGE: u8 = 4;
const ACKNOWLEDGE_CLICK: u8 = 6;
const SUGGEST: u8 = 8;

/// Creates or updates the slash command, for servers and DMs, and leaves the application's others alone.
pub async fn register(discord: &Discord, application_id: ApplicationId) -> Result<Value, Fault> {
    let text = json!({
        "type": 3,
        "name": "text",
        "description": "A command such as status, or a message for an agent",
        "required": true,
        "autocomplete": true,
    });
    let command = json!({
        "type": 1,
        "name": discord.name.to_lowercase(),
        "description": format!("Talk to {}", discord.name),
        "options": [text],
        "integration_types": [0],
        "contexts": [0, 1],
    });
    let request = with_body(LightMethod::Post, Route::Commands { application_id }, &command);
    patiently(|| async { Ok(discord.client.ask(request.clone()).await?) }).await
}

/// Returns when the session has no more interactions.
pub async fn serve(discord: &Discord, inbox: &dyn Inbox, me: UserId, mut line: Receiver<Box<Interaction>>) {
    let desk = &Desk { discord, inbox, names: Names { name: &discord.name, me, role: None } };
    let serve = |interaction: Box<Interaction>| async move {
        if let Err(fault) = desk.answer(&interaction).await {
            tracing::warn!("a Discord interaction went unanswered: {fault}");
        }
    };
    stream::poll_fn(|context| line.poll_recv(context)).for_each_concurrent(AT_ONCE, serve).await;
}

struct Desk<'a> {
    discord: &'a Discord,
    inbox: &'a dyn Inbox,
    names: Names<'a>,
}

impl Desk<'_> {
    async fn answer(&self, interaction: &Interaction) -> Result<(), Fault> {
        let is_ours = |command: &CommandInteraction| command.data.name == self.names.name.to_lowercase();
        let answer = match interaction {
            Interaction::Command(command) if is_ours(command) => self.command(command).await?,
            Interaction::Autocomplete(command) if is_ours(command) => self.suggest(command).await?,
            Interaction::Component(click) => self.click(click).await?,
            _ => return Ok(()),
        };
        let route =
            Route::InteractionResponse { interaction_id: interaction.id(), token: interaction.token() };
        self.discord.client.ask::<Value>(with_body(LightMethod::Post, route, &answer)).await?;
        Ok(())
    }

    async fn command(&self, command: &CommandInteraction) -> Result<Value, Fault> {
        let typed = command.data.options.first().and_then(|option| option.value.as_str());
        let text = self.names.spell(typed.unwrap_or_default().trim());
        let shown = format!("> /{} {text}", command.data.name);
        let spot = self.spot(command.guild_id, command.channel_id, &command.channel, &command.user).await?;
        let message = Message { fresh: text::fresh(&text), text, ..Message::default() };
        self.accept(("command", "used the slash command"), command.id, spot, &command.user, message).await?;
        Ok(
            json!({ "type": SHOW_MESSAGE, "data": inert(json!({ "content": prefix(&shown, MESSAGE_LIMIT) })) }),
        )
    }

    async fn click(&self, click: &ComponentInteraction) -> Result<Value, Fault> {
        let (choice, card) =
            read_button(&click.data.custom_id).ok_or_else(|| Fault::refused("the button is not a card's"))?;
        let spot = self.spot(click.guild_id, click.channel_id, &click.channel, &click.user).await?;
        let (text, card) = (format!("{choice} {card}"), Some(card.into()));
        let message = Message { text, fresh: choice.into(), card, ..Message::default() };
        self.accept(("button", "pressed a button"), click.id, spot, &click.user, message).await?;
        Ok(json!({ "type": ACKNOWLEDGE_CLICK }))
    }

    async fn suggest(&self, command: &CommandInteraction) -> Result<Value, Fault> {
        let typed = command.data.autocomplete().map_or("", |option| option.value);
        let lines = self.inbox.suggest(&account(command.user.id), typed).await?;
        let fitting = lines.iter().filter(|line| (1..=100).contains(&line.chars().count())).take(25);
        let choices: Value = fitting.map(|line| json!({ "name": line, "value": line })).collect();
        Ok(json!({ "type": SUGGEST, "data": { "choices": choices } }))
    }

    async fn spot(
        &self,
        guild: Option<GuildId>,
        id: ChannelId,
        channel: &Option<PartialChannel>,
        user: &User,
    ) -> Result<Spot, Fault> {
        match (guild, channel) {
            (None, _) => Ok(Spot::Dm(user.id)),
            (Some(guild), Some(channel)) => Ok(Spot::in_guild(guild, id, channel.kind, channel.parent_id)),
            (Some(_), None) => self.discord.spot_of(id).await,
        }
    }

    async fn accept(
        &self,
        (kind, deed): (&'static str, &str),
        id: InteractionId,
        spot: Spot,
        user: &User,
        message: Message,
    ) -> Result<bool, Fault> {
        let reference = json!(Reference::Interaction(id));
        let said = Said {
            kind,
            id: id.to_string(),
            time: time_of(id),
            spot,
            author: spot.author(user, false, self.names.me),
            deed: format!("{} {deed}", user.name),
            data: json!({ "id": id, "text": message.text, "username": user.name, "bot": false }),
            message: Some(Message { handles: self.names.handles(), direct: true, reference, ..message }),
        };
        self.inbox.accept(said.into(), None).await
    }
}
