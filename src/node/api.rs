//! `POST /api/commands`: any command, with a person's token.

use axum::Json;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use serde_json::json;

use super::Runtime;
use super::http::{Runtimes, bearer, read_body, refuse, unauthorised};
use crate::domain::action::{Action, ActionState, Progress};
use crate::domain::text::brief;
use crate::domain::{token, wording};
use crate::intake::Served;
use crate::telemetry::{Scope, metrics};

const LARGEST: usize = 64 * 1024;
const LONGEST_KEY: usize = 255;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Body {
    command: String,
}

pub async fn command(State(runtimes): State<Runtimes>, request: Request) -> Response {
    let (runtime, scope) = (runtimes.borrow().clone(), Scope::new());
    scope.under(request.headers().get("traceparent").and_then(|it| it.to_str().ok()));
    let response = scope.run(Box::pin(serve(&runtime, request))).await.unwrap_or_else(|error| {
        tracing::warn!("a command over HTTP failed: {error:#}");
        let why = "the database did not take it; try again with the same Idempotency-Key";
        refuse(StatusCode::SERVICE_UNAVAILABLE, why.into())
    });
    metrics::API_REQUESTS.count([response.status().as_str()]);
    response
}

async fn serve(runtime: &Runtime, request: Request) -> anyhow::Result<Response> {
    let (parts, body) = request.into_parts();
    let Some(secret) = bearer(&parts.headers) else {
        return Ok(unauthorised("send `Authorization: Bearer TOKEN`; `steward token create` makes one"));
    };
    let Some(token) = runtime.intake.authenticate(secret).await? else {
        return Ok(unauthorised("this token is unknown, revoked or expired"));
    };
    let body = match read_body(&parts.headers, body, LARGEST).await {
        Ok(body) => body,
        Err(refusal) => return Ok(refusal),
    };
    let (key, words) = match read(&parts.headers, &body) {
        Ok(read) => read,
        Err(why) => return Ok(refuse(StatusCode::BAD_REQUEST, why)),
    };
    Ok(match runtime.intake.request(&token, key, &words).await? {
        Served::Now(action) => answer(&action),
        Served::Before(action) => ([("idempotent-replayed", "true")], answer(&action)).into_response(),
        Served::Conflict => {
            refuse(StatusCode::CONFLICT, "this Idempotency-Key was used for another command".into())
        }
        Served::Unread(usage) => refuse(StatusCode::BAD_REQUEST, usage),
    })
}

/// The request's key, and its command.
fn read<'a>(headers: &'a HeaderMap, body: &[u8]) -> Result<(Option<&'a str>, String), String> {
    let key = headers.get("idempotency-key").map(|key| {
        let key = key.to_str().ok().filter(|key| (1..=LONGEST_KEY).contains(&key.len()));
        key.ok_or_else(|| format!("an Idempotency-Key is 1 to {LONGEST_KEY} characters of ASCII"))
    });
    let Body { command } = serde_json::from_slice(body.strip_prefix(b"\xef\xbb\xbf").unwrap_or(body))
        .map_err(|error| {
            let why = brief(&token::blotted(error.to_string()));
            format!(r#"the body is JSON such as {{"command": "status"}}: {why}"#)
        })?;
    Ok((key.transpose()?, command))
}

fn answer(action: &Action) -> Response {
    let note = || action.note.clone().unwrap_or_default();
    let (status, text) = match action.state {
        ActionState::Succeeded => (StatusCode::OK, note()),
        ActionState::Denied => (StatusCode::FORBIDDEN, wording::not_permitted(action)),
        _ if action.progress() == Progress::Over => (StatusCode::UNPROCESSABLE_ENTITY, note()),
        _ => (StatusCode::ACCEPTED, format!("{0} has yet to be decided. See `why {0}`.", action.id)),
    };
    let body = match status.is_success() {
        true => json!({ "action": action.id, "state": action.state, "text": text, "data": action.result }),
        false => json!({ "action": action.id, "state": action.state, "error": text }),
    };
    (status, Json(body)).into_response()
}
