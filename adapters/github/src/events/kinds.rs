//! The kinds of event that GitHub is known to send. One that it adds later is heard all the same.

use std::collections::BTreeSet;

use steward_api::Needs;

use crate::CHANNEL;

/// Each webhook, with the actions that polling brings too, and those that it does not.
const ACTIONS: [(&str, &str, &str); 15] = [
    (
        "issues",
        "opened closed reopened labeled unlabeled assigned unassigned milestoned demilestoned locked unlocked",
        "edited deleted pinned unpinned transferred typed untyped",
    ),
    (
        "pull_request",
        "opened closed reopened labeled unlabeled assigned unassigned milestoned demilestoned locked unlocked \
         synchronize ready_for_review converted_to_draft review_requested review_request_removed",
        "edited enqueued dequeued auto_merge_enabled auto_merge_disabled",
    ),
    ("issue_comment", "created edited", "deleted"),
    ("pull_request_review_comment", "created edited", "deleted"),
    ("pull_request_review", "submitted", "edited dismissed"),
    ("check_run", "completed", "created rerequested requested_action"),
    ("check_suite", "", "completed requested rerequested"),
    ("workflow_run", "completed", "requested in_progress"),
    ("release", "published", "created edited deleted prereleased released unpublished"),
    ("push", "", ""),
    ("deployment", "created", ""),
    ("deployment_status", "created", ""),
    ("dependabot_alert", "created", "dismissed fixed reopened reintroduced auto_dismissed auto_reopened"),
    ("code_scanning_alert", "created", "appeared_in_branch closed_by_user fixed reopened reopened_by_user"),
    ("secret_scanning_alert", "created", "resolved reopened validated publicly_leaked"),
];

/// The webhooks in which people can say something to Steward.
const SPOKEN: [&str; 5] =
    ["issues", "issue_comment", "pull_request", "pull_request_review", "pull_request_review_comment"];

pub struct Kind {
    pub name: String,
    pub webhook: &'static str,
    pub is_polled: bool,
}

pub fn all() -> impl Iterator<Item = Kind> {
    ACTIONS.into_iter().flat_map(|(webhook, polled, others)| {
        let kind =
            |action, is_polled| Kind { name: format!("{CHANNEL}.{webhook}.{action}"), webhook, is_polled };
        let polled = polled.split_whitespace().map(|action| kind(action, true));
        let kinds: Vec<_> =
            polled.chain(others.split_whitespace().map(|action| kind(action, false))).collect();
        match kinds.is_empty() {
            true => vec![Kind { name: format!("{CHANNEL}.{webhook}"), webhook, is_polled: true }],
            false => kinds,
        }
    })
}

pub fn described() -> Vec<(String, String)> {
    let road = |is_polled| if is_polled { "By polling or by webhook" } else { "By webhook only" };
    all().map(|kind| (kind.name, road(kind.is_polled).into())).collect()
}

/// The webhooks to subscribe to.
pub fn subscriptions(needs: &Needs) -> BTreeSet<&'static str> {
    all().filter(|kind| (needs.hears)(&kind.name)).map(|kind| kind.webhook).chain(SPOKEN).collect()
}
