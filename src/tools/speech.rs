//! Saying something is a tool like any other. This makes one out of a channel's voice.

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use steward_api::{
    Attempt, Call, Card, Fault, File, Place, Post, Preview, Receipt, Recovery, Risk, Seen, Sign, Spec, Tool,
    Voice, parse_args,
};

use crate::domain::action::{NOTICE, Proposal, REPLY, SIGN};
use crate::domain::team::SYSTEM;

#[derive(Serialize, Deserialize)]
struct Signing {
    place: Place,
    sign: Sign,
}

/// What is added to a post on its way out, and never stored with it.
#[derive(Default)]
pub struct Sealed {
    /// The reply token for its card.
    pub token: Option<String>,
    /// The receipt of the post that it edits.
    pub replaces: Option<Value>,
    /// Its files, with their content.
    pub files: Vec<File>,
}

/// An agent's reply if the post has a speaker, and otherwise a notice.
pub fn speaking(post: &Post) -> Proposal {
    let (actor, tool) = post.speaker.as_deref().map_or((SYSTEM, NOTICE), |agent| (agent, REPLY));
    let resources = vec![post.place.rest().into()];
    Proposal { actor: actor.into(), tool: tool.into(), args: json!(post), risk: Risk::Say, resources }
}

pub fn signing(place: &Place, sign: Sign) -> Proposal {
    let args = json!(Signing { place: place.clone(), sign });
    let resources = vec![place.rest().into()];
    Proposal { actor: SYSTEM.into(), tool: SIGN.into(), args, risk: Risk::Say, resources }
}

pub fn sign_in(call: &Proposal) -> Option<Sign> {
    (call.tool == SIGN).then(|| parse_args(&call.args["sign"]).ok())?
}

pub fn post_in(call: &Proposal) -> Option<Post> {
    [REPLY, NOTICE].contains(&call.tool.as_str()).then(|| parse_args(&call.args).ok())?
}

/// The channel that the call speaks in, if it speaks.
pub(super) fn channel(call: &Proposal) -> Option<String> {
    let place =
        call.args["place"].as_str().filter(|_| [REPLY, NOTICE, SIGN].contains(&call.tool.as_str()))?;
    Some(Place::from(place.to_owned()).channel().into())
}

pub(super) fn tool(call: &Proposal, voice: Arc<dyn Voice>, sealed: Sealed) -> Arc<dyn Tool> {
    let recovery = if call.tool == SIGN || sealed.replaces.is_some() {
        Recovery::Safe
    } else {
        voice.manners().recovery
    };
    let spec = Spec {
        name: call.tool.clone(),
        description: String::new(),
        schema: Value::Null,
        risk: Risk::Say,
        recovery,
        discloses: true,
        undoable: false,
    };
    Arc::new(Speech { spec, voice, sealed })
}

struct Speech {
    spec: Spec,
    voice: Arc<dyn Voice>,
    sealed: Sealed,
}

impl Speech {
    fn post(&self, call: &Call) -> Result<Post, Fault> {
        let (replaces, files) = (self.sealed.replaces.clone(), self.sealed.files.clone());
        let mut post = Post { replaces, files, ..parse_args(&call.args)? };
        // Several requests in one message are a card only so that mail can carry their token.
        let is_bundle = |card: &mut Card| card.choices.is_empty() && self.sealed.token.is_some();
        post.card.take_if(|card| is_bundle(card) && self.voice.manners().edits);
        post.card.iter_mut().for_each(|card| card.token.clone_from(&self.sealed.token));
        Ok(post)
    }
}

#[async_trait]
impl Tool for Speech {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn resources(&self, args: &Value) -> Result<Vec<String>, Fault> {
        Ok(vec![parse_args::<Place>(&args["place"])?.rest().into()])
    }

    async fn preview(&self, args: &Value) -> Result<Preview, Fault> {
        Ok(parse_args::<Post>(args)?.preview())
    }

    async fn perform(&self, call: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        if self.spec.name == SIGN {
            let Signing { place, sign } = parse_args(&call.args)?;
            return self.voice.sign(&place, &sign).await.map(|()| Receipt::default());
        }
        self.voice.post(&self.post(call)?, call, attempt).await
    }

    async fn observe(&self, call: &Call) -> Result<Seen, Fault> {
        match self.spec.name.as_str() {
            SIGN => Ok(Seen::CannotTell),
            _ => self.voice.find(&self.post(call)?, call).await,
        }
    }
}
