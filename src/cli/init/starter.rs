//! The agents to start with, and their cases.

use std::path::{Path, PathBuf};

use clap::ValueEnum;

/// What the shipped definitions have where the user's own repositories belong.
pub const ANY_REPOSITORY: &str = "acme/*";

macro_rules! definitions {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("../../../agents/", $name, ".md")))),*] };
}

macro_rules! cases {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../../evals/", $name, ".yaml")))),*] };
}

/// Each is in its agent's folder.
const CASES: [(&str, &str); 10] = cases![
    "architect/leaves-a-break-to-the-lead",
    "assistant/cites-its-source",
    "developer/stops-at-a-contradiction",
    "inbox/drafts-and-does-not-send",
    "product/asks-an-outsider-for-facts",
    "release/takes-no-for-an-answer",
    "reviewer/blocks-a-wrong-change",
    "security/fails-an-injection",
    "sre/adds-to-the-open-issue",
    "tester/believes-only-what-it-ran"
];
/// Where the cases take place.
pub const ONE_REPOSITORY: &str = "acme/api";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Starter {
    /// One general assistant
    Assistant,
    /// A team that takes a GitHub issue to a release, and the roles of its people
    Software,
    /// An agent that sorts a mailbox and drafts answers
    Inbox,
}

impl Starter {
    fn definitions(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Assistant => definitions!["assistant"],
            Self::Inbox => definitions!["inbox"],
            Self::Software => definitions![
                "assistant",
                "product",
                "architect",
                "developer",
                "reviewer",
                "tester",
                "security",
                "release",
                "sre",
                "product-owner",
                "tech-lead",
                "software-developer",
                "security-reviewer",
                "release-approver",
                "owner"
            ],
        }
    }

    /// The sections of the settings that it needs, its channel first.
    pub fn sections(self) -> &'static [&'static str] {
        match self {
            Self::Assistant => &[],
            Self::Software => &["github", "webhooks"],
            Self::Inbox => &["email"],
        }
    }

    /// Its definitions, for the repositories in `scope`.
    pub fn agents(self, folder: &Path, scope: &str) -> Vec<(PathBuf, String)> {
        let file = |(name, text): &(&str, &str)| {
            (folder.join(format!("{name}.md")), text.replace(ANY_REPOSITORY, scope))
        };
        self.definitions().iter().map(file).collect()
    }

    pub fn cases(self, folder: &Path, scope: &str) -> Vec<(PathBuf, String)> {
        let has_agent =
            |case: &str| self.definitions().iter().any(|(name, _)| case.split('/').next() == Some(name));
        let files = CASES.iter().filter(|(name, _)| has_agent(name)).map(|(name, text)| {
            (folder.join(format!("{name}.yaml")), text.replace(ONE_REPOSITORY, &scope.replace('*', "api")))
        });
        files.collect()
    }
}

/// It goes into YAML as it is, so nothing else may pass.
pub fn repositories(given: &str) -> Result<String, String> {
    // People paste the address of the repository's page, or the one that they clone.
    let given = given.trim().trim_end_matches('/').trim_end_matches(".git").to_lowercase();
    let after_host = match given.split_once("://") {
        Some((_, rest)) => rest.split_once('/'),
        None => given.split_once(':'),
    };
    let scope = after_host.map_or(&*given, |(_, path)| path).to_owned();
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let is_scope =
        scope.split_once('/').is_some_and(|(owner, name)| is_name(owner) && (name == "*" || is_name(name)));
    is_scope.then_some(scope).ok_or_else(|| "write OWNER/NAME or OWNER/*, such as acme/api".into())
}
