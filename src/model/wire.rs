//! Between a task's history and genai's messages.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use genai::chat::{
    self, ChatMessage, ChatRequest, ChatResponse, ContentPart, MessageContent, StopReason, Tool, ToolResponse,
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::config::Price;
use crate::domain::artifact::Artifact;
use crate::domain::history::{Ending, Entry, History, ToolCall, Turn, Usage};
use crate::domain::text::{map_strings, storable};

/// The prompt for the next step. It depends on nothing but the history, so it only grows.
pub fn request(history: &History, maker: &str, pictures: &[Artifact]) -> ChatRequest {
    let Some((start, stretch)) = history.stretch() else { return ChatRequest::default() };
    let mut messages = Vec::new();
    for (at, entry) in history.0.iter().enumerate().skip(stretch.from) {
        match entry {
            Entry::Note { text } => messages.push(ChatMessage::user(text)),
            Entry::Event { text, images, .. } => {
                let shown = images.iter().filter_map(|id| picture(pictures.iter().find(|it| it.id == *id)?));
                let parts: Vec<_> = std::iter::once(text.into()).chain(shown).collect();
                messages.push(ChatMessage::user(MessageContent::from_parts(parts)));
            }
            // Signed reasoning is good only for the model that made it, behind the prompt that it saw.
            Entry::Step(step) => messages.extend(said(&step.turn, at > start && step.turn.maker == maker)),
            Entry::Results { results } => {
                let responses = results.iter().map(|result| {
                    ContentPart::from(
                        ToolResponse::new(&result.id, &result.content).with_fn_name(&result.name),
                    )
                });
                messages.push(ChatMessage::tool(MessageContent::from_parts(responses.collect::<Vec<_>>())));
            }
            Entry::Stretch(_) | Entry::Rest { .. } => {}
        }
    }
    let tools = stretch.tools.iter().map(|offer| {
        Tool::new(offer.name.as_str()).with_description(&offer.description).with_schema(offer.schema.clone())
    });
    ChatRequest::new(messages).with_system(&stretch.system).with_tools(tools)
}

fn picture(file: &Artifact) -> Option<ContentPart> {
    Some(ContentPart::from_binary_base64(
        file.image_type()?,
        BASE64_STANDARD.encode(file.content.as_ref()?),
        None,
    ))
}

fn said(turn: &Turn, with_reasoning: bool) -> Option<ChatMessage> {
    if turn.ending != Ending::Complete || (turn.text.is_empty() && turn.calls.is_empty()) {
        return None;
    }
    let whole = Vec::<ContentPart>::deserialize(&turn.blocks).ok().filter(|_| with_reasoning);
    let plain = || {
        let text = Some(&turn.text).filter(|text| !text.is_empty()).map(ContentPart::from);
        let calls = turn.calls.iter().map(|call| tool_call(&call.id, &call.name, as_object(&call.args)));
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
        price: Price,
        position: usize,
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

        let (input_tokens, output_tokens) =
            (self.usage.prompt_tokens.unwrap_or(0), self.usage.completion_tokens.unwrap_or(0));
        let usd = (f64::from(input_tokens) * price.input + f64::from(output_tokens) * price.output) / 1e6;
        let turn = Turn {
            model: model.into(),
            maker,
            ending,
            text: texts.join("\n").trim().into(),
            calls,
            blocks: json!(self.parts),
            raw: self.raw,
            usage: Usage { input_tokens, output_tokens, usd },
        };
        serde_json::from_value(map_strings(json!(turn), &storable)).map_err(|error| error.to_string())
    }
}
