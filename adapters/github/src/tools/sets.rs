//! Labels, assignees and requested reviewers: lists on a thread that are added to and taken from.

use std::marker::PhantomData;
use std::num::NonZeroU64;

use async_trait::async_trait;
use http::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use steward_api::{Attempt, Call, Fault, Inverse, Preview, Receipt, Recovery, Risk, Seen};

use super::{Operation, inverse, is_since, pin, plain, require};
use crate::client::{Remote, found};
use crate::config::GitHub;
use crate::events::log;
use crate::json::{items, text};
use crate::markdown::code;
use crate::name::{Repo, escaped, is_login};

#[derive(Clone, Copy, PartialEq)]
pub enum List {
    Labels,
    Assignees,
    Reviewers,
}

pub trait Kind: Send + Sync + 'static {
    const LIST: List;
    const VERB: &str;
    const DESCRIPTION: &str;
    const RISK: Risk;
    /// What GitHub's log calls an addition, and a removal.
    const LOGGED: [&str; 2];
}

pub struct Labels;

impl Kind for Labels {
    const LIST: List = List::Labels;
    const VERB: &str = "label";
    const DESCRIPTION: &str = "Add labels to an issue or pull request, or remove them.";
    const RISK: Risk = Risk::Say;
    const LOGGED: [&str; 2] = ["labeled", "unlabeled"];
}

pub struct Assignees;

impl Kind for Assignees {
    const LIST: List = List::Assignees;
    const VERB: &str = "assign";
    const DESCRIPTION: &str = "Assign people to an issue or pull request by login, or unassign them.";
    const RISK: Risk = Risk::Write;
    const LOGGED: [&str; 2] = ["assigned", "unassigned"];
}

pub struct Reviewers;

impl Kind for Reviewers {
    const LIST: List = List::Reviewers;
    const VERB: &str = "request_review";
    const DESCRIPTION: &str =
        "Ask people (login) or teams (org/team) to review a pull request, or stop asking.";
    const RISK: Risk = Risk::Write;
    const LOGGED: [&str; 2] = ["review_requested", "review_request_removed"];
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, bound = "")]
#[schemars(bound = "", rename = "Edit")]
pub struct Edit<K> {
    repo: Repo,
    number: NonZeroU64,
    #[serde(default)]
    add: Vec<String>,
    #[serde(default)]
    remove: Vec<String>,
    #[serde(skip)]
    kind: PhantomData<K>,
}

/// As a receipt, it holds only what the call really changed.
#[derive(Default, Serialize, Deserialize)]
struct Changes {
    added: Vec<String>,
    removed: Vec<String>,
}

impl Changes {
    fn is_empty(&self) -> bool {
        self.added.is_empty() && self.removed.is_empty()
    }

    fn in_words(&self) -> String {
        let added = self.added.iter().map(|name| format!("add {}", code(name)));
        let removed = self.removed.iter().map(|name| format!("remove {}", code(name)));
        added.chain(removed).collect::<Vec<_>>().join(", ")
    }

    /// Those that are among the `others`, and those that are not.
    fn split(self, others: &Self) -> (Self, Self) {
        let added: (Vec<_>, _) = self.added.into_iter().partition(|name| has(&others.added, name));
        let removed: (Vec<_>, _) = self.removed.into_iter().partition(|name| has(&others.removed, name));
        (Self { added: added.0, removed: removed.0 }, Self { added: added.1, removed: removed.1 })
    }

    /// What a fault comes to, once these changes have been made.
    fn then(&self, fault: Fault) -> Fault {
        match fault {
            fault if self.is_empty() || matches!(fault, Fault::Unknown(_)) => fault,
            fault => Fault::Partial(format!("got as far as: {}; then {fault}", self.in_words())),
        }
    }
}

