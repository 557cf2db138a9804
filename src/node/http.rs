//! The node's HTTP listener: hooks, and probes.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Path, Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use axum::{Json, Router};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::Runtime;
use crate::intake::ChannelInbox;

const SLOWEST_BODY: Duration = Duration::from_secs(30);
const DRAIN: Duration = Duration::from_secs(10);

type Runtimes = watch::Receiver<Arc<Runtime>>;

pub async fn serve(socket: TcpListener, runtimes: Runtimes, shutdown: CancellationToken) {
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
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

async fn hook(State(runtimes): State<Runtimes>, Path(name): Path<String>, request: Request) -> Response {
    let runtime = runtimes.borrow().clone();
    let Some((channel, hook)) = runtime.channels.iter().find_map(|it| Some((it.name, it.hooks.get(&name)?)))
    else {
        return refuse(StatusCode::NOT_FOUND, "no such hook is configured".into());
    };
    let (parts, body) = request.into_parts();
    let too_large =
        || refuse(StatusCode::PAYLOAD_TOO_LARGE, format!("the body may be up to {} bytes", hook.max_body()));
    let declared =
        parts.headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
    if declared.is_some_and(|length: usize| length > hook.max_body()) {
        return too_large();
    }
    let body = match tokio::time::timeout(SLOWEST_BODY, axum::body::to_bytes(body, hook.max_body())).await {
        Ok(Ok(body)) => body,
        Ok(Err(_)) => return too_large(),
        Err(_) => return refuse(StatusCode::REQUEST_TIMEOUT, "the body took too long to arrive".into()),
    };
    let inbox = ChannelInbox { intake: &runtime.intake, channel, job: None };
    hook.receive(steward_api::Request::from_parts(parts, body), &inbox).await.into_response()
}

fn refuse(status: StatusCode, why: String) -> Response {
    (status, Json(json!({ "error": why }))).into_response()
}
