//! Which of an App's permissions each tool and event takes.

use std::collections::BTreeMap;

use steward_api::{Needs, Risk};

use crate::CHANNEL;
use crate::events::kinds;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Read,
    Write,
}

use Access::{Read, Write};

impl Access {
    pub fn as_str(self) -> &'static str {
        if self == Read { "read" } else { "write" }
    }

    pub fn is_within(self, held: &str) -> bool {
        [self.as_str(), "write", "admin"].contains(&held)
    }
}

/// Commands are heard and answered whatever the agents may do.
const ALWAYS: [(&str, Access); 3] = [("metadata", Read), ("issues", Write), ("pull_requests", Write)];

/// A commit is read with its checks, and so is a request for approval that concerns one.
const OF_A_COMMIT: &[(&str, Access)] = &[("contents", Read), ("checks", Read), ("statuses", Read)];
const ON_A_COMMIT: &[(&str, Access)] = &[("contents", Write), ("checks", Read), ("statuses", Read)];

type Row = (&'static str, Risk, &'static [(&'static str, Access)]);

/// The other tools take no more than [`ALWAYS`].
const TOOLS: [Row; 20] = [
    ("git.checkout", Risk::Sandbox, &[("contents", Read)]),
    ("git.push", Risk::Write, &[("contents", Write)]),
    ("github.read_diff", Risk::Read, &[("contents", Read)]),
    ("github.read_file", Risk::Read, &[("contents", Read)]),
    ("github.read_releases", Risk::Read, &[("contents", Read)]),
    ("github.read_pull", Risk::Read, OF_A_COMMIT),
    ("github.read_checks", Risk::Read, OF_A_COMMIT),
    ("github.read_log", Risk::Read, &[("contents", Read), ("checks", Read), ("actions", Read)]),
    (
        "github.read_alert",
        Risk::Read,
        &[("vulnerability_alerts", Read), ("security_events", Read), ("secret_scanning_alerts", Read)],
    ),
    ("github.review", Risk::Say, OF_A_COMMIT),
    ("github.request_review", Risk::Write, OF_A_COMMIT),
    ("github.open_pull", Risk::Write, OF_A_COMMIT),
    ("github.update_pull", Risk::Write, OF_A_COMMIT),
    ("github.approve_pull", Risk::Critical, OF_A_COMMIT),
    ("github.write_check", Risk::Write, &[("contents", Read), ("checks", Write), ("statuses", Read)]),
    ("github.create_branch", Risk::Write, ON_A_COMMIT),
    ("github.delete_branch", Risk::Write, ON_A_COMMIT),
    ("github.merge", Risk::Critical, ON_A_COMMIT),
    ("github.create_release", Risk::Critical, ON_A_COMMIT),
    (
        "github.dispatch_workflow",
        Risk::Critical,
        &[("contents", Read), ("checks", Read), ("statuses", Read), ("actions", Write)],
    ),
];

/// By the start of a kind, after `github.`.
const EVENTS: [(&str, &str); 10] = [
    ("push", "contents"),
    ("release.", "contents"),
    // Polling learns who pushed from the repository's activity.
    ("pull_request.synchronize", "contents"),
    ("check_run.", "checks"),
    ("check_suite.", "checks"),
    ("workflow_run.", "actions"),
    ("deployment", "deployments"),
    ("dependabot_alert.", "vulnerability_alerts"),
    ("code_scanning_alert.", "security_events"),
    ("secret_scanning_alert.", "secret_scanning_alerts"),
];

/// The least that will do, each with one thing that takes it.
pub fn least(needs: &Needs) -> BTreeMap<&'static str, (Access, String)> {
    let mut least = BTreeMap::new();
    let mut take = |permission, access, reason: &str| {
        if least.get(permission).is_none_or(|(held, _)| *held < access) {
            least.insert(permission, (access, reason.to_owned()));
        }
    };
    ALWAYS.into_iter().for_each(|(permission, access)| take(permission, access, "hearing and answering"));
    for (tool, _, taken) in TOOLS.into_iter().filter(|(tool, risk, _)| (needs.may_call)(tool, *risk)) {
        taken.iter().for_each(|(permission, access)| take(*permission, *access, tool));
    }
    for kind in kinds::all().filter(|kind| (needs.hears)(&kind.name)) {
        let of_kind =
            EVENTS.into_iter().filter(|(start, _)| kind.name.starts_with(&format!("{CHANNEL}.{start}")));
        of_kind.for_each(|(_, permission)| take(permission, Read, &kind.name));
    }
    least
}

/// What an App's settings call the permission.
pub fn label(permission: &str) -> String {
    match permission {
        "statuses" => "Commit statuses".into(),
        "vulnerability_alerts" => "Dependabot alerts".into(),
        "security_events" => "Code scanning alerts".into(),
        plain => plain[..1].to_uppercase() + &plain[1..].replace('_', " "),
    }
}
