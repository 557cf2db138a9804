//! What `steward doctor` tries: a tool call and its result, or else an embedding. No budget counts these calls.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::json;
use steward_api::{Exam, Finding, Health, Needs};

use super::provider::Provider;
use super::{Account, Models, Reservation, Setback};
use crate::domain::action::random_word;
use crate::domain::context::{Prompt, Shown};
use crate::domain::history::{CallResult, Ending, Offer, Usage};
use crate::domain::text::brief;

const INSTRUCTIONS: &str =
    "This is a test of tool calls. Make the call that you are asked for, and then say `done`.";
const TOOL: &str = "doctor_echo";
/// A model that reasons first needs room for that too.
const LONGEST_ANSWER: u32 = 4096;

struct Examiner<'a> {
    provider: &'a Provider,
    embeds: bool,
}

impl Models {
    /// By the section that configures each.
    pub fn health(&self) -> impl Iterator<Item = (String, Arc<dyn Health + '_>)> {
        self.providers.iter().map(|(name, provider)| {
            let examiner = Examiner { provider, embeds: self.embedder.as_ref() == Some(name) };
            (format!("models.{name}"), Arc::new(examiner) as Arc<dyn Health>)
        })
    }
}

#[async_trait]
impl Health for Examiner<'_> {
    async fn examine(&self, _: &Needs, exam: &mut Exam) -> Result<(), Finding> {
        let (provider, maker) = (self.provider, self.provider.maker());
        if self.embeds {
            let embedded = provider.embed(vec![INSTRUCTIONS.into()]).await.map_err(failure)?;
            exam.pass(format!("{maker} gives vectors of {} numbers", embedded.vectors[0].len()));
            return Ok(());
        }

        let word = random_word(6);
        let question = format!("Call {TOOL} with the word {word}.");
        let schema =
            json!({ "type": "object", "properties": { "word": { "type": "string" } }, "required": ["word"] });
        let tools =
            [Offer { name: TOOL.into(), description: "Gives the word back.".into(), schema: schema.into() }];
        let mut prompt = Prompt { tools: &tools, ..Prompt::asking(INSTRUCTIONS, &question) };
        let (models, images) = Default::default();
        let leave = Reservation {
            id: 0,
            most: Usage::default(),
            account: Account::default(),
            models,
            images,
            output: Some(LONGEST_ANSWER),
        };
        let turn = provider.ask(&prompt, &leave).await.map_err(failure)?;
        if turn.ending == Ending::CutOff {
            return Err(Finding::failure(
                format!("{maker} was cut off before it called a tool"),
                "Raise `max_tokens`.",
            ));
        }
        let Some(call) = turn.calls.iter().find(|call| call.name == TOOL) else {
            return Err(Finding::failure(
                format!("{maker} called no tool, and said {:?}", brief(&turn.text)),
                "Choose a model that calls tools. llama.cpp needs --jinja for that, and vLLM --enable-auto-tool-choice.",
            ));
        };
        if !call.args["word"].as_str().is_some_and(|given| given.contains(&word)) {
            let given = brief(&call.args.to_string());
            return Err(Finding::failure(
                format!("{maker} was asked to call a tool with the word {word}, and gave {given}"),
                "Choose a stronger model, or a chat template that is made for this one.",
            ));
        }

        // A server may make a call, and yet refuse a conversation that holds one.
        let results = turn.calls.iter().map(|it| CallResult {
            id: it.id.clone(),
            name: it.name.clone(),
            content: word.clone(),
        });
        let results: Vec<_> = results.collect();
        prompt.messages.extend([(1, Shown::Turn(&turn, true)), (2, Shown::Results(&results))]);
        provider.ask(&prompt, &leave).await.map_err(failure)?;
        exam.pass(format!("{maker} called a tool, and took its result"));
        Ok(())
    }
}

fn failure(setback: Setback) -> Finding {
    let fix = match &setback {
        Setback::TooLong => "Give the server a larger context.",
        Setback::Rejected(_) => {
            "Check `api_key` and `model`, and take out what the model refuses, such as `temperature`."
        }
        Setback::Outage { why, .. } => {
            match why.split(' ').next().and_then(|status| status.parse::<u16>().ok()) {
                Some(401 | 403) => "Set `api_key` to a key that may use this model.",
                Some(404) => "Check `model`, and that `url` is the API's base, which most often ends in /v1.",
                Some(402 | 429) => "Check the account's credit and limits with the provider.",
                Some(_) => "Try again: the trouble is the provider's.",
                None => "Check `url`, and that the server runs and can be reached from here.",
            }
        }
    };
    Finding::failure(setback, fix)
}
