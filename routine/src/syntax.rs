//! Values and texts as JavaScript spells them.

use serde_json::{Value, json};

fn is_identifier(key: &str) -> bool {
    key.starts_with(|c: char| c.is_ascii_alphabetic())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

pub fn object<'a>(fields: impl Iterator<Item = (&'a String, String)>) -> String {
    let field = |(key, value): (&String, String)| match is_identifier(key) {
        true => format!("{key}: {value}"),
        false => format!("{}: {value}", json!(key)),
    };
    let fields = Vec::from_iter(fields.map(field));
    if fields.is_empty() { "{}".into() } else { format!("{{ {} }}", fields.join(", ")) }
}

pub fn literal(value: &Value) -> String {
    match value {
        Value::Object(fields) => object(fields.iter().map(|(key, field)| (key, literal(field)))),
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(literal)).join(", ")),
        Value::Number(number) if number.as_i128().is_some_and(|it| it.abs() >= 1 << 53) => {
            format!("{number}n")
        }
        _ => value.to_string(),
    }
}

pub fn field(of: &str, key: &str) -> String {
    if is_identifier(key) { format!("{of}.{key}") } else { format!("{of}[{}]", json!(key)) }
}

/// As it stands between backticks.
pub fn in_template(text: &str) -> String {
    let quoted = json!(text).to_string();
    quoted[1..quoted.len() - 1].replace("\\\"", "\"").replace('`', "\\`").replace("${", "\\${")
}
