//! A webhook payload that is known to be readable, and the key that names its occurrence.

use chrono::{DateTime, Utc};
use serde_json::Value;
use sha2::{Digest, Sha256};
use steward_api::Arrival;

use super::{Scanner, log};
use crate::json::{Time, text, time, trim};
use crate::name::Repo;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Comment,
    ReviewComment,
    Review,
    Pull,
    Issue,
    CheckRun,
    CheckSuite,
    WorkflowRun,
    Release,
    Push,
    Deployment,
    DeploymentStatus,
    Alert(Scanner),
}

/// Each family's name and the fields that tell it apart, of which the first is its subject. A payload is
/// of the first family that it fits.
const FAMILIES: [(Family, &str, &[&str]); 15] = [
    (Family::DeploymentStatus, "deployment_status", &["deployment_status", "deployment"]),
    (Family::Deployment, "deployment", &["deployment"]),
    (Family::Alert(Scanner::Dependabot), "dependabot_alert", &["alert", "alert/dependency"]),
    (Family::Alert(Scanner::CodeScanning), "code_scanning_alert", &["alert", "alert/rule"]),
    (Family::Alert(Scanner::SecretScanning), "secret_scanning_alert", &["alert", "alert/secret_type"]),
    (Family::Comment, "issue_comment", &["comment", "issue"]),
    (Family::ReviewComment, "pull_request_review_comment", &["comment", "pull_request"]),
    (Family::Review, "pull_request_review", &["review", "pull_request"]),
    (Family::Pull, "pull_request", &["pull_request"]),
    (Family::Issue, "issues", &["issue"]),
    (Family::CheckRun, "check_run", &["check_run"]),
    (Family::CheckSuite, "check_suite", &["check_suite"]),
    (Family::WorkflowRun, "workflow_run", &["workflow_run"]),
    (Family::Release, "release", &["release"]),
    (Family::Push, "push", &["after", "ref"]),
];

pub struct Change {
    pub family: Family,
    pub event: &'static str,
    subject: &'static str,
    pub repo: Repo,
    pub payload: Value,
    /// When it happened, if something knows better than the payload.
    pub at: Option<Time>,
    /// How many changes with the same key came before it, within one tick of GitHub's clock.
    pub repeat: usize,
    /// Its text is no longer as it was first sent.
    pub edited: bool,
    /// Why its text may not be the sender's.
    pub doubt: Option<String>,
}

impl Change {
    /// What is not an event comes back as the skip to record.
    pub fn read(event: &str, mut payload: Value) -> Result<Self, Arrival> {
        trim(&mut payload);
        let skip = |why: String| Arrival::Skip { key: format!("skip/{}", digest(&(event, &payload))), why };
        if FAMILIES.iter().all(|&(_, name, _)| name != event) {
            return Err(skip(format!("Steward has no use for {event:.40} events")));
        }
        // The event's name is not signed, so the body has to bear it out.
        let fits = |fields: &[&str]| {
            fields.iter().all(|field| payload.pointer(&format!("/{field}")).is_some_and(|it| !it.is_null()))
        };
        let family = FAMILIES.into_iter().find(|(.., fields)| fits(fields)).filter(|it| it.1 == event);
        let (family, event, fields) =
            family.ok_or_else(|| skip(format!("the body is not a {event} event")))?;
        let repo = text(&payload["repository"]["full_name"]).parse();
        let repo = repo.map_err(|_| skip(format!("the {event} event names no repository")))?;
        let action = text(&payload["action"]);
        let is_action = !action.is_empty() && action.bytes().all(|it| it.is_ascii_lowercase() || it == b'_');
        if family != Family::Push && !(is_action && id(family, &payload[fields[0]]).is_some()) {
            return Err(skip(format!("the {event} event lacks an action or an id")));
        }
        let edited = action == "edited";
        Ok(Self {
            family,
            event,
            subject: fields[0],
            repo,
            payload,
            at: None,
            repeat: 0,
            edited,
            doubt: None,
        })
    }

    pub fn action(&self) -> &str {
        text(&self.payload["action"])
    }

    pub fn subject(&self) -> &Value {
        &self.payload[self.subject]
    }

    /// The issue or pull request that it happened in, or null.
    pub fn thread(&self) -> &Value {
        self.payload.get("pull_request").unwrap_or(&self.payload["issue"])
    }

