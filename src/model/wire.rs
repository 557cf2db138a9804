//! Between a prompt and genai's messages.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use genai::chat::{
    self, ChatMessage, ChatRequest, ChatResponse, ContentPart, MessageContent, StopReason, Tool, ToolResponse,
};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::domain::artifact::Artifact;
use crate::domain::context::{Prompt, Shown};
use crate::domain::history::{Ending, ToolCall, Turn, Usage};
use crate::domain::text::{map_strings, storable};

/// Dollars per million tokens.
#[derive(Clone, Copy)]
pub struct Rates {
    pub input: f64,
    pub cached: f64,
    /// For input that is written to the cache.
    pub written: f64,
    pub output: f64,
}

impl Rates {
    pub fn dearest_input(self) -> f64 {
        self.input.max(self.cached).max(self.written)
    }

    pub fn cost(self, usage: &chat::Usage) -> Usage {
        let count = |tokens: Option<i32>| tokens.unwrap_or(0).max(0);
        let (input_tokens, output_tokens) = (count(usage.prompt_tokens), count(usage.completion_tokens));
        let details = usage.prompt_tokens_details.as_ref();
        let cached_tokens = count(details.and_then(|it| it.cached_tokens)).min(input_tokens);
        let written =
            count(details.and_then(|it| it.cache_creation_tokens)).min(input_tokens - cached_tokens);
        let parts = [
            (input_tokens - cached_tokens - written, self.input),
            (cached_tokens, self.cached),
            (written, self.written),
            (output_tokens, self.output),
        ];
        let usd = parts.iter().map(|(tokens, rate)| f64::from(*tokens) * rate).sum::<f64>() / 1e6;
        Usage { input_tokens, cached_tokens, output_tokens, usd }
    }
}

pub fn request(prompt: &Prompt, maker: &str, pictures: &[Artifact]) -> ChatRequest {
    // Of the latest turn, which is the one that results answer.
    let mut is_own = true;
    let messages = prompt.messages.iter().filter_map(|(_, shown)| match *shown {
        Shown::Aside(text, _) => Some(ChatMessage::user(text)),
        Shown::Words(text, images) => {
            let shown = images.iter().filter_map(|id| picture(pictures.iter().find(|it| it.id == *id)?));
            let parts: Vec<_> = std::iter::once(text.into()).chain(shown).collect();
            Some(ChatMessage::user(MessageContent::from_parts(parts)))
        }
        Shown::Turn(turn, is_of_stretch) => {
            is_own = turn.maker == maker;
            said(turn, is_own, is_of_stretch)
        }
        Shown::Results(results) => {
            let responses = results.iter().map(|result| {
                ContentPart::from(
                    ToolResponse::new(call_id(&result.id, is_own), &result.content)
                        .with_fn_name(&result.name),
                )
            });
            Some(ChatMessage::tool(MessageContent::from_parts(responses.collect::<Vec<_>>())))
        }
    });
    let tools = prompt.tools.iter().map(|offer| {
        Tool::new(offer.name.as_str())
            .with_description(&offer.description)
            .with_schema(plain_schema(&offer.schema.json))
    });
    let request = ChatRequest::new(messages.collect()).with_system(prompt.system);
    if prompt.tools.is_empty() { request } else { request.with_tools(tools) }
}

/// Anthropic takes only these characters in an id, and OpenAI only so many. Gemini's have others.
fn call_id(id: &str, is_own: bool) -> String {
    match is_own || id.len() <= 40 && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
        true => id.into(),
        false => format!("call_{}", hex::encode(&Sha256::digest(id)[..12])),
    }
}

/// Anthropic and OpenAI refuse the whole request if one tool has any of these at the top of its schema, so they
/// are put into words. Arguments are still checked against all of it.
fn plain_schema(schema: &Value) -> Value {
    let Value::Object(mut plain) = schema.clone() else { return schema.clone() };
    let rules = ["allOf", "anyOf", "oneOf", "not", "enum"].into_iter();
    let rules: Map<_, _> = rules.filter_map(|keyword| plain.remove_entry(keyword)).collect();
    if !rules.is_empty() {
        let before = schema["description"].as_str().unwrap_or_default();
        let description = format!("{before}\nThe arguments must also match: {}", Value::Object(rules));
        plain.insert("description".into(), description.trim_start().into());
    }
    plain.into()
}

fn picture(file: &Artifact) -> Option<ContentPart> {
    Some(ContentPart::from_binary_base64(
        file.image_type()?,
        BASE64_STANDARD.encode(file.content.as_ref()?),
        None,
    ))
}

