//! What `steward doctor` tries: the login, the permissions, the repositories and people's logins.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use steward_api::{Directory, Exam, Fault, Finding, Health, Needs};

use crate::client::{Actor, Failure};
use crate::config::GitHub;
use crate::events::kinds;
use crate::json::{items, text};
use crate::name::Repo;
use crate::permissions::{self, label};

const UNREACHED: &str = "Check `github.url`, and that this machine can reach it with no proxy.";
/// Each costs a token several requests.
const MOST_TRIED: usize = 20;

/// A read that GitHub refuses to a token without the permission.
const PROOFS: [(&str, &str); 9] = [
    ("issues", "/issues"),
    ("pull_requests", "/pulls"),
    ("contents", "/releases"),
    ("actions", "/actions/runs"),
    ("deployments", "/deployments"),
    ("statuses", "/commits/HEAD/statuses"),
    ("vulnerability_alerts", "/dependabot/alerts"),
    ("security_events", "/code-scanning/alerts"),
    ("secret_scanning_alerts", "/secret-scanning/alerts"),
];

pub struct Examiner {
    pub github: Arc<GitHub>,
    /// As they are listed in the configuration.
    pub repositories: BTreeSet<Repo>,
    pub has_webhook: bool,
}

#[async_trait]
impl Health for Examiner {
    async fn examine(&self, needs: &Needs, exam: &mut Exam) -> Result<(), Finding> {
        let polled = match self.github.client.is_app() {
            true => self.app(needs, exam).await?,
            false => self.token(needs, exam).await?,
        };
        if !self.has_webhook {
            unheard(needs, &polled, exam);
        }
        for (person, login) in &needs.people {
            match self.github.resolve(login).await {
                Ok(_) => exam.pass(format!("{person} is {login}")),
                Err(fault) => exam.fail(fault, format!("Correct `accounts` in {person}.md.")),
            }
        }
        Ok(())
    }
}

impl Examiner {
    /// Gives the repositories that are polled.
    async fn app(&self, needs: &Needs, exam: &mut Exam) -> Result<BTreeSet<Repo>, Finding> {
        let client = &self.github.client;
        let app = client.get(Actor::App, "/app").await.map_err(unless_unreached(
            "Copy the App ID from the App's settings, and generate a private key there.",
        ))?;
        exam.pass(format!("signed in as the App {}", text(&app["slug"])));
        let install = format!("Install it at {}/installations/new", text(&app["html_url"]));

        let installations = client.list(Actor::App, "/app/installations?per_page=100").await;
        let installations = installations.map_err(unless_unreached(&install))?.items;
        if installations.is_empty() {
            return Err(Finding::failure("the App is not installed on any account", install));
        }
        let mut installed = BTreeSet::new();
        for installation in installations.iter() {
            let account = text(&installation["account"]["login"]);
            if !installation["suspended_at"].is_null() {
                let fix = format!("Unsuspend it at {}", text(&installation["html_url"]));
                exam.fail(format!("the App is suspended on {account}"), fix);
                continue;
            }
            permitted(needs, &app, installation, exam);
            let actor = Actor::Installation(installation["id"].as_u64().unwrap_or_default());
            let listing = client.list(actor, "/installation/repositories?per_page=100").await;
            let listing = listing.map_err(unless_unreached(&install))?;
            installed
                .extend(listing.items.iter().filter_map(|it| text(&it["full_name"]).parse::<Repo>().ok()));
        }
        let listed = self.repositories.iter().map(ToString::to_string);
        let wanted: BTreeSet<_> = listed.chain(scoped(needs)).collect();
        let missing: Vec<_> = wanted.iter().filter(|it| !has(&installed, it)).cloned().collect();
        match missing.is_empty() {
            true => exam.pass(format!("it is installed on {}", counted(&installed))),
            false => exam.fail(
                format!("the App is not installed on {}", missing.join(", ")),
                format!("{install} or correct the `scope` that names it."),
            ),
        }
        let is_sent = |webhook: &&str| items(&app["events"]).iter().any(|it| it == webhook);
        let unsent: Vec<_> = kinds::subscriptions(needs).into_iter().filter(|it| !is_sent(it)).collect();
        if self.has_webhook && !unsent.is_empty() {
            exam.warn(
                format!("the App sends no webhook for {}", unsent.join(", ")),
                "Subscribe to them in the App's settings, under Permissions & events.",
            );
        }
        Ok(if self.repositories.is_empty() { installed } else { self.repositories.clone() })
    }

