//! The line that tells a model what happened.

use super::{Change, Family, log};
use crate::json::text;
use crate::markdown::one_line;

/// `resource` is where it happened. Without `quotable`, whatever the thread's opener chose is left out.
pub fn of(change: &Change, resource: &str, quotable: bool) -> String {
    let (payload, subject) = (&change.payload, change.subject());
    let who = payload["sender"]["login"].as_str().unwrap_or("someone");
    let did = change.action().replace('_', " ");
    match change.family {
        Family::Push => {
            let (name, after) = (one_line(text(&payload["ref"])), text(&payload["after"]));
            match (payload["deleted"] == true, payload["forced"] == true) {
                (true, _) => format!("{who} deleted {name} in {resource}"),
                (_, true) => format!("{who} force-pushed {after} to {name} in {resource}"),
                _ => format!("{who} pushed {after} to {name} in {resource}"),
            }
        }
        Family::Release => {
            format!("{who} {did} release {} in {resource}", one_line(text(&subject["tag_name"])))
        }
        Family::Deployment | Family::DeploymentStatus => {
            let (deployment, state) =
                (&payload["deployment"], subject["state"].as_str().unwrap_or("requested"));
            let (commit, environment) =
                (text(&deployment["sha"]), one_line(text(&deployment["environment"])));
            format!("deployment of {commit} to {environment:?} in {resource}: {}", state.replace('_', " "))
        }
        Family::Alert(scanner) => format!("security alert {resource} {did}: {}", scanner.finding(subject)),
        _ if change.is_run() => {
            let name = subject["name"].as_str().or(subject["app"]["name"].as_str()).unwrap_or_default();
            let state = subject["conclusion"].as_str().unwrap_or(text(&subject["status"]));
            let what = if resource.contains('#') { "pull request " } else { "" };
            let (run, head) = (change.event.replace('_', " "), text(&subject["head_sha"]));
            format!("{run} {:?} {did} ({state}) in {what}{resource}, at commit {head}", one_line(name))
        }
        _ => {
            let what = if change.is_in_pull() { "pull request" } else { "issue" };
            let title = match quotable {
                true => format!("{:?}", one_line(text(&change.thread()["title"]))),
                false => "(opened by someone without write access)".into(),
            };
            let detail = detail(change, quotable).map(|detail| format!(": {}", one_line(&detail)));
            format!("{who} {} {what} {resource} {title}{}", verb(change, did), detail.unwrap_or_default())
        }
    }
}

fn verb(change: &Change, did: String) -> String {
    match (change.family, change.action()) {
        (Family::Comment, "created") => "commented on".into(),
        (Family::Comment, _) => format!("{did} a comment on"),
        (Family::ReviewComment, "created") => "commented on the code of".into(),
        (Family::ReviewComment, _) => format!("{did} a comment on the code of"),
        (Family::Review, _) => format!("{did} a review of"),
        (_, "synchronize") => "pushed to".into(),
        (_, "closed") if change.subject()["merged"] == true => "merged".into(),
        (_, "review_requested") => "requested a review of".into(),
        (_, "review_request_removed") => "withdrew a request to review".into(),
        (_, "ready_for_review") => "marked as ready for review".into(),
        (_, "converted_to_draft") => "marked as a draft".into(),
        _ => did,
    }
}

fn detail(change: &Change, quotable: bool) -> Option<String> {
    let subject = change.subject();
    match (change.family, change.action()) {
        (Family::Review, _) => Some(text(&subject["state"]).replace('_', " ")),
        (Family::ReviewComment, _) if quotable => {
            let line = subject["line"].as_u64().map(|line| format!(", line {line}"));
            Some(format!("{}{}", text(&subject["path"]), line.unwrap_or_default()))
        }
        (Family::Pull, "opened" | "synchronize") => {
            Some(format!("its head is {}", text(&subject["head"]["sha"])))
        }
        _ => log::detail(&change.payload).map(Into::into),
    }
}