fn said(turn: &Turn, is_own: bool, is_of_stretch: bool) -> Option<ChatMessage> {
    if turn.ending != Ending::Complete || (turn.text.is_empty() && turn.calls.is_empty()) {
        return None;
    }
    // Signed reasoning is good only for the model that made it, behind the prompt that it saw.
    let whole = Vec::<ContentPart>::deserialize(&turn.blocks).ok().filter(|_| is_own && is_of_stretch);
    let plain = || {
        let text = Some(&turn.text).filter(|text| !text.is_empty()).map(ContentPart::from);
        let calls = turn
            .calls
            .iter()
            .map(|call| tool_call(&call_id(&call.id, is_own), &call.name, as_object(&call.args)));
        text.into_iter().chain(calls).collect()
    };
    Some(ChatMessage::assistant(MessageContent::from_parts(whole.unwrap_or_else(plain))))
}

fn tool_call(id: &str, name: &str, args: Value) -> ContentPart {
    chat::ToolCall { call_id: id.into(), fn_name: name.into(), fn_arguments: args, thought_signatures: None }
        .into()
}

/// Providers refuse a history in which arguments are anything else.
fn as_object(args: &Value) -> Value {
    if args.is_object() { args.clone() } else { json!({}) }
}

pub struct Answer {
    parts: Vec<ContentPart>,
    stop: Option<StopReason>,
    usage: chat::Usage,
    raw: Value,
}

impl From<ChatResponse> for Answer {
    fn from(response: ChatResponse) -> Self {
        let has_calls = !response.content.tool_calls().is_empty();
        let reasoning = response
            .reasoning_content
            .filter(|_| has_calls && !response.content.contains_reasoning_content());
        let mut parts = response.content.into_parts();
        parts.extend(reasoning.map(ContentPart::ReasoningContent));
        let raw = response.captured_raw_body.unwrap_or_default();
        Self { parts, stop: response.stop_reason, usage: response.usage, raw }
    }
}

impl Answer {
    /// Reads an OpenAI-style answer that genai refused because a call has no id or its arguments are
    /// not JSON. Those are the model's mistakes to hear about, not an outage.
    pub fn salvage(raw: Value) -> Option<Self> {
        let choice = &raw["choices"][0];
        let calls = choice["message"]["tool_calls"].as_array()?.iter().map(|call| {
            let args = match &call["function"]["arguments"] {
                Value::String(text) if text.trim().is_empty() => Value::Null,
                Value::String(text) => serde_json::from_str(text).unwrap_or_else(|_| text.as_str().into()),
                other => other.clone(),
            };
            let name = call["function"]["name"].as_str().unwrap_or("unnamed");
            tool_call(call["id"].as_str().unwrap_or_default(), name, args)
        });
        let text =
            choice["message"]["content"].as_str().filter(|text| !text.is_empty()).map(ContentPart::from);
        Some(Self {
            parts: text.into_iter().chain(calls).collect(),
            stop: choice["finish_reason"].as_str().map(|reason| reason.to_owned().into()),
            usage: chat::Usage::deserialize(&raw["usage"]).unwrap_or_default(),
            raw,
        })
    }

    /// `position` is unique within the task, and names calls that came with no id or a repeated one.
    pub fn into_turn(
        mut self,
        model: &str,
        maker: String,
        rates: Rates,
        position: i64,
    ) -> Result<Turn, String> {
        let refused =
            self.raw["choices"][0]["message"]["refusal"].as_str().is_some_and(|text| !text.is_empty());
        let ending = match self.stop {
            _ if refused => Ending::Refused,
            Some(StopReason::ContentFilter(_)) => Ending::Refused,
            Some(StopReason::MaxTokens(_)) => Ending::CutOff,
            Some(StopReason::Other(reason)) if reason == "MALFORMED_FUNCTION_CALL" => Ending::CutOff,
            None if self.parts.is_empty() => return Err("the provider's answer holds no message".into()),
            _ => Ending::Complete,
        };

        let (mut texts, mut calls, mut ids) = (Vec::new(), Vec::new(), HashSet::new());
        for part in self.parts.iter_mut().filter(|_| ending == Ending::Complete) {
            match part {
                ContentPart::Text(text) => texts.push(text.clone()),
                ContentPart::ToolCall(call) => {
                    if call.call_id.is_empty() || !ids.insert(call.call_id.clone()) {
                        call.call_id = format!("call_{position}_{}", calls.len());
                    }
                    let sendable = as_object(&call.fn_arguments);
                    let args = Some(std::mem::replace(&mut call.fn_arguments, sendable))
                        .filter(|args| !args.is_null());
                    let args = args.unwrap_or_else(|| json!({}));
                    calls.push(ToolCall { id: call.call_id.clone(), name: call.fn_name.clone(), args });
                }
                _ => {}
            }
        }

        let turn = Turn {
            model: model.into(),
            maker,
            ending,
            text: texts.join("\n").trim().into(),
            calls,
            blocks: json!(self.parts),
            raw: self.raw,
            usage: rates.cost(&self.usage),
        };
        serde_json::from_value(map_strings(json!(turn), &storable)).map_err(|error| error.to_string())
    }
}
