//! Who the bot is, and where everyone else stands.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use serde_json::{Value, json};
use steward_api::{Account, Audience, Author, Directory, Fault, Standing};
use tokio::sync::OnceCell;

use crate::CHANNEL;
use crate::client::{Actor, found, lock};
use crate::config::GitHub;
use crate::json::text;
use crate::name::{Repo, escaped, is_login};

/// How long someone who has lost write access may still count as a member.
const STANDING_LIFE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct People {
    me: OnceCell<Me>,
    standings: Mutex<HashMap<(Repo, u64), (Standing, Instant)>>,
}

/// The account that Steward writes as.
pub struct Me {
    /// Missing when the server does not show an App's user. Nobody else can hold a login like `name[bot]`.
    id: Option<u64>,
    pub login: String,
}

impl Me {
    pub fn is(&self, user: &Value) -> bool {
        match self.id {
            Some(id) => user["id"] == id,
            None => text(&user["login"]).eq_ignore_ascii_case(&self.login),
        }
    }

    pub fn author(&self) -> Author {
        Author { account: account(&json!({ "id": self.id, "login": self.login })), standing: Standing::Own }
    }

    /// Whether the `app` of a check run is Steward.
    pub fn is_app(&self, app: &Value) -> bool {
        self.login.eq_ignore_ascii_case(&format!("{}[bot]", text(&app["slug"])))
    }
}

impl GitHub {
    pub async fn me(&self) -> Result<&Me, Fault> {
        self.people.me.get_or_try_init(|| self.identify()).await
    }

    async fn identify(&self) -> Result<Me, Fault> {
        if !self.client.is_app() {
            let user = self.client.get(Actor::App, "/user").await?;
            return Ok(Me { id: user["id"].as_u64(), login: text(&user["login"]).into() });
        }
        let login = format!("{}[bot]", text(&self.client.get(Actor::App, "/app").await?["slug"]));
        let id = self.user(&login).await?.and_then(|user| user["id"].as_u64());
        Ok(Me { id, login })
    }

    async fn user(&self, login: &str) -> Result<Option<Value>, Fault> {
        Ok(found(self.client.get(Actor::InstalledAnywhere, &format!("/users/{}", escaped(login))).await)?)
    }

    /// A user of GitHub's JSON, with their standing in a repository. It fails rather than guess.
    pub async fn author(&self, repo: &Repo, user: &Value) -> Result<Author, Fault> {
        let standing = match user["id"].as_u64() {
            None => Standing::Outsider,
            Some(_) if self.me().await?.is(user) => Standing::Own,
            Some(id) => self.standing(repo, id, text(&user["login"])).await?,
        };
        Ok(Author { account: account(user), standing })
    }

    async fn standing(&self, repo: &Repo, id: u64, login: &str) -> Result<Standing, Fault> {
        let key = (repo.clone(), id);
        let is_fresh = |(_, at): &(Standing, Instant)| at.elapsed() < STANDING_LIFE;
        if let Some((standing, _)) = lock(&self.people.standings).get(&key).filter(|known| is_fresh(known)) {
            return Ok(standing.clone());
        }
        let path = format!("/collaborators/{}/permission", escaped(login));
        let access = found(self.client.at(repo).get(&path).await).map_err(|failure| match failure.fault {
            Fault::Refused(why) => {
                Fault::retry(format!("cannot tell whether {login} may write to {repo}: {why}"))
            }
            fault => fault,
        })?;
        let may_write = access.is_some_and(|access| {
            let levels = [text(&access["permission"]), text(&access["role_name"])];
            // The look-up is by login, which may have passed to someone else since they wrote.
            access["user"]["id"].as_u64().is_none_or(|holder| holder == id)
                && levels.iter().any(|level| matches!(*level, "admin" | "maintain" | "write"))
        });
        let standing = if may_write { Standing::Member } else { Standing::Outsider };
        let mut standings = lock(&self.people.standings);
        standings.retain(|_, known| is_fresh(known));
        standings.insert(key, (standing.clone(), Instant::now()));
        Ok(standing)
    }
}

#[async_trait]
impl Directory for GitHub {
    async fn resolve(&self, name: &str) -> Result<Account, Fault> {
        let login = name.trim().trim_start_matches('@').to_ascii_lowercase();
        if !is_login(login.strip_suffix("[bot]").unwrap_or(&login)) {
            return Err(Fault::Refused(format!("{name:?} is not a GitHub login")));
        }
        let user = self.user(&login).await?.filter(|user| user["id"].is_u64());
        user.map(|user| account(&user)).ok_or_else(|| Fault::Refused(format!("GitHub has no user {login}")))
    }
}

/// GitHub gives no user for a deleted account, and shows it as `ghost`.
fn account(user: &Value) -> Account {
    Account {
        channel: CHANNEL.into(),
        id: user["id"].as_u64().unwrap_or_default().to_string(),
        name: user["login"].as_str().unwrap_or("ghost").to_lowercase(),
    }
}

/// A repository is public only if it says so.
pub fn audience(repository: &Value) -> Audience {
    let is_public = repository["private"] == false && repository["visibility"] != "internal";
    if is_public { Audience::Public } else { Audience::Team }
}
