//! Holds requests to Discord's own OpenAPI description, if it is among the samples.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};

use jsonschema::Validator;
use serde_json::{Value, json};

static DESCRIPTION: LazyLock<Option<Value>> = LazyLock::new(|| {
    let file = crate::support::samples("discord-openapi/openapi.json")?;
    Some(serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap())
});
static VALIDATORS: LazyLock<Mutex<HashMap<String, Arc<Validator>>>> = LazyLock::new(Mutex::default);

pub fn load() {
    LazyLock::force(&DESCRIPTION);
}

/// Says how a request departs from the description, and else whether there was one to hold it to.
pub fn check(
    method: &str,
    path: &str,
    query: &HashMap<String, String>,
    body: &Value,
) -> Result<bool, String> {
    let Some(description) = &*DESCRIPTION else { return Ok(false) };
    let fits = |template: &str| {
        template.matches('/').count() == path.matches('/').count()
            && template
                .split('/')
                .zip(path.split('/'))
                .all(|(wanted, given)| wanted == given || wanted.starts_with('{'))
    };
    let (_, operations) =
        (description["paths"].as_object().unwrap().iter().filter(|(template, _)| fits(template)))
            .min_by_key(|(template, _)| template.matches('{').count())
            .ok_or("there is no such path")?;
    let operation = operations.get(method.to_lowercase()).ok_or("there is no such operation")?;
    for (name, text) in query {
        let parameter =
            operation["parameters"].as_array().into_iter().flatten().find(|it| it["name"] == *name);
        let schema = &parameter.ok_or(format!("there is no parameter `{name}`"))?["schema"];
        let number = text.parse::<i64>().ok().filter(|_| schema["type"] == "integer");
        validate(description, schema, &number.map_or(json!(text), Value::from))?;
    }
    match &operation["requestBody"]["content"]["application/json"]["schema"] {
        Value::Null if body.is_null() => Ok(true),
        Value::Null => Err("it takes no body".into()),
        schema => validate(description, schema, body).map(|()| true),
    }
}

fn validate(description: &Value, schema: &Value, value: &Value) -> Result<(), String> {
    let compile = || Arc::new(jsonschema::draft202012::new(&closed(description, schema)).unwrap());
    let validator = VALIDATORS.lock().unwrap().entry(schema.to_string()).or_insert_with(compile).clone();
    validator.validate(value).map_err(|error| format!("at {}: {error}", error.instance_path()))
}

/// The schema with its references filled in. The description allows any further property, so a misspelt
/// one would pass; this does not.
fn closed(description: &Value, schema: &Value) -> Value {
    match schema {
        Value::Array(items) => items.iter().map(|item| closed(description, item)).collect(),
        Value::Object(_) if let Some(target) = schema["$ref"].as_str() => {
            closed(description, description.pointer(&target[1..]).unwrap())
        }
        Value::Object(fields) => {
            let mut copy: Value =
                fields.iter().map(|(name, field)| (name, closed(description, field))).collect();
            if schema["properties"].is_object() && schema["additionalProperties"].is_null() {
                copy["additionalProperties"] = false.into();
            }
            copy
        }
        other => other.clone(),
    }
}