impl<K: Kind> Edit<K> {
    fn wanted(&self) -> Changes {
        let spelt = |names: &[String]| {
            let mut distinct = Vec::new();
            for name in names.iter().map(|name| name.trim()) {
                let name = if K::LIST == List::Labels { name } else { name.trim_start_matches('@') };
                distinct.extend((!has(&distinct, name)).then(|| name.to_owned()));
            }
            distinct
        };
        Changes { added: spelt(&self.add), removed: spelt(&self.remove) }
    }

    fn path(&self) -> String {
        match K::LIST {
            List::Labels => format!("/issues/{}/labels", self.number),
            List::Assignees => format!("/issues/{}/assignees", self.number),
            List::Reviewers => format!("/pulls/{}/requested_reviewers", self.number),
        }
    }

    fn body(&self, names: &[String]) -> Option<Value> {
        Some(match K::LIST {
            List::Labels => json!({ "labels": names }),
            List::Assignees => json!({ "assignees": names }),
            List::Reviewers => {
                let people: Vec<_> = names.iter().filter(|name| !name.contains('/')).collect();
                let teams: Vec<_> = names.iter().filter_map(|name| Some(name.split_once('/')?.1)).collect();
                json!({ "reviewers": people, "team_reviewers": teams })
            }
        })
    }

    fn team(&self, team: &Value) -> String {
        format!("{}/{}", self.repo.owner(), text(&team["slug"]))
    }

    /// What is still to be added, and what is still to be removed, as GitHub spells it.
    async fn outstanding(&self, remote: Remote<'_>) -> Result<Changes, Fault> {
        let names = |list: &[Value], name: &str| list.iter().map(|it| text(&it[name]).to_owned()).collect();
        let mut present: Vec<String> = match K::LIST {
            List::Labels => names(&remote.list(&self.path()).await?.items, "name"),
            List::Assignees => names(items(&remote.thread(self.number.get()).await?["assignees"]), "login"),
            List::Reviewers => {
                let pull = remote.get(&format!("/pulls/{}", self.number)).await?;
                let teams = items(&pull["requested_teams"]).iter().map(|team| self.team(team)).collect();
                [names(items(&pull["requested_reviewers"]), "login"), teams].concat()
            }
        };
        let Changes { mut added, removed } = self.wanted();
        added.retain(|name| !has(&present, name));
        present.retain(|name| has(&removed, name));
        Ok(Changes { added, removed: present })
    }

    /// What GitHub's log says that the bot has changed since the call was sent.
    async fn logged(&self, github: &GitHub, call: &Call) -> Result<Changes, Fault> {
        let me = github.me().await?;
        let entries =
            github.client.at(&self.repo).list(&format!("/issues/{}/events", self.number)).await?.items;
        let is_ours = |it: &&Value| me.is(log::doer(it)) && is_since(call, &it["created_at"]);
        let [added, removed] = K::LOGGED.map(|action| {
            let name = |entry: &Value| match &entry["requested_team"] {
                Value::Null => log::detail(entry).unwrap_or_default().to_owned(),
                team => self.team(team),
            };
            entries.iter().filter(is_ours).filter(|entry| entry["event"] == action).map(name).collect()
        });
        Ok(Changes { added, removed })
    }
}

#[async_trait]
impl<K: Kind> Operation for Edit<K> {
    const VERB: &str = K::VERB;
    const DESCRIPTION: &str = K::DESCRIPTION;
    const RISK: Risk = K::RISK;
    const DISCLOSES: bool = matches!(K::LIST, List::Labels);
    const RECOVERY: Recovery = Recovery::Safe;
    const UNDOABLE: bool = true;

