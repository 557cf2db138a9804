//! The short ids that people type: `T-3`, `X-9`, `A-17`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

macro_rules! id {
    ($name:ident, $letter:literal, $what:literal) => {
        #[derive(
            Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, sqlx::Type,
        )]
        #[serde(into = "String", try_from = "String")]
        #[sqlx(transparent)]
        pub struct $name(pub i64);

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": "string", "description": concat!("Such as ", $letter, "-3.") })
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}-{}", $letter, self.0)
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                number(text, $letter)
                    .map(Self)
                    .ok_or_else(|| format!("`{text}` is not the id of {}, such as {}-1", $what, $letter))
            }
        }

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }

        impl From<$name> for String {
            fn from(id: $name) -> String {
                id.to_string()
            }
        }
    };
}

id!(ActionId, 'X', "an action");
id!(ApprovalId, 'A', "an approval");
id!(ArtifactId, 'F', "an artifact");
id!(EventId, 'E', "an event");
id!(GrantId, 'G', "a grant");
id!(MemoryId, 'M', "a memory");
id!(ScheduleId, 'S', "a schedule");
id!(ShortcutId, 'H', "a shortcut");
id!(TaskId, 'T', "a task");
id!(TokenId, 'K', "a token");

/// Reads `A-17`, `a-17` and `A17` alike.
fn number(text: &str, letter: char) -> Option<i64> {
    let rest = text.strip_prefix([letter, letter.to_ascii_lowercase()])?;
    let digits = rest.strip_prefix('-').unwrap_or(rest);
    digits.bytes().all(|byte| byte.is_ascii_digit()).then(|| digits.parse().ok())?
}
