//! GitHub's log of what happens to issues and pull requests, which it calls issue events.

use chrono::TimeDelta;
use serde_json::Value;
use steward_api::Fault;

use super::{Change, Family};
use crate::client::Failure;
use crate::config::GitHub;
use crate::json::{text, time};

/// How far apart a webhook and the log may stamp one occurrence.
const DRIFT: TimeDelta = TimeDelta::seconds(10);

/// The webhook actions that the log has too.
const ACTIONS: [&str; 14] = [
    "assigned",
    "closed",
    "converted_to_draft",
    "demilestoned",
    "labeled",
    "locked",
    "milestoned",
    "ready_for_review",
    "reopened",
    "review_request_removed",
    "review_requested",
    "unassigned",
    "unlabeled",
    "unlocked",
];

/// Where an entry and a payload alike say what an action was about: a field, and the name within it.
pub const DETAILS: [(&str, &str); 5] = [
    ("label", "name"),
    ("assignee", "login"),
    ("requested_reviewer", "login"),
    ("requested_team", "slug"),
    ("milestone", "title"),
];

pub fn records(change: &Change) -> bool {
    matches!(change.family, Family::Issue | Family::Pull) && ACTIONS.contains(&change.action())
}

/// The webhook's word for an entry.
pub fn action(entry: &Value) -> Option<&str> {
    match text(&entry["event"]) {
        "convert_to_draft" => Some("converted_to_draft"),
        event => Some(event).filter(|event| ACTIONS.contains(event)),
    }
}

/// Who did what an entry records. In an assignment, `actor` is the one who was assigned.
pub fn doer(entry: &Value) -> &Value {
    entry.get("assigner").filter(|it| it.is_object()).unwrap_or(&entry["actor"])
}

/// The label, person, team or milestone that an entry or a payload names.
pub fn detail(of: &Value) -> Option<&str> {
    DETAILS.iter().find_map(|(field, name)| of[field][name].as_str())
}

/// Gives a webhook the time of its entry in the log, which is the time in the poller's key for it.
pub async fn align(github: &GitHub, change: &mut Change) -> Result<(), Fault> {
    if !records(change) {
        return Ok(());
    }
    let path = format!("/issues/{}/events", change.thread()["number"].as_u64().unwrap_or_default());
    let entries = match github.client.at(&change.repo).list(&path).await {
        // Then the poller cannot read it either.
        Err(Failure { refusal: Some(_), .. }) => return Ok(()),
        listing => listing?.items,
    };
    let stated = change.time();
    change.at = (entries.iter())
        .filter(|entry| action(entry) == Some(change.action()) && detail(entry) == detail(&change.payload))
        .filter_map(|entry| time(&entry["created_at"]))
        .filter(|&logged| (logged - stated).abs() <= DRIFT)
        .min_by_key(|&logged| (logged - stated).abs());
    Ok(())
}
