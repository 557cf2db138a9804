//! `steward schema`: the JSON Schema of each file format, for editors. `check` knows more than a schema can say.

use clap::ValueEnum;
use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

use super::wiring::Configured;
use crate::config::Settings;
use crate::domain::definition::{Definition, Kind};
use crate::workspace;

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    /// steward.toml
    Settings,
    /// The YAML at the top of a file in agents/
    Definition,
}

pub fn of(format: Format) -> Value {
    let (mut schema, title, description) = match format {
        Format::Settings => (settings(), "steward.toml", "The infrastructure of one Steward."),
        Format::Definition => {
            (definition(), "Steward definition", "The settings of an agent, a person or a role.")
        }
    };
    (schema["title"], schema["description"]) = (title.into(), description.into());
    schema
}

/// Each section's owner knows its part.
fn settings() -> Value {
    let (mut whole, channels) = (derived::<Settings>(), derived::<Configured>());
    for (section, schema) in channels["properties"].as_object().into_iter().flatten() {
        whole["properties"][section] = schema.clone();
    }
    let mut sandbox = derived::<workspace::Settings>();
    sandbox
        .as_object_mut()
        .into_iter()
        .for_each(|it| it.retain(|key, _| !["$schema", "title"].contains(&&**key)));
    sandbox["description"] = "Where agents' commands run, and what they may use.".into();
    whole["properties"]["sandbox"] = sandbox;
    whole
}

fn definition() -> Value {
    let mut schema = derived::<Definition>();
    let keys = Vec::from_iter(schema["properties"].as_object().into_iter().flat_map(|it| it.keys().cloned()));
    let only_its_keys = |kind: Kind| {
        let required: &[&str] = if kind == Kind::default() { &[] } else { &["kind"] };
        json!({
            "if": { "properties": { "kind": { "const": kind } }, "required": required },
            "then": { "propertyNames": { "enum": Vec::from_iter(keys.iter().filter(|key| kind.takes(key))) } },
        })
    };
    schema["allOf"] = Kind::ALL.map(only_its_keys).into();
    schema
}

fn derived<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    RecursiveTransform(as_written).transform(&mut schema);
    schema.into()
}

/// In a file, what is optional is left out and never null. A comment's line breaks are only Rust's.
fn as_written(schema: &mut Schema) {
    let Some(keys) = schema.as_object_mut() else { return };
    let is_empty = |value: &Value| match value {
        Value::Object(fields) => fields.values().all(Value::is_null),
        other => other.is_null() || *other == json!([]),
    };
    keys.retain(|key, value| !(key == "default" && is_empty(value) || key == "format"));
    for (key, null) in [("type", json!("null")), ("enum", Value::Null)] {
        if let Some(Value::Array(choices)) = keys.get_mut(key) {
            choices.retain(|choice| *choice != null);
        }
    }
    if let Some([only]) = keys.get("type").and_then(Value::as_array).map(Vec::as_slice) {
        keys.insert("type".into(), only.clone());
    }
    if let Some(Value::Array(choices)) = keys.get_mut("anyOf") {
        choices.retain(|choice| choice["type"] != "null");
        if let [Value::Object(only)] = &mut choices[..] {
            let only = std::mem::take(only);
            keys.retain(|key, _| key != "anyOf");
            only.into_iter().for_each(|(key, value)| _ = keys.entry(key).or_insert(value));
        }
    }
    if let Some(Value::String(description)) = keys.get_mut("description") {
        *description = description.replace('\n', " ");
    }
}
