//! Security alerts, which only the team may see even in a public repository.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::json::text;
use crate::markdown::one_line;
use crate::name::Repo;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(description = "")]
pub enum Scanner {
    Dependabot,
    CodeScanning,
    SecretScanning,
}

impl Scanner {
    pub fn name(self) -> &'static str {
        match self {
            Self::Dependabot => "dependabot",
            Self::CodeScanning => "code_scanning",
            Self::SecretScanning => "secret_scanning",
        }
    }

    /// Where the API lists its alerts, within the repository.
    pub fn path(self) -> String {
        format!("/{}/alerts", self.name().replace('_', "-"))
    }

    /// Each alert is a place of its own, since a place has one audience.
    pub fn resource(self, repo: &Repo, number: u64) -> String {
        format!("{repo}/security/{}/{number}", self.name())
    }

    /// What was found, in the scanner's own terms.
    pub fn finding(self, alert: &Value) -> String {
        let (advisory, rule) = (&alert["security_advisory"], &alert["rule"]);
        one_line(&match self {
            Self::Dependabot => {
                let (package, id) =
                    (text(&alert["dependency"]["package"]["name"]), text(&advisory["ghsa_id"]));
                format!("{id} in {package}, severity {}", text(&advisory["severity"]))
            }
            Self::CodeScanning => {
                let severity = rule["security_severity_level"].as_str().unwrap_or(text(&rule["severity"]));
                format!("{}, severity {severity}", text(&rule["id"]))
            }
            Self::SecretScanning => format!("a secret of the type {}", text(&alert["secret_type"])),
        })
    }
}
