//! OAuth's authorisation code flow for a program on somebody's machine: RFC 8252, with PKCE.

use std::sync::OnceLock;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};
use steward_api::{Fault, Interview, Trip};
use url::Url;

use crate::address::Address;
use crate::{login, text};

pub struct Client {
    pub consent_url: String,
    pub token_url: String,
    pub id: String,
    pub secret: Option<String>,
    /// How the provider wants this machine named in a redirect.
    pub loopback: &'static str,
    pub scope: &'static str,
    pub extras: &'static [(&'static str, &'static str)],
}

impl Client {
    pub async fn refresh_token(
        &self,
        interview: &mut dyn Interview,
        mailbox: &Address,
    ) -> Result<String, Fault> {
        let parse = |url| Url::parse(url).map_err(Fault::refused);
        let (consent_url, token_url) = (parse(&self.consent_url)?, parse(&self.token_url)?);
        let (verifier, redirect) = (hex::encode(rand::random::<[u8; 32]>()), OnceLock::new());
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&verifier));
        let plan = |port, state: &str| {
            let mut url = consent_url.clone();
            url.query_pairs_mut().extend_pairs(self.extras).extend_pairs([
                ("response_type", "code"),
                ("client_id", &self.id),
                ("redirect_uri", redirect.get_or_init(|| format!("http://{}:{port}", self.loopback))),
                ("scope", self.scope),
                ("login_hint", mailbox.as_str()),
                ("state", state),
                ("code_challenge", &challenge),
                ("code_challenge_method", "S256"),
            ]);
            Trip { url: url.into(), form: Vec::new() }
        };
        interview.say(&format!("In the browser, sign in as {mailbox}, and not as yourself."));
        let mut back = interview.browse(&plan).await?;
        let Some(code) = back.remove("code") else {
            let said = ["error", "error_description"].map(|key| back.remove(key).unwrap_or_default());
            return Err(Fault::Refused(format!(
                "no consent was given: {}",
                text::line(said.join(" ").trim())
            )));
        };

        let mut form = vec![
            ("grant_type", "authorization_code".into()),
            ("client_id", self.id.clone()),
            ("code", code),
            ("code_verifier", verifier),
            ("redirect_uri", redirect.into_inner().unwrap_or_default()),
        ];
        form.extend(self.secret.clone().map(|secret| ("client_secret", secret)));
        let failed = |why: String| Fault::Refused(format!("no refresh token from {token_url}: {why}"));
        let (status, answer) = login::request(&token_url, &form, &[]).await.map_err(failed)?;
        let token = answer["refresh_token"].as_str().filter(|_| status.is_success());
        let why = answer["error"].as_str().unwrap_or("it gave only an access token");
        token.map(String::from).ok_or_else(|| failed(format!("{status}, {}", text::line(why))))
    }
}