    fn resource(&self) -> Result<String, Fault> {
        let Changes { added, removed } = self.wanted();
        let (what, rule) = match K::LIST {
            List::Labels => ("labels", "a label has a name of 1 to 50 characters"),
            List::Assignees => ("logins", "name people by their GitHub login"),
            List::Reviewers => ("reviewers", "name people by their login, and the owner's teams as org/team"),
        };
        let is_name = |name: &String| match (K::LIST, name.split_once('/')) {
            (List::Labels, _) => !matches!(name.as_str(), "" | "." | "..") && name.chars().count() <= 50,
            (List::Reviewers, Some((org, team))) => {
                org.eq_ignore_ascii_case(self.repo.owner()) && is_login(team)
            }
            _ => is_login(name),
        };
        let count = added.len() + removed.len();
        require((1..=20).contains(&count), &format!("give 1 to 20 {what} in `add` or `remove`"))?;
        require(added.iter().chain(&removed).all(is_name), rule)?;
        require(!added.iter().any(|name| has(&removed, name)), "a name is in both `add` and `remove`")?;
        Ok(self.repo.thread(self.number))
    }

    async fn preview(&self, github: &GitHub) -> Result<Preview, Fault> {
        let (resource, changes) = (self.resource()?, self.wanted().in_words());
        plain(match K::LIST {
            List::Labels => format!("label {resource}: {changes}"),
            List::Assignees => format!("change who is assigned to {resource}: {changes}"),
            List::Reviewers => {
                let remote = github.client.at(&self.repo);
                let pull = remote.get(&format!("/pulls/{}", self.number)).await?;
                let details = pin::details(&pull, &remote.checks(text(&pull["head"]["sha"])).await?);
                format!("change who is asked to review {resource}: {changes}\n\n{details}")
            }
        })
    }

    async fn perform(&self, github: &GitHub, _: &Call, attempt: &Attempt) -> Result<Receipt, Fault> {
        let (remote, path, mut done) = (github.client.at(&self.repo), self.path(), Changes::default());
        let Changes { added, removed } = self.outstanding(remote).await?;
        if !added.is_empty() {
            let thread = remote.write(Method::POST, &path, self.body(&added), Some(attempt)).await?;
            // GitHub passes over those whom it will not assign, and answers as if it had not.
            let assigned: Vec<_> =
                items(&thread["assignees"]).iter().map(|it| text(&it["login"]).into()).collect();
            let ignored: Vec<_>;
            (done.added, ignored) =
                added.into_iter().partition(|it| K::LIST != List::Assignees || has(&assigned, it));
            if !ignored.is_empty() {
                let why = "who may lack access to the repository, or be past its limit of ten assignees";
                return Err(done.then(Fault::Refused(format!(
                    "GitHub did not assign {}, {why}",
                    ignored.join(" and ")
                ))));
            }
        }
        for name in removed {
            let (path, body) = match K::LIST {
                List::Labels => (format!("{path}/{}", escaped(&name)), None),
                _ => (path.clone(), self.body(std::slice::from_ref(&name))),
            };
            let removal = found(remote.write(Method::DELETE, &path, body, Some(attempt)).await);
            let was_there = removal.map_err(|failure| done.then(failure.fault))?.is_some();
            done.removed.extend(was_there.then_some(name));
        }
        Ok(json!(done).into())
    }

    async fn observe(&self, github: &GitHub, call: &Call) -> Result<Seen, Fault> {
        let outstanding = self.outstanding(github.client.at(&self.repo)).await?;
        if let Some(receipt) = call.receipt.clone().filter(|_| outstanding.is_empty()) {
            return Ok(Seen::Present(receipt.into()));
        }
        // What somebody has taken back since was still done, as is a request that has had its review.
        let logged = self.logged(github, call).await?;
        Ok(match outstanding.split(&logged) {
            (_, undone) if undone.is_empty() => Seen::Present(json!(self.wanted().split(&logged).0).into()),
            (_, undone) => Seen::Absent(format!("still to do: {}", undone.in_words())),
        })
    }

    fn inverse(&self, receipt: &Value) -> Option<Inverse> {
        let Changes { added, removed } = Changes::deserialize(receipt).ok().filter(|it| !it.is_empty())?;
        inverse::<Self>(json!({ "repo": self.repo, "number": self.number, "add": removed, "remove": added }))
    }
}

/// GitHub ignores the case of a label and of a login.
fn has(names: &[String], name: &str) -> bool {
    names.iter().any(|it| it.to_lowercase() == name.to_lowercase())
}