    pub fn is_in_pull(&self) -> bool {
        self.payload["pull_request"].is_object() || self.payload["issue"]["pull_request"].is_object()
    }

    pub fn is_run(&self) -> bool {
        matches!(self.family, Family::CheckRun | Family::CheckSuite | Family::WorkflowRun)
    }

    /// What a machine reports is nobody's words. Its sender is whoever set it off, who may well be Steward.
    pub fn has_author(&self) -> bool {
        !self.is_run()
            && !matches!(self.family, Family::Deployment | Family::DeploymentStatus | Family::Alert(_))
    }

    pub fn id(&self) -> u64 {
        id(self.family, self.subject()).unwrap_or_default()
    }

    /// The text that was written in this change, if any.
    pub fn writing(&self) -> Option<&str> {
        let writes = match (self.family, self.action()) {
            (Family::Comment | Family::ReviewComment, "created" | "edited") => true,
            (Family::Issue | Family::Pull, "opened") | (Family::Review, "submitted") => true,
            (Family::Issue | Family::Pull | Family::Review, "edited") => {
                self.payload["changes"]["body"].is_object()
            }
            _ => false,
        };
        Some(text(&self.subject()["body"])).filter(|body| writes && !body.trim().is_empty())
    }

    /// Where the API has that text, within the repository.
    pub fn path_of_writing(&self) -> String {
        let [id, number] =
            [&self.subject()["id"], &self.thread()["number"]].map(|it| it.as_u64().unwrap_or_default());
        match self.family {
            Family::Comment => format!("/issues/comments/{id}"),
            Family::ReviewComment => format!("/pulls/comments/{id}"),
            Family::Review => format!("/pulls/{number}/reviews/{id}"),
            Family::Pull => format!("/pulls/{number}"),
            _ => format!("/issues/{number}"),
        }
    }

    pub fn time(&self) -> Time {
        let subject = self.subject();
        let stated = match (self.family, self.action()) {
            (Family::Push, _) => {
                self.payload["repository"]["pushed_at"].as_i64().and_then(DateTime::from_timestamp_secs)
            }
            (_, "deleted") => None,
            (Family::Review, "submitted") => time(&subject["submitted_at"]),
            (Family::Review, _) => time(&self.thread()["updated_at"]),
            (Family::Release, "published") => time(&subject["published_at"]),
            // A check's own times are whatever its maker says they are.
            (Family::CheckRun | Family::Release, _) => None,
            (_, "created" | "opened") => time(&subject["created_at"]),
            _ => time(&subject["updated_at"]),
        };
        self.at.or(stated).unwrap_or_else(Utc::now)
    }

    /// Made only of what the poller can see too. What only a webhook brings is named by its whole body.
    /// No header counts, since headers are not signed.
    pub fn key(&self) -> String {
        let (subject, payload) = (self.subject(), &self.payload);
        let occurrence = match (self.family, self.action()) {
            (Family::Comment | Family::ReviewComment, "created") => String::new(),
            (Family::Issue | Family::Pull, "opened") | (Family::Review, "submitted") => String::new(),
            (Family::Deployment | Family::DeploymentStatus | Family::Alert(_), "created") => String::new(),
            (Family::Comment | Family::ReviewComment, "edited") => {
                digest(&(time(&subject["updated_at"]), &subject["body"]))
            }
            (Family::Pull, "synchronize") => text(&subject["head"]["sha"]).into(),
            _ if log::records(self) => digest(&(self.time(), log::detail(payload))),
            (Family::CheckRun, "completed") => {
                digest(&(time(&subject["completed_at"]), &subject["conclusion"]))
            }
            (Family::WorkflowRun, "completed") => subject["run_attempt"].to_string(),
            (Family::Release, "published") => digest(&time(&subject["published_at"])),
            (Family::Push, _) => digest(&(&payload["ref"], &payload["before"], &payload["after"])),
            _ => digest(payload),
        };
        let (repository, id) = (&payload["repository"]["id"], self.id());
        format!("{repository}/{}/{id}/{}/{occurrence}/{}", self.event, self.action(), self.repeat)
    }
}

fn id(family: Family, subject: &Value) -> Option<u64> {
    subject[if matches!(family, Family::Issue | Family::Pull | Family::Alert(_)) { "number" } else { "id" }]
        .as_u64()
}

fn digest(value: &impl serde::Serialize) -> String {
    hex::encode(&Sha256::digest(serde_json::to_vec(value).unwrap_or_default())[..16])
}
