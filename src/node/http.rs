//! The node's HTTP listener: hooks, commands, metrics and probes.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post};
use axum::{Json, Router};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{Runtime, api, metrics};
use crate::intake::ChannelInbox;
use crate::telemetry::metrics::HOOK_REQUESTS;

const SLOWEST_BODY: Duration = Duration::from_secs(30);
const DRAIN: Duration = Duration::from_secs(10);

pub(super) type Runtimes = watch::Receiver<Arc<Runtime>>;

pub async fn serve(socket: TcpListener, runtimes: Runtimes, shutdown: CancellationToken) {
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics::scrape))
        .route("/api/commands", post(api::command))
        .route("/hooks/{name}", any(hook))
        .with_state(runtimes);
    let serving = axum::serve(socket, routes).with_graceful_shutdown(shutdown.clone().cancelled_owned());
    tokio::select! {
        served = serving => served.unwrap_or_else(|error| tracing::error!("the HTTP listener failed: {error}")),
        () = async { shutdown.cancelled().await; tokio::time::sleep(DRAIN).await } => {}
    }
}

async fn ready(State(runtimes): State<Runtimes>) -> Response {
    let reachable = runtimes.borrow().store().is_reachable();
    match reachable.await {
        true => "ready\n".into_response(),
        false => refuse(StatusCode::SERVICE_UNAVAILABLE, "the database cannot be reached".into()),
    }
}

/// GitHub hangs up after ten seconds and never tries again, so what has been sent is taken in even then.
async fn hook(State(runtimes): State<Runtimes>, Path(name): Path<String>, request: Request) -> Response {
    let runtime = runtimes.borrow().clone();
    let received = tokio::spawn(receive(runtime, name, request)).await;
    received.unwrap_or_else(|_| refuse(StatusCode::INTERNAL_SERVER_ERROR, "it was not accepted".into()))
}

async fn receive(runtime: Arc<Runtime>, name: String, request: Request) -> Response {
    let Some((channel, hook)) = runtime.channels.iter().find_map(|it| Some((it.name, it.hooks.get(&name)?)))
    else {
        return refuse(StatusCode::NOT_FOUND, "no such hook is configured".into());
    };
    let (parts, body) = request.into_parts();
    let inbox = ChannelInbox { intake: &runtime.intake, channel, job: None };
    let response = match read_body(&parts.headers, body, hook.max_body()).await {
        Ok(body) => hook.receive(steward_api::Request::from_parts(parts, body), &inbox).await.into_response(),
        Err(refusal) => refusal,
    };
    HOOK_REQUESTS.count([&name, response.status().as_str()]);
    response
}

pub(super) async fn read_body(headers: &HeaderMap, body: Body, most: usize) -> Result<Bytes, Response> {
    let too_large = || refuse(StatusCode::PAYLOAD_TOO_LARGE, format!("the body may be up to {most} bytes"));
    let declared = headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    if declared.is_some_and(|length: usize| length > most) {
        return Err(too_large());
    }
    match tokio::time::timeout(SLOWEST_BODY, axum::body::to_bytes(body, most)).await {
        Ok(body) => body.map_err(|_| too_large()),
        Err(_) => Err(refuse(StatusCode::REQUEST_TIMEOUT, "the body took too long to arrive".into())),
    }
}

pub(super) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

pub(super) fn unauthorised(why: &str) -> Response {
    ([(header::WWW_AUTHENTICATE, "Bearer")], refuse(StatusCode::UNAUTHORIZED, why.into())).into_response()
}

pub(super) fn refuse(status: StatusCode, why: String) -> Response {
    (status, Json(json!({ "error": why }))).into_response()
}