    async fn token(&self, needs: &Needs, exam: &mut Exam) -> Result<BTreeSet<Repo>, Finding> {
        let user = self.github.client.get(Actor::App, "/user").await;
        let user = user.map_err(unless_unreached("Make a new token for the bot's account."))?;
        let login = text(&user["login"]);
        exam.pass(format!("signed in as {login}"));
        let least = permissions::least(needs);
        if let Some((permissions::Access::Write, tool)) = least.get("checks") {
            exam.fail(format!("a token cannot do {tool}"), "Sign in as an App: `steward connect github`.");
        }
        let named = scoped(needs).filter_map(|it| it.parse::<Repo>().ok());
        let wanted: BTreeSet<_> = self.repositories.iter().cloned().chain(named).collect();
        for repo in wanted.iter().take(MOST_TRIED) {
            let remote = self.github.client.at(repo);
            let access = format!("Give {login} write access to {repo}, and the token access to it.");
            match remote.get("").await {
                Ok(found) if found["permissions"]["push"] == false => {
                    exam.fail(format!("{login} may not write to {repo}, and so cannot tell who may"), access);
                }
                Ok(_) => {
                    exam.pass(format!("{login} may write to {repo}; what the token may write is not tried"))
                }
                Err(failure) => {
                    exam.findings.push(unless_unreached(&access)(failure));
                    continue;
                }
            }
            for (permission, path) in PROOFS {
                if let Some((_, reason)) = least.get(permission)
                    && let Err(Failure { refusal: Some(403), fault }) = remote.get(path).await
                {
                    let fix = format!("Give the token {} on {repo}, for {reason}.", label(permission));
                    exam.fail(fault, fix);
                }
            }
        }
        Ok(self.repositories.clone())
    }
}

/// A permission that is added to an App counts only once each installation has accepted it.
fn permitted(needs: &Needs, app: &Value, installation: &Value, exam: &mut Exam) {
    let (account, before) = (text(&installation["account"]["login"]), exam.findings.len());
    for (permission, (access, reason)) in permissions::least(needs) {
        let is_in = |holder: &Value| access.is_within(text(&holder["permissions"][permission]));
        let accept = format!("as an owner of {account}, in the installation's settings");
        let fix = match (is_in(installation), is_in(app)) {
            (true, _) => continue,
            (false, true) => format!("Accept the App's new permissions {accept}."),
            (false, false) => {
                format!("Add it in the App's settings, under Permissions & events. Then accept it {accept}.")
            }
        };
        let lacking = format!("{}: {}", label(permission), access.as_str());
        exam.fail(format!("on {account} it lacks the permission {lacking}, for {reason}"), fix);
    }
    if exam.findings.len() == before {
        exam.pass(format!("on {account} it has every permission that the definitions take"));
    }
}

/// What never arrives when there is only polling.
fn unheard(needs: &Needs, polled: &BTreeSet<Repo>, exam: &mut Exam) {
    let fix = "List it in `github.repositories`, or set up a webhook with `github.webhook_secret`.";
    if polled.is_empty() {
        return exam.fail("no repository is polled, so nothing is heard", fix);
    }
    for scope in BTreeSet::from_iter(scoped(needs)).iter().filter(|scope| !has(polled, scope)) {
        exam.warn(format!("{scope} is not polled, so nothing is heard there"), fix);
    }
    let heard: Vec<_> = kinds::all().filter(|kind| (needs.hears)(&kind.name)).collect();
    // An interest such as `github.issues.*` takes them in without being about them.
    let is_wide = |webhook| {
        heard.iter().any(|kind| kind.webhook == webhook && kind.is_polled) && {
            kinds::all().filter(|kind| kind.webhook == webhook).all(|kind| (needs.hears)(&kind.name))
        }
    };
    let lost: Vec<_> =
        heard.iter().filter(|it| !it.is_polled && !is_wide(it.webhook)).map(|it| &*it.name).collect();
    if !lost.is_empty() {
        let fix = "Set up a webhook with `github.webhook_secret`, or listen for another event.";
        exam.warn(format!("polling never brings {}", lost.join(", ")), fix);
    }
}

/// The repositories that scopes name, as `owner/name` or `owner/*`.
pub fn scoped(needs: &Needs) -> impl Iterator<Item = String> {
    needs.scopes.iter().filter_map(|scope| {
        let mut parts = scope.split(['/', '#']);
        let (owner, name) = (parts.next().filter(|it| !it.contains('*'))?, parts.next());
        Some(format!("{owner}/{}", name.filter(|name| !name.contains('*')).unwrap_or("*")))
    })
}

fn has(repositories: &BTreeSet<Repo>, scope: &str) -> bool {
    repositories
        .iter()
        .any(|repo| scope == repo.to_string() || scope.strip_suffix("/*") == Some(repo.owner()))
}

fn counted(repositories: &BTreeSet<Repo>) -> String {
    match repositories.first() {
        Some(only) if repositories.len() == 1 => only.to_string(),
        _ => format!("{} repositories", repositories.len()),
    }
}

fn unless_unreached(fix: &str) -> impl FnOnce(Failure) -> Finding {
    move |failure| match failure.fault {
        Fault::Retry { after: Some(_), why } => Finding::failure(why, "Try again when that time has passed."),
        Fault::Retry { why, .. } => Finding::failure(why, UNREACHED),
        refusal => Finding::failure(refusal, fix),
    }
}
