//! Credentials: a token as it is, or an App's tokens for each of its installations.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use http::{HeaderValue, Method};
use octocrab::EncodingKey;
use serde_json::{Value, json};
use steward_api::{Credential, Fault};

use super::{Client, Failure, found, lock};
use crate::json::{items, text};
use crate::name::Repo;

/// GitHub's last an hour.
const TOKEN_LIFE: Duration = Duration::from_secs(50 * 60);

pub enum Login {
    Token(Credential),
    App { id: u64, key: Credential },
}

impl Login {
    pub(super) fn keys(&self) -> &'static str {
        match self {
            Self::Token(_) => "`github.token`",
            Self::App { .. } => "`github.app_id`, `github.private_key` and this machine's clock",
        }
    }
}

/// As whom an App makes a request. A token is the same in every case.
#[derive(Clone, Copy)]
pub enum Actor<'a> {
    App,
    Installation(u64),
    InstalledOn(&'a Repo),
    InstalledAnywhere,
}

#[derive(Clone)]
pub struct Bearer {
    pub header: HeaderValue,
    pub installation: Option<u64>,
}

impl Bearer {
    fn new(token: &str, installation: Option<u64>) -> Result<Self, Fault> {
        let header = HeaderValue::try_from(format!("Bearer {token}"));
        let mut header = header.map_err(|_| Fault::refused("`github.token` must be a single line"))?;
        header.set_sensitive(true);
        Ok(Self { header, installation })
    }
}

#[derive(Default)]
pub struct Installations {
    by_owner: Mutex<HashMap<String, u64>>,
    tokens: Mutex<HashMap<u64, (Bearer, Instant)>>,
}

impl Installations {
    /// Its owner is looked up again too, since an App that is installed anew has another id.
    pub fn forget(&self, installation: u64) {
        lock(&self.by_owner).retain(|_, id| *id != installation);
        lock(&self.tokens).remove(&installation);
    }
}

impl Client {
    pub fn is_app(&self) -> bool {
        matches!(self.login, Login::App { .. })
    }

    pub(super) async fn bearer(&self, actor: Actor<'_>) -> Result<Bearer, Failure> {
        let installation = match actor {
            _ if !self.is_app() => return Ok(self.own_bearer()?),
            Actor::App => return Ok(self.own_bearer()?),
            Actor::Installation(id) => id,
            Actor::InstalledOn(repo) => self.installation_on(repo).await?,
            Actor::InstalledAnywhere => self.any_installation().await?,
        };
        let held = lock(&self.installations.tokens).get(&installation).cloned();
        if let Some((bearer, _)) = held.filter(|(_, minted)| minted.elapsed() < TOKEN_LIFE) {
            return Ok(bearer);
        }
        let bearer = Bearer::new(&self.mint(installation, json!({})).await?, Some(installation))?;
        lock(&self.installations.tokens).insert(installation, (bearer.clone(), Instant::now()));
        Ok(bearer)
    }

    /// An App's is new, and good for this repository's contents alone. A token cannot be narrowed.
    pub async fn git_token(&self, repo: &Repo, to_write: bool) -> Result<String, Failure> {
        if let Login::Token(token) = &self.login {
            return Ok(token.reveal()?);
        }
        let contents = if to_write { "write" } else { "read" };
        let narrowed = json!({ "repositories": [repo.name()], "permissions": { "contents": contents } });
        self.mint(self.installation_on(repo).await?, narrowed).await
    }

    async fn mint(&self, installation: u64, narrowed: Value) -> Result<String, Failure> {
        let path = format!("/app/installations/{installation}/access_tokens");
        let Some(minted) = found(self.as_app(Method::POST, &path, Some(narrowed)).await)? else {
            self.installations.forget(installation);
            return Err(Fault::retry("the App's installation is gone; the next try looks for another").into());
        };
        Ok(text(&minted["token"]).into())
    }

    fn own_bearer(&self) -> Result<Bearer, Fault> {
        let token = match &self.login {
            Login::Token(token) => token.reveal()?,
            // Where a variable holds one line, keys are stored with their line ends escaped.
            Login::App { id, key } => {
                EncodingKey::from_rsa_pem(key.reveal()?.replace("\\n", "\n").as_bytes())
                    .and_then(|key| octocrab::auth::create_jwt((*id).into(), &key))
                    .map_err(|_| {
                        Fault::refused("`github.private_key` is not the text of the App's .pem file")
                    })?
            }
        };
        Bearer::new(&token, None)
    }

    async fn installation_on(&self, repo: &Repo) -> Result<u64, Failure> {
        if let Some(id) = lock(&self.installations.by_owner).get(repo.owner()) {
            return Ok(*id);
        }
        let path = format!("/repos/{repo}/installation");
        let installation = found(self.as_app(Method::GET, &path, None).await)?;
        let id =
            installation.and_then(|installation| installation["id"].as_u64()).ok_or_else(|| Failure {
                refusal: Some(404),
                fault: Fault::Refused(format!("{repo} does not exist, or the App is not installed on it")),
            })?;
        lock(&self.installations.by_owner).insert(repo.owner().into(), id);
        Ok(id)
    }

    async fn any_installation(&self) -> Result<u64, Failure> {
        if let Some(id) = lock(&self.installations.tokens).keys().next() {
            return Ok(*id);
        }
        let all = self.as_app(Method::GET, "/app/installations", None).await?;
        let active = items(&all).iter().find(|installation| installation["suspended_at"].is_null());
        let id = active.and_then(|installation| installation["id"].as_u64());
        Ok(id.ok_or_else(|| Fault::retry("the GitHub App is not installed on any account yet"))?)
    }

    async fn as_app(&self, method: Method, path: &str, body: Option<Value>) -> Result<Value, Failure> {
        Ok(self.send(&self.own_bearer()?, self.request(method, path, body)).await?.body)
    }
}
