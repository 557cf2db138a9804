//! What a mailbox logs in with: a password, or an OAuth access token that is kept fresh.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustls::pki_types::CertificateDer;
use serde_json::Value;
use sha2::{Digest, Sha256};
use steward_api::{Credential, Fault, Host, Secret};
use tokio::sync::Mutex;
use url::Url;

use crate::config::{self, is_loopback};
use crate::text;

const REQUEST_LIMIT: Duration = Duration::from_secs(20);
const MAX_ANSWER_BYTES: usize = 64 << 10;
/// A token is not used this close to its end.
const EXPIRY_MARGIN: Duration = Duration::from_secs(60);
/// The longest that a token is kept, and how long when the provider does not say.
const MAX_LIFE_SECONDS: u64 = 3600;

pub struct Login {
    pub user: String,
    method: Method,
}

enum Method {
    Password(Credential),
    OAuth(Box<OAuth>),
}

pub enum Key {
    Password(String),
    AccessToken(String),
}

impl Login {
    pub fn new(
        section: &str,
        user: String,
        password: Option<Secret>,
        oauth: Option<config::OAuth>,
        host: &mut Host,
    ) -> Result<Self, String> {
        if user.is_empty() || user.contains(char::is_control) {
            return Err("`user` must be one line of text".into());
        }
        let folder = host.data_dir.join(crate::CHANNEL);
        let mut register = |key: &str, secret| host.credential(format!("{section}.{key}"), secret);
        let method = match (password, oauth) {
            (Some(password), None) => Method::Password(register("password", password)),
            (None, Some(oauth)) if oauth.refresh_token.is_none() && oauth.client_secret.is_none() => {
                return Err(
                    "`oauth` needs a `refresh_token`, or a `client_secret` to log in as an app".into()
                );
            }
            (None, Some(oauth)) => Method::OAuth(Box::new(OAuth {
                token_url: oauth.token_url,
                client_id: oauth.client_id,
                client_secret: oauth.client_secret.map(|secret| register("oauth.client_secret", secret)),
                refresh_token: oauth.refresh_token.map(|secret| register("oauth.refresh_token", secret)),
                scope: oauth.scope,
                folder,
                granted: Mutex::default(),
            })),
            _ => return Err("set either `password` or `oauth`".into()),
        };
        Ok(Self { user, method })
    }

    /// Every fault is a retry: nothing has left, and an operator can put a secret right meanwhile.
    pub async fn key(&self, extra_roots: &[CertificateDer<'static>]) -> Result<Key, Fault> {
        match &self.method {
            Method::Password(password) => password.reveal().map(Key::Password),
            Method::OAuth(oauth) => oauth.access_token(extra_roots).await.map(Key::AccessToken),
        }
        .map_err(Fault::retry)
    }

    /// Says that a server turned the key down, so that the next one is new.
    pub async fn turned_down(&self) {
        if let Method::OAuth(oauth) = &self.method {
            oauth.granted.lock().await.access = None;
        }
    }
}

struct OAuth {
    token_url: Url,
    client_id: String,
    client_secret: Option<Credential>,
    refresh_token: Option<Credential>,
    scope: Option<String>,
    /// Where replaced refresh tokens outlast a restart. Microsoft's each end after 90 days, the configured one too.
    folder: PathBuf,
    granted: Mutex<Granted>,
}

#[derive(Default)]
struct Granted {
    access: Option<(String, Instant)>,
    /// What the provider has replaced the configured refresh token with.
    refresh: Option<String>,
}

impl OAuth {
    async fn access_token(&self, extra_roots: &[CertificateDer<'static>]) -> Result<String, Fault> {
        let mut granted = self.granted.lock().await;
        if let Some((token, _)) =
            granted.access.as_ref().filter(|(_, end)| Instant::now() + EXPIRY_MARGIN < *end)
        {
            return Ok(token.clone());
        }
        let failed = |why: String| Fault::retry(format!("no OAuth token from {}: {why}", self.token_url));
        let configured = self.refresh_token.as_ref().map(Credential::reveal).transpose()?;
        let file = configured.as_ref().map(|it| self.folder.join(hex::encode(&Sha256::digest(it)[..16])));
        let kept = || fs::read_to_string(file.as_ref()?).ok();
        let form = self.form(granted.refresh.clone().or_else(kept).or(configured))?;
        let (status, answer) = request(&self.token_url, &form, extra_roots).await.map_err(failed)?;
        let Some(token) = answer["access_token"].as_str().filter(|_| status.is_success()) else {
            if status.is_client_error() && status != reqwest::StatusCode::TOO_MANY_REQUESTS {
                // The operator may have configured a new one since.
                granted.refresh = None;
            }
            if let Some(file) = file.filter(|_| answer["error"] == "invalid_grant") {
                let _ = fs::remove_file(file);
            }
            // The description is left out, as some providers repeat the request in it.
            return Err(failed(format!(
                "{status}, {}",
                text::line(answer["error"].as_str().unwrap_or("no token"))
            )));
        };
        let life = answer["expires_in"].as_u64().unwrap_or(MAX_LIFE_SECONDS).min(MAX_LIFE_SECONDS);
        granted.access = Some((token.into(), Instant::now() + Duration::from_secs(life)));
        if let Some((refresh, file)) = answer["refresh_token"].as_str().zip(file) {
            granted.refresh = Some(refresh.into());
            if let Err(error) = self.keep(&file, refresh) {
                tracing::warn!("cannot keep a new refresh token in {}: {error}", self.folder.display());
            }
        }
        Ok(token.into())
    }

    /// Only its owner can read the file.
    fn keep(&self, file: &Path, token: &str) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        draft.write_all(token.as_bytes())?;
        draft.as_file().sync_all()?;
        Ok(draft.persist(file).map(drop)?)
    }

    fn form(&self, refresh_token: Option<String>) -> Result<Vec<(&'static str, String)>, Fault> {
        let grant_type = if refresh_token.is_some() { "refresh_token" } else { "client_credentials" };
        let fields = [
            ("grant_type", Some(grant_type.into())),
            ("client_id", Some(self.client_id.clone())),
            ("client_secret", self.client_secret.as_ref().map(Credential::reveal).transpose()?),
            ("refresh_token", refresh_token),
            ("scope", self.scope.clone()),
        ];
        Ok(fields.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
    }
}

/// Asks a token endpoint.
pub async fn request(
    token_url: &Url,
    form: &[(&str, String)],
    extra_roots: &[CertificateDer<'static>],
) -> Result<(reqwest::StatusCode, Value), String> {
    let roots = extra_roots.iter().map(|root| reqwest::Certificate::from_der(root));
    let client = reqwest::Client::builder()
        .tls_certs_merge(roots.collect::<Result<Vec<_>, _>>().map_err(causes)?)
        .redirect(reqwest::redirect::Policy::none())
        .timeout(REQUEST_LIMIT);
    let client = if is_loopback(token_url) { client.no_proxy() } else { client }.build().map_err(causes)?;
    let mut response = client.post(token_url.clone()).form(form).send().await.map_err(causes)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(causes)? {
        body.extend(chunk);
        if body.len() > MAX_ANSWER_BYTES {
            return Err("its answer is too large".into());
        }
    }
    Ok((response.status(), serde_json::from_slice(&body).unwrap_or_default()))
}

fn causes(error: reqwest::Error) -> String {
    let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |error| (*error).source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
