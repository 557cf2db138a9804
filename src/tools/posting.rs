//! The tool `CHANNEL.post`, which is made out of the voice of a channel with rooms.

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use steward_api::{
    Attempt, Call, Channel, Fault, Place, Post, Preview, Receipt, Risk, Seen, Spec, Tool, Voice, parse_args,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Args {
    /// A room, a thread or a person, as places are written in events.
    place: String,
    /// Markdown.
    #[schemars(length(min = 1))]
    text: String,
}

struct Posting {
    spec: Spec,
    channel: &'static str,
    voice: Arc<dyn Voice>,
}

pub fn with_posting(mut channel: Channel) -> Channel {
    let posting =
        channel.voice.clone().map(|voice| Arc::new(Posting::new(channel.name, voice)) as Arc<dyn Tool>);
    channel.tools.extend(posting);
    channel
}

impl Posting {
    fn new(channel: &'static str, voice: Arc<dyn Voice>) -> Self {
        let description = "Post in another place. To speak where you are, just answer.";
        let spec =
            Spec::new::<Args>(&format!("{channel}.post"), description, Risk::Say, voice.manners().recovery);
        Self { spec, channel, voice }
    }

    fn post(&self, args: &Value, speaker: Option<&str>) -> Result<Post, Fault> {
        let Args { place, text } = parse_args(args)?;
        let rest = place.strip_prefix(self.channel).and_then(|rest| rest.strip_prefix(':')).unwrap_or(&place);
        // The gate rules on this spelling, so the channel must not read it as another.
        if rest.contains(char::is_whitespace) || rest.to_lowercase().starts_with(self.channel) {
            return Err(Fault::Refused(format!("`{place}` is not a place; write it as events do")));
        }
        Ok(Post { speaker: speaker.map(String::from), ..Post::new(Place::new(self.channel, rest), text) })
    }
}

#[async_trait]
impl Tool for Posting {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn resources(&self, args: &Value) -> Result<Vec<String>, Fault> {
        Ok(vec![self.post(args, None)?.place.rest().into()])
    }

    async fn preview(&self, args: &Value) -> Result<Preview, Fault> {
        Ok(self.post(args, None)?.preview())
    }

    async fn perform(&self, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        self.voice.post(&self.post(&call.args, Some(&call.actor))?, call, attempt).await
    }

    async fn observe(&self, call: &Call) -> Result<Seen, Fault> {
        self.voice.find(&self.post(&call.args, Some(&call.actor))?, call).await
    }
}
