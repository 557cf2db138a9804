//! Holds requests to GitHub's own OpenAPI description.

use std::sync::LazyLock;

use reqwest::Url;
use serde::Deserialize;
use serde_json::Value;

use crate::support::server;

#[derive(Deserialize)]
struct Operation {
    method: String,
    path: String,
    parameters: Vec<Parameter>,
    body: Option<Value>,
}

#[derive(Deserialize)]
struct Parameter {
    name: String,
    #[serde(rename = "in")]
    place: String,
    #[serde(default)]
    required: bool,
    schema: Value,
}

static OPERATIONS: LazyLock<Vec<Operation>> =
    LazyLock::new(|| serde_json::from_slice(&std::fs::read(server("GITHUB_CONTRACT")).unwrap()).unwrap());

/// Says how a request departs from the description. `target` is its path and query.
pub fn check(method: &str, target: &str, body: &Value) -> Result<(), String> {
    let url = Url::parse(&format!("http://github.invalid{target}")).unwrap();
    let (operation, mut given) = (OPERATIONS.iter().filter(|operation| operation.method == method))
        .filter_map(|operation| Some((operation, operation.bind(url.path())?)))
        .min_by_key(|(_, bound)| bound.len())
        .ok_or("there is no such operation")?;
    given.extend(url.query_pairs().map(|(name, value)| ("query", name.into(), value.into())));
    for (place, name, value) in &given {
        let parameter = operation.parameters.iter().find(|it| it.place == *place && it.name == *name);
        parameter.ok_or(format!("there is no parameter `{name}`"))?.check(value)?;
    }
    match operation.parameters.iter().find(|it| it.required && given.iter().all(|given| given.1 != it.name)) {
        Some(missing) => Err(format!("`{}` is required", missing.name)),
        None => operation.check_body(body),
    }
}

impl Operation {
    fn bind(&self, path: &str) -> Option<Vec<(&'static str, String, String)>> {
        if self.path.matches('/').count() != path.matches('/').count() {
            return None;
        }
        let mut bound = Vec::new();
        for (wanted, given) in self.path.split('/').zip(path.split('/')) {
            match wanted.strip_prefix('{') {
                Some(name) => bound.push(("path", name.trim_end_matches('}').into(), given.into())),
                None if wanted == given => {}
                None => return None,
            }
        }
        Some(bound)
    }

    fn check_body(&self, body: &Value) -> Result<(), String> {
        let Some(schema) = &self.body else {
            return if body.is_null() { Ok(()) } else { Err("it takes no body".into()) };
        };
        // The description allows any further property, so a misspelt one would pass.
        let forms: Vec<_> = schema["oneOf"].as_array().into_iter().flatten().chain([schema]).collect();
        for name in body.as_object().into_iter().flat_map(|body| body.keys()) {
            if forms.iter().all(|form| form["properties"].get(name).is_none()) {
                return Err(format!("the body has no property `{name}`"));
            }
        }
        jsonschema::draft4::validate(schema, body).map_err(|error| error.to_string())
    }
}

impl Parameter {
    fn check(&self, text: &str) -> Result<(), String> {
        let schema = &self.schema;
        let fits = match schema["type"].as_str() {
            Some("integer") => text.parse::<u64>().is_ok(),
            Some("boolean") => text.parse::<bool>().is_ok(),
            _ if schema["format"] == "date-time" => chrono::DateTime::parse_from_rfc3339(text).is_ok(),
            _ => schema["enum"].as_array().is_none_or(|values| values.contains(&text.into())),
        };
        if fits { Ok(()) } else { Err(format!("`{}` cannot be {text}", self.name)) }
    }
}
