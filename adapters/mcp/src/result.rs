//! What a tool returned, as a model reads it.

use rmcp::model::CallToolResult;
use serde_json::{Value, json};

use crate::setting::Secrets;
use crate::{clip, depth};

const LARGEST: usize = 512 << 10;
const DEEPEST: usize = 64;

/// `text`, and `structured` where that says more. Neither is over the limit.
pub fn data(result: CallToolResult, secrets: &Secrets) -> Value {
    let blocks: Vec<_> = result.content.iter().map(|block| words(&json!(block))).collect();
    let (mut text, mut data) = (blocks.join("\n"), json!({}));
    // Servers say the same thing both ways, for older clients.
    if let Some(structured) = result.structured_content.filter(|it| !is_wrapped(it, &text)) {
        if serde_json::from_str::<Value>(&text).is_ok_and(|same| same == structured) {
            text.clear();
        }
        match structured.to_string() {
            written if written.len() + text.len() > LARGEST || depth(&structured) > DEEPEST => {
                text = format!("{text}\n{written}").trim_start().into();
            }
            _ => data["structured"] = structured,
        }
    }
    let text = secrets.hide(&text);
    if text.len() > LARGEST {
        data["note"] = format!("only the first {LARGEST} of {} bytes are here", text.len()).into();
    }
    if !text.is_empty() || data["structured"].is_null() {
        data["text"] = clip(&text, LARGEST).into();
    }
    data
}

fn is_wrapped(structured: &Value, text: &str) -> bool {
    let is_the_text = |key: &&str| structured[key] == text;
    structured.as_object().is_some_and(|it| it.len() == 1) && ["content", "result"].iter().any(is_the_text)
}

fn words(block: &Value) -> String {
    let inner = block.get("resource").unwrap_or(block);
    let about: Vec<_> = ["name", "uri", "mimeType"].iter().filter_map(|key| inner[key].as_str()).collect();
    let (kind, about) = (block["type"].as_str().unwrap_or_default(), about.join(", "));
    match (inner["text"].as_str(), inner["data"].as_str().or(inner["blob"].as_str())) {
        (Some(text), _) if kind == "text" => text.into(),
        (Some(text), _) => format!("[{kind}: {about}]\n{text}"),
        (None, Some(base64)) => format!("[{kind}: {about}, about {} bytes, not shown]", base64.len() / 4 * 3),
        (None, None) => format!("[{kind}: {about}]"),
    }
}
