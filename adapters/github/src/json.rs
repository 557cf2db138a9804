//! Reads GitHub's JSON, which leaves fields out too freely for strict structs.

use chrono::{DateTime, SecondsFormat, Utc};
use serde_json::Value;

pub type Time = DateTime<Utc>;

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn time(value: &Value) -> Option<Time> {
    value.as_str()?.parse().ok()
}

/// A time as a query takes it.
pub fn stamp(time: Time) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// Drops the API's links to itself, which are most of a payload. Those that people follow stay, and the
/// two that say which thread a comment is in. A leaked secret goes too.
pub fn trim(value: &mut Value) {
    const KEPT: [&str; 4] = ["html_url", "details_url", "issue_url", "pull_request_url"];
    let is_link = |key: &str| key == "url" || key == "_links" || key.ends_with("_url");
    match value {
        Value::Object(fields) => {
            if fields.contains_key("secret_type") {
                fields.remove("secret");
            }
            fields.retain(|key, _| !is_link(key) || KEPT.contains(&key.as_str()));
            fields.values_mut().for_each(trim);
        }
        Value::Array(values) => values.iter_mut().for_each(trim),
        _ => {}
    }
}
