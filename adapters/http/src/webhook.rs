//! `POST /hooks/NAME`: JSON from any system that holds the token.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use http::header::{ALLOW, AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, Method, StatusCode};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use steward_api::{
    Audience, Channel, Credential, Event, Hook, Host, Inbox, Place, Request, Response, Secret, Trust,
};
use subtle::ConstantTimeEq;

const CHANNEL: &str = "webhook";
const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 64;
const SUMMARY_BYTES: usize = 4000;

/// `[webhooks.NAME]`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WebhookConfig {
    /// The bearer token that a delivery must send.
    token: Secret,
    /// Choose `member` only if no outsider's text can reach the body.
    #[serde(default)]
    trust: Trust,
}

pub fn webhooks(configs: BTreeMap<String, WebhookConfig>, host: &mut Host) -> Result<Channel, String> {
    let mut channel = Channel { name: CHANNEL, ..Channel::default() };
    for (name, config) in configs {
        if name.is_empty() || !name.chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it)) {
            return Err(format!(
                "`webhooks.{name}` goes into a URL: name it with letters, digits, `-` and `_`"
            ));
        }
        let token = host.credential(format!("webhooks.{name}.token"), config.token);
        let about = "A delivery to this hook. Its data is the whole body.";
        channel.events.push((format!("{CHANNEL}.{name}"), about.into()));
        channel.hooks.insert(name.clone(), Arc::new(Webhook { name, token, trust: config.trust }));
    }
    Ok(channel)
}

struct Webhook {
    name: String,
    token: Credential,
    trust: Trust,
}

type Refusal = (StatusCode, String);

#[async_trait]
impl Hook for Webhook {
    fn max_body(&self) -> usize {
        MAX_BODY_BYTES
    }

    async fn receive(&self, request: Request, inbox: &dyn Inbox) -> Response {
        match self.accept(&request, inbox).await {
            Ok(accepted) => respond(StatusCode::ACCEPTED, accepted),
            Err((status, why)) => respond(status, json!({ "error": why })),
        }
    }
}

impl Webhook {
    async fn accept(&self, request: &Request, inbox: &dyn Inbox) -> Result<Value, Refusal> {
        if request.method() != Method::POST {
            return Err((StatusCode::METHOD_NOT_ALLOWED, "a webhook takes only POST".into()));
        }
        self.authenticate(request)?;
        let event = self.event(occurrence(request), read_json(request.body())?);
        let place = event.place.clone();
        let new = inbox.accept(event.into(), None).await.map_err(|fault| {
            tracing::warn!(webhook = self.name, "cannot store an event: {fault}");
            (StatusCode::SERVICE_UNAVAILABLE, "the event could not be stored: send it again".into())
        })?;
        Ok(json!({ "place": place, "duplicate": !new }))
    }

    fn authenticate(&self, request: &Request) -> Result<(), Refusal> {
        let token = self.token.reveal().map_err(|fault| {
            tracing::warn!("{fault}");
            (StatusCode::SERVICE_UNAVAILABLE, "this webhook's token cannot be read: see Steward's log".into())
        })?;
        let header = request.headers().get(AUTHORIZATION).map_or(&[][..], HeaderValue::as_bytes);
        let (_, offered) = header
            .split_at_checked("bearer ".len())
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer "))
            .ok_or((StatusCode::UNAUTHORIZED, "send the header `Authorization: Bearer TOKEN`".into()))?;
        // Digests have one length, so the time taken does not give away the token's.
        if Sha256::digest(offered.trim_ascii())[..].ct_eq(&Sha256::digest(token)[..]).into() {
            Ok(())
        } else {
            Err((StatusCode::UNAUTHORIZED, "the bearer token is wrong".into()))
        }
    }

    fn event(&self, id: String, data: Value) -> Event {
        let (name, body) = (&self.name, data.to_string());
        let shown = &body[..body.floor_char_boundary(SUMMARY_BYTES)];
        let cut = if shown == body { String::new() } else { format!("… (cut from {} bytes)", body.len()) };
        Event {
            key: format!("{name}/{id}"),
            kind: format!("{CHANNEL}.{name}"),
            time: chrono::Utc::now(),
            place: Place::new(CHANNEL, format_args!("{name}/{id}")),
            audience: Audience::Public,
            resource: name.clone(),
            author: None,
            trust: self.trust,
            summary: format!("The webhook {name} received:\n{shown}{cut}"),
            data,
            message: None,
            invitation: None,
            echo: None,
            traces: Vec::new(),
        }
    }
}

/// The same for every request with one `Idempotency-Key`, and otherwise new.
fn occurrence(request: &Request) -> String {
    match request.headers().get("idempotency-key").filter(|key| !key.is_empty()) {
        Some(key) => hex::encode(&Sha256::digest(key)[..12]),
        None => hex::encode(rand::random::<[u8; 12]>()),
    }
}

fn read_json(body: &[u8]) -> Result<Value, Refusal> {
    if body.len() > MAX_BODY_BYTES {
        return Err((StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over {MAX_BODY_BYTES} bytes")));
    }
    let too_deep = format!("the body is nested more than {MAX_DEPTH} deep");
    let why = match serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)) {
        Ok(data) if depth(&data) <= MAX_DEPTH => return Ok(data),
        Ok(_) => too_deep,
        Err(error) if error.to_string().starts_with("recursion limit") => too_deep,
        Err(error) => format!("the body is not JSON: {error}"),
    };
    Err((StatusCode::BAD_REQUEST, why))
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn respond(status: StatusCode, body: Value) -> Response {
    let advice = match status {
        StatusCode::METHOD_NOT_ALLOWED => Some((ALLOW, "POST")),
        StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, "Bearer")),
        StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, "5")),
        _ => None,
    };
    let mut response = Response::new(body.to_string());
    *response.status_mut() = status;
    for (name, value) in advice.into_iter().chain([(CONTENT_TYPE, "application/json")]) {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
