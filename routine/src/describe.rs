//! Gives a plan all that a routine has beside its code: a name, schemas and a signature.

use serde_json::{Map, Value, json};

use crate::cursor::Cursor;
use crate::find::Found;
use crate::plan::{Node, Step, optional_steps, steps};
use crate::proof::{Input, Signature};
use crate::source::Source;
use crate::text::{is_known, shown};
use crate::trace::Kind;
use crate::{code, names};

/// `done` are the occurrences that it was learnt from.
pub fn describe(nodes: &[Node], done: &[Cursor], cues: &[String]) -> Option<Found> {
    let steps = steps(nodes);
    let (mut inputs, mut names, mut properties) = (Vec::new(), Vec::new(), Map::new());
    for at in 0..steps.iter().map(|step| step.args.inputs()).max()? {
        let source = Source::Input(at);
        let seen =
            Vec::from_iter(done.iter().map(|it| (it, it.get(&source))).filter(|(_, value)| !value.is_null()));
        let (cursor, example) = seen.first()?;
        let name = names::of_input(at, &steps, &cursor.trace.request, &shown(example).unwrap_or_default());
        let name = (1..)
            .map(|n| if n == 1 { name.clone() } else { format!("{name}_{n}") })
            .find(|it| !names.contains(it))?;
        let is_known = seen.iter().all(|(cursor, value)| is_known(&cursor.known, value));
        let users = Vec::from_iter(steps.iter().filter(|step| step.args.sources().contains(&&source)));
        // A read of something else, each time, that happens to come first is no part of the work.
        let is_idle = cursor.trace.calls[cursor.taken[0]].kind == Kind::Read
            && !steps.iter().any(|it| it.args.reads(0));
        (is_known || users.len() > 1 || !is_idle).then_some(())?;
        let (mut schema, blank) = typed(Vec::from_iter(seen.iter().map(|(_, value)| *value)));
        schema["description"] = format!("First used by {}.", users.first()?.tool).into();
        let parts =
            seen.iter().filter_map(|(_, value)| Some(value.as_str()?.split('/').count())).max().unwrap_or(1);
        properties.insert(name.clone(), schema);
        inputs.push(Input { name: name.clone(), blank, is_known, parts });
        names.push(name);
    }

    let code::Written { script, outputs, outline, ends: (first, last) } = code::write(nodes, &names);
    let outlined = |step: &&Step| (step.tool.clone(), step.args.clone());
    let mut shown = 0;
    let telling = steps.iter().enumerate().filter(|(at, step)| {
        let is_new = step.args.inputs() > shown;
        shown = shown.max(step.args.inputs());
        is_new || *at == 0
    });
    let telling = telling.map(|(_, step)| outlined(step)).collect();
    let optional = optional_steps(nodes).iter().map(outlined).collect();
    let outputs = Map::from_iter(outputs.into_iter().map(|name| (name, json!({}))));
    Some(Found {
        name: format!("{first}_to_{last}"),
        description: format!("Does in one call: {}.", outline.join("; ")),
        script,
        input: json!({ "type": "object", "properties": properties, "required": names, "additionalProperties": false }),
        output: json!({ "type": "object", "properties": outputs, "required": [outputs.keys().find(|it| it.trim_end_matches("_step") == first)] }),
        tools: steps.iter().map(|step| step.tool.clone()).collect(),
        signature: Signature { cues: cues.to_vec(), inputs, telling, optional },
        derived: Vec::new(),
        held_out: Vec::new(),
        steps: steps.iter().map(outlined).collect(),
    })
}

/// The schema of such values, and one that it admits.
fn typed(values: Vec<&Value>) -> (Value, Value) {
    let (kind, blank) = match values.first() {
        Some(Value::Bool(_)) => ("boolean", json!(false)),
        Some(Value::Number(_)) if values.iter().all(|it| !it.is_f64()) => ("integer", json!(0)),
        Some(Value::Number(_)) => ("number", json!(0)),
        Some(Value::Object(_)) => ("object", json!({})),
        Some(Value::Array(_)) => {
            let (items, _) = typed(values.iter().filter_map(|it| it.as_array()).flatten().collect());
            return (json!({ "type": "array", "items": items }), json!([]));
        }
        _ => ("string", json!("0")),
    };
    (json!({ "type": kind }), blank)
}
