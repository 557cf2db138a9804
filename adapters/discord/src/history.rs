//! The tool that reads what was said in a place.

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use steward_api::{
    Attempt, Audience, Call, Fault, Preview, Receipt, Recovery, Risk, Seen, Spec, Tool, parse_args,
};

use crate::client::PAGE;
use crate::config::Discord;
use crate::inbound::text;
use crate::snowflake::time_of;
use crate::spot::Spot;

const DEFAULT_LIMIT: usize = 30;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Args {
    /// `discord:SERVER/CHANNEL`, `discord:SERVER/CHANNEL/THREAD`, or `discord:USER` for direct messages.
    place: String,
    /// How many of the latest messages. The default is 30.
    #[schemars(range(min = 1, max = 100))]
    limit: Option<usize>,
}

fn read(args: &Value) -> Result<(Spot, usize), Fault> {
    let Args { place, limit } = parse_args(args)?;
    let (place, limit) = (place.trim().to_lowercase(), limit.unwrap_or(DEFAULT_LIMIT));
    if !(1..=PAGE).contains(&limit) {
        return Err(Fault::Refused(format!("`limit` must be from 1 to {PAGE}")));
    }
    Ok((place.strip_prefix("discord:").unwrap_or(&place).parse()?, limit))
}

pub struct ReadHistory {
    discord: Arc<Discord>,
    spec: Spec,
}

impl ReadHistory {
    pub fn new(discord: Arc<Discord>) -> Self {
        let description = "Reads the latest messages in a Discord channel, thread or DM, oldest first.";
        Self {
            discord,
            spec: Spec::new::<Args>("discord.read_history", description, Risk::Read, Recovery::Safe),
        }
    }
}

#[async_trait]
impl Tool for ReadHistory {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn resources(&self, args: &Value) -> Result<Vec<String>, Fault> {
        Ok(vec![read(args)?.0.to_string()])
    }

    async fn preview(&self, args: &Value) -> Result<Preview, Fault> {
        let (spot, limit) = read(args)?;
        Ok(Preview { text: format!("Read the last {limit} messages in `{}`", spot.place()), pin: None })
    }

    async fn perform(&self, call: &Call, _: &Attempt) -> Result<Receipt, Fault> {
        let (discord, (spot, limit)) = (&self.discord, read(&call.args)?);
        let (channel, me) = (discord.channel_at(spot).await?, discord.client.me().await?);
        let page = discord.client.messages(channel, None, limit).await?;
        let (mut messages, mut authors, mut withheld) = (Vec::new(), Vec::new(), 0);
        for message in page.iter().flat_map(|listed| &listed.message).filter(|it| text::is_speech(it)) {
            let text = text::readable(message, &text::Names { name: &discord.name, me, role: None });
            let mut entry = json!({
                "time": time_of(message.id),
                "author": message.author.id,
                "username": message.author.name,
                "text": text,
            });
            if !message.attachments.is_empty() {
                entry["attachments"] = message.attachments.iter().map(|it| it.filename.as_str()).collect();
            } else if text.is_empty() && !discord.message_content {
                entry["withheld"] = true.into();
                withheld += 1;
            }
            messages.push(entry);
            let author = spot.author(&message.author, message.webhook_id.is_some(), me);
            if !authors.contains(&author) {
                authors.push(author);
            }
        }
        let mut data = json!({ "messages": messages });
        if withheld > 0 {
            data["note"] = json!(format!(
                "Discord withheld the text of {withheld} of these. Without the message content intent it \
                 shows only direct messages and those that mention the bot."
            ));
        } else if page.is_empty() && spot.guild().is_some() {
            data["note"] = json!("It is empty, or the bot lacks the Read Message History permission there.");
        }
        Ok(Receipt { data, authors, audience: spot.audience(Audience::Team), traces: Vec::new() })
    }

    async fn observe(&self, _: &Call) -> Result<Seen, Fault> {
        Ok(Seen::CannotTell)
    }
}
