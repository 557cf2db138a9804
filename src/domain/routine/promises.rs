//! What a routine's settings hold its script to, in a run and in a test alike.

use serde_json::Value;
use steward_routine::{Answer, Ending, is_same};

use super::{Head, Test};
use crate::domain::pattern::in_scope;
use crate::domain::text::brief;

impl Head {
    pub fn takes(&self, input: &Value) -> Result<(), String> {
        conforms(&self.input_schema(), input).map_err(|why| format!("invalid arguments: {why}"))
    }

    pub fn may_call(&self, tool: &str, resources: &[String]) -> Result<(), String> {
        if !self.tools.iter().any(|it| it == tool) {
            return Err(format!("it calls {tool}, which is not among its `tools`"));
        }
        let outside = resources.iter().find(|it| !in_scope(&self.scope, it));
        outside.map_or(Ok(()), |it| Err(format!("it would call {tool} on {it}, which is outside its scope")))
    }

    pub fn may_return(&self, value: &Value) -> Result<(), String> {
        let fits = self.output.as_ref().map_or(Ok(()), |schema| conforms(schema, value));
        fits.map_err(|why| format!("its result is not what its `output` promises: {why}"))
    }
}

impl Test {
    /// `replay` runs the script on an input and the answers so far.
    pub fn run(&self, replay: impl Fn(&Value, Vec<Answer>) -> Ending) -> Result<(), String> {
        let (input, mut answers) = (Value::from(self.input.clone()), Vec::new());
        let is_met =
            |expected: &Option<Value>, value: &Value| expected.as_ref().is_none_or(|it| is_same(it, value));
        let told = |ending: Ending| match ending {
            Ending::Calls { tool, args } => format!("calls {tool} with {}", brief(&args.to_string())),
            Ending::Returns(value) => format!("returns {}", brief(&value.to_string())),
            Ending::Fails(why) | Ending::Declines(why) => format!("fails: {why}"),
        };
        for (number, call) in (1..).zip(&self.calls) {
            match replay(&input, answers.clone()) {
                Ending::Calls { tool, args } if tool == call.tool && is_met(&call.args, &args) => {}
                other => return Err(format!("in place of call {number}, the script {}", told(other))),
            }
            answers.push(Answer { result: call.result.clone(), error: call.error.clone() });
        }
        match replay(&input, answers) {
            Ending::Returns(value) if !self.fails && is_met(&self.returns, &value) => Ok(()),
            Ending::Fails(_) | Ending::Declines(_) if self.fails => Ok(()),
            other => Err(format!("after its calls, the script {}", told(other))),
        }
    }
}

pub fn conforms(schema: &Value, value: &Value) -> Result<(), String> {
    let validator = jsonschema::validator_for(schema).map_err(|error| error.to_string())?;
    let errors = validator
        .iter_errors(value)
        .take(5)
        .map(|error| brief(&format!("{} {error}", error.instance_path())));
    Some(Vec::from_iter(errors).join("; ")).filter(|errors| !errors.is_empty()).map_or(Ok(()), Err)
}
