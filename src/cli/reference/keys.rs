//! Tables of keys, from the JSON Schema of a file format.

use serde_json::{Map, Value};

use super::table;
use crate::domain::definition::Kind;

const COLUMNS: [&str; 3] = ["Key", "Value", "Meaning"];
const VALUES: &str = "A duration is written `90s`, `2m` or `7d`, and a rate `20/day` or `5/2h`. \
    Where a value ends in `…`, one can stand for a list.";

pub fn settings(schema: &Value) -> String {
    let mut page = Page::default();
    let rows = page.top(schema, |key, named| format!("`[{key}{}]`", if named { ".NAME" } else { "" }));
    format!(
        "The keys of `steward.toml`. Paths are relative to that file. A secret is a string, `{{ env = \"NAME\" }}` or \
         `{{ file = \"PATH\" }}`.\n{VALUES}\n\n{}\n{}",
        table(&COLUMNS, rows),
        page.sections
    )
}

pub fn definitions(schema: &Value) -> String {
    let mut page = Page::default();
    let mut rows = page.top(schema, |key, _| format!("`{key}`"));
    for (row, key) in rows.iter_mut().zip(properties(schema).into_iter().flat_map(Map::keys)) {
        let kinds = Kind::ALL
            .into_iter()
            .filter(|kind| kind.takes(key))
            .map(|kind| format!("{kind:?}").to_lowercase());
        row.insert(1, Vec::from_iter(kinds).join(", "));
    }
    format!(
        "The keys at the top of a file in `agents/`.\n{VALUES}\n\n{}\n{}",
        table(&["Key", "For", "Value", "Meaning"], rows),
        page.sections
    )
}

#[derive(Default)]
struct Page<'s> {
    sections: String,
    /// The tables that have been listed, each with the key that it was listed under.
    listed: Vec<(&'s Map<String, Value>, String)>,
}

impl<'s> Page<'s> {
    /// A row for each key at the top. One that holds a table gets a section too.
    fn top(&mut self, schema: &'s Value, heading: fn(&str, bool) -> String) -> Vec<Vec<String>> {
        let mut top = Vec::new();
        for (key, value) in properties(schema).into_iter().flatten() {
            let mut rows = Vec::new();
            self.key(key, value, false, &mut rows);
            top.push(rows.remove(0));
            if !rows.is_empty() {
                let named = rows.iter().all(|row| row[0].starts_with(&format!("`{key}.NAME.")));
                let prefix = format!("`{key}.{}", if named { "NAME." } else { "" });
                rows.iter_mut().for_each(|row| row[0] = row[0].replacen(&prefix, "`", 1));
                self.sections += &*format!("## {}\n\n{}\n", heading(key, named), table(&COLUMNS, rows));
            }
        }
        top
    }

    /// Its own row, and then those of the keys beneath it.
    fn key(&mut self, path: &str, schema: &'s Value, is_required: bool, rows: &mut Vec<Vec<String>>) {
        let mut meaning = schema["description"].as_str().unwrap_or_default().to_owned();
        match &schema["default"] {
            Value::Null | Value::Object(_) => {}
            _ if meaning.contains("By default") => {}
            Value::String(usual) => meaning += &*format!(" By default, `{usual}`."),
            usual => meaning += &*format!(" By default, `{usual}`."),
        }
        meaning += if is_required { " Required." } else { "" };
        let at = rows.len();
        rows.push(vec![format!("`{path}`"), called(schema), meaning.trim().into()]);

        let one = one_of_many(schema).unwrap_or(schema);
        for (path, table) in [(path.to_owned(), one), (format!("{path}.NAME"), &one["additionalProperties"])]
        {
            let Some(keys) = properties(table) else { continue };
            if let Some((_, earlier)) = self.listed.iter().find(|(listed, _)| listed.keys().eq(keys.keys())) {
                rows[at][1] += &*format!(", as `{earlier}`");
                continue;
            }
            self.listed.push((keys, path.clone()));
            for (key, value) in keys {
                let is_required =
                    table["required"].as_array().is_some_and(|all| all.iter().any(|it| it == key));
                self.key(&format!("{path}.{key}"), value, is_required, rows);
            }
        }
    }
}

fn properties(schema: &Value) -> Option<&Map<String, Value>> {
    schema["properties"].as_object()
}

fn one_of_many(schema: &Value) -> Option<&Value> {
    schema["anyOf"].get(0).filter(|_| schema["anyOf"][1]["type"] == "array")
}

/// The words that it is one of, if it is.
pub fn choices(schema: &Value) -> Vec<String> {
    let branches = ["oneOf", "anyOf"].iter().filter_map(|key| schema[key].as_array()).flatten();
    let words = schema["enum"].as_array().into_iter().flatten().chain(schema.get("const"));
    words
        .filter_map(Value::as_str)
        .map(|word| format!("`{word}`"))
        .chain(branches.flat_map(choices))
        .collect()
}

/// What kind of value it takes.
fn called(schema: &Value) -> String {
    let words = choices(schema);
    match (schema["title"].as_str(), schema["type"].as_str()) {
        (Some(title), _) => title.into(),
        _ if let Some(one) = one_of_many(schema) => called(one) + "…",
        _ if !words.is_empty() => words.join(", "),
        (_, Some("integer")) if let Some(most) = schema.get("maximum") => format!("integer up to {most}"),
        (_, Some("array")) => format!("list of {}s", called(&schema["items"])),
        _ if schema["additionalProperties"].is_object() => {
            format!("{} by name", called(&schema["additionalProperties"]))
        }
        (_, Some("object")) => "table".into(),
        (_, Some(plain)) => plain.into(),
        _ if schema["type"].is_array() => "word or table".into(),
        _ => "table".into(),
    }
}
