//! The tools with which an agent puts something to a person. The answer is the call's result.

use schemars::JsonSchema;
use serde::Deserialize;
use steward_api::{Recovery, Risk, Spec, parse_args};

use crate::domain::action::Proposal;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Question {
    /// A person's name, or a role for anyone in it.
    pub person: String,
    #[schemars(length(min = 1))]
    pub text: String,
    /// How long to wait, such as "2h". The default is a week.
    #[serde(default)]
    pub within: String,
}

const ASK: &str = "person.ask";
pub const ASSIGN: &str = "person.assign";

pub(super) fn specs() -> [Spec; 2] {
    [
        Spec::new::<Question>(
            ASK,
            "Ask a person a question, and sleep until they answer.",
            Risk::Say,
            Recovery::Safe,
        ),
        Spec::new::<Question>(
            ASSIGN,
            "Hand a person a task, and sleep until they report.",
            Risk::Say,
            Recovery::Safe,
        ),
    ]
}

pub fn question_in(call: &Proposal) -> Option<Question> {
    let question: Question =
        [ASK, ASSIGN].contains(&call.tool.as_str()).then(|| parse_args(&call.args).ok())??;
    Some(Question { person: question.person.to_lowercase(), ..question })
}
