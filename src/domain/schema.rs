//! JSON Schemas of the values that are read by hand. A `title` is what the reference calls such a value.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

use super::budget::Cap;
use super::check::Goal;
use super::condition::Condition;
use super::ladder::Rung;
use super::pattern::Pattern;
use super::units::{Hours, Rate, Span};

macro_rules! schemas {
    ($($type:ty => $schema:tt,)*) => {$(
        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )*};
}

schemas! {
    Span => { "title": "duration", "type": "string", "examples": ["90s", "2m", "7d"] },
    Rate => { "title": "rate", "type": "string", "examples": ["20/day", "5/2h"] },
    Cap => { "title": "number or rate", "type": ["number", "string"], "examples": ["5/day"] },
    Hours => { "title": "hours", "type": "string", "examples": ["9-17", "22:00-07:00"] },
    Pattern => { "title": "pattern", "type": "string", "pattern": r"^\S+$" },
    Condition => { "title": "CEL", "type": "string" },
    Rung => {
        "title": "rung",
        "type": ["string", "object"],
        "pattern": "^(retry|model|undo|manager)$",
        "propertyNames": { "enum": ["retry", "model", "agent"] },
        "minProperties": 1,
        "maxProperties": 1,
    },
}

/// A goal in a definition, which can have a condition that one set by a model cannot.
pub struct WrittenGoal;

impl JsonSchema for WrittenGoal {
    fn schema_name() -> Cow<'static, str> {
        "WrittenGoal".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut condition = Condition::json_schema(generator);
        condition.insert("description".into(), "Over `event` and `task`: when it applies.".into());
        let mut schema = Goal::json_schema(generator);
        let keys = &mut schema.ensure_object()["properties"];
        (keys["if"], keys["args"]["description"]) = (condition.into(), "Its arguments.".into());
        schema
    }
}
