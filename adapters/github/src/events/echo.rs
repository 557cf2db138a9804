//! Says which of Steward's own actions a change may be the effect of.

use steward_api::Trace;

use super::{Change, Family, log};
use crate::json::text;
use crate::people::Me;
use crate::{CHANNEL, markdown};

/// The likeliest first. Anyone can copy a marker, so what somebody else did has none.
pub fn traces(change: &Change, me: &Me) -> Vec<Trace> {
    let (subject, payload) = (change.subject(), &change.payload);
    if change.family == Family::CheckRun && me.is_app(&subject["app"]) {
        return vec![Trace::Marker(text(&subject["external_id"]).into())];
    }
    if !change.has_author() || !me.is(&payload["sender"]) {
        return Vec::new();
    }
    let call = |tool: String, resource: String, naming: Option<&str>| Trace::Call {
        tool,
        resource,
        naming: naming.map(Into::into),
    };
    let thread = change.repo.thread(&change.thread()["number"]);
    let here = |verb: &str| call(format!("{CHANNEL}.{verb}"), thread.clone(), log::detail(payload));
    let anywhere = |verb: &str, naming| call(format!("{CHANNEL}.{verb}"), change.repo.to_string(), naming);
    let on_branch = |tool: &str, branch, commit| call(tool.into(), change.repo.branch(branch), commit);
    let mut markers = markdown::markers(text(&subject["body"])).map(|marker| Trace::Marker(marker.into()));
    match (change.family, change.action()) {
        (Family::Push, _) => {
            let (name, after) = (text(&payload["ref"]), text(&payload["after"]));
            match name.strip_prefix("refs/heads/") {
                None => vec![anywhere("create_release", name.strip_prefix("refs/tags/"))],
                Some(branch) if payload["deleted"] == true => {
                    vec![on_branch("github.delete_branch", branch, None), anywhere("merge", None)]
                }
                Some(branch) => vec![
                    on_branch("git.push", branch, Some(after)),
                    on_branch("github.create_branch", branch, Some(after)),
                    anywhere("merge", Some(after)),
                ],
            }
        }
        (Family::Pull, "synchronize") => {
            vec![on_branch("git.push", text(&subject["head"]["ref"]), subject["head"]["sha"].as_str())]
        }
        (Family::Pull, "edited" | "ready_for_review" | "converted_to_draft") => vec![here("update_pull")],
        (Family::Pull, "closed") if subject["merged"] == true => vec![here("merge")],
        (Family::Pull, "closed") => vec![here("close_pull")],
        (Family::Pull, "reopened") => vec![here("reopen_pull")],
        // A merge closes the issues that its pull request fixes.
        (Family::Issue, "closed") => vec![here("close_issue"), anywhere("merge", None)],
        (Family::Issue, "reopened") => vec![here("reopen_issue")],
        (_, "labeled" | "unlabeled") => vec![here("label")],
        (_, "assigned" | "unassigned") => vec![here("assign")],
        (_, "review_requested" | "review_request_removed") => vec![here("request_review")],
        (Family::Comment, "deleted") => vec![here("delete_comment")],
        (_, "edited") => markers.next_back().into_iter().collect(),
        _ => markers.next().into_iter().collect(),
    }
}
