//! Signed webhooks.

use std::sync::Arc;

use async_trait::async_trait;
use hmac::{Hmac, KeyInit, Mac};
use http::StatusCode;
use serde_json::Value;
use sha2::Sha256;
use steward_api::{Arrival, Credential, Fault, Hook, Inbox, Request, Response};

use crate::config::GitHub;
use crate::events::{self, Change};

pub struct Webhook {
    pub github: Arc<GitHub>,
    pub secret: Credential,
    /// Whether a poller may bring the same occurrences.
    pub polls: bool,
}

#[async_trait]
impl Hook for Webhook {
    /// GitHub sends nothing larger.
    fn max_body(&self) -> usize {
        25 << 20
    }

    async fn receive(&self, request: Request, inbox: &dyn Inbox) -> Response {
        let (status, text) = self.answer(&request, inbox).await.unwrap_or_else(|fault| {
            tracing::warn!(%fault, "a GitHub webhook could not be accepted");
            (StatusCode::SERVICE_UNAVAILABLE, "not accepted, for a reason that Steward has logged".into())
        });
        let mut response = Response::new(text + "\n");
        *response.status_mut() = status;
        response
    }
}

impl Webhook {
    async fn answer(&self, request: &Request, inbox: &dyn Inbox) -> Result<(StatusCode, String), Fault> {
        let header = |name| request.headers().get(name).and_then(|value| value.to_str().ok());
        let Some(signature) = header("x-hub-signature-256") else {
            return Ok((
                StatusCode::UNAUTHORIZED,
                "X-Hub-Signature-256 is missing: give the webhook a secret".into(),
            ));
        };
        if !is_signed(request.body(), signature, &self.secret.reveal()?) {
            return Ok((
                StatusCode::UNAUTHORIZED,
                "the signature does not match `github.webhook_secret`".into(),
            ));
        }
        let Some(event) = header("x-github-event") else {
            return Ok((StatusCode::BAD_REQUEST, "X-GitHub-Event is missing".into()));
        };
        let payload = match payload(request.body()) {
            Ok(payload) => payload,
            Err(error) => {
                return Ok((StatusCode::BAD_REQUEST, format!("the body is not a JSON object: {error}")));
            }
        };
        let arrival = match Change::read(event, payload) {
            Ok(mut change) => {
                if self.polls {
                    events::log::align(&self.github, &mut change).await?;
                }
                events::event(&self.github, change).await?.into()
            }
            Err(skip) => skip,
        };
        let outcome = match &arrival {
            Arrival::Event(_) => "accepted".into(),
            Arrival::Skip { why, .. } => format!("ignored: {why}"),
        };
        let is_new = inbox.accept(arrival, None).await?;
        Ok(if is_new { (StatusCode::ACCEPTED, outcome) } else { (StatusCode::OK, "seen before".into()) })
    }
}

/// Compares in constant time.
fn is_signed(body: &[u8], signature: &str, secret: &str) -> bool {
    let digest = signature.strip_prefix("sha256=").and_then(|digest| hex::decode(digest).ok());
    let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).ok();
    mac.zip(digest).is_some_and(|(mac, digest)| mac.chain_update(body).verify_slice(&digest).is_ok())
}

/// A repository's webhook sends a form unless it is set to JSON.
fn payload(body: &[u8]) -> serde_json::Result<Value> {
    let fields = match url::form_urlencoded::parse(body).next() {
        Some((name, json)) if name == "payload" => serde_json::from_str(&json),
        _ => serde_json::from_slice(body),
    };
    fields.map(Value::Object)
}
