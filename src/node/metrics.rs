//! `GET /metrics`: what this node has counted, and how the whole installation stands.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};

use super::Runtime;
use super::http::{Runtimes, bearer, refuse, unauthorised};
use crate::domain::definition::Kind;
use crate::domain::token::digest;
use crate::store::Level;
use crate::telemetry::metrics::Page;

/// Well within the ten seconds that Prometheus gives a scrape.
const PATIENCE: Duration = Duration::from_secs(5);

const JOBS: &[&str] = &["step", "perform", "verify"];

/// Each with its label, the values of that which are shown even at zero, and what it means.
const GAUGES: [(&str, &str, &[&str], &str); 15] = [
    ("nodes", "", &[], "Nodes that are alive."),
    ("agents", "state", &["active", "paused", "retired"], "Agents in the definitions in force."),
    ("tasks", "state", &["working", "waiting", "paused", "taken_over"], "Tasks that are open."),
    ("jobs_due", "kind", JOBS, "Jobs that are due and that no node has taken."),
    ("queue_age_seconds", "kind", JOBS, "How long the oldest job that is due has waited for a node."),
    ("jobs_running", "kind", JOBS, "Jobs that a node is running."),
    ("jobs_failing", "kind", JOBS, "Jobs that wait to be tried again after three failures or more."),
    ("listener_up", "listener", &[], "Whether a channel's listener is running and has caught up."),
    ("posts_failing", "channel", &[], "Replies and notices that have not left after three attempts."),
    ("actions_open", "state", &["proposed", "ready", "sent", "pending"], "Actions that are under way."),
    ("actions_unknown", "", &[], "Actions that may or may not have happened, until a person resolves them."),
    ("approvals_open", "", &[], "Requests that wait for people."),
    ("approval_age_seconds", "", &[], "How long the oldest open request has waited."),
    ("audit_head", "", &[], "The number of the audit's latest sealed record."),
    ("audit_lag_seconds", "", &[], "How long the oldest audit record has waited to be sealed."),
];

pub async fn scrape(State(runtimes): State<Runtimes>, headers: HeaderMap) -> Response {
    let runtime = runtimes.borrow().clone();
    match runtime.metrics_token.as_ref().map(|token| token.reveal()).transpose() {
        Err(_) => return refuse(StatusCode::SERVICE_UNAVAILABLE, "`metrics_token` cannot be read".into()),
        // How long it takes to compare two digests says nothing of the token.
        Ok(Some(token)) if bearer(&headers).map(digest) != Some(digest(&token)) => {
            return unauthorised("send `metrics_token` as `Authorization: Bearer TOKEN`");
        }
        Ok(_) => {}
    }
    let levels =
        tokio::time::timeout(PATIENCE, levels(&runtime)).await.unwrap_or_else(|late| Err(late.into()));
    let levels = levels.inspect_err(|error| tracing::warn!("cannot read the gauges: {error:#}")).ok();

    let mut page = Page::counted();
    page.gauge("build_info", "Which Steward this is.", "version", [(env!("CARGO_PKG_VERSION"), 1.0)]);
    page.gauge(
        "database_up",
        "Whether the database answered this scrape.",
        "",
        [("", levels.is_some().into())],
    );
    for (levels, (name, label, usual, help)) in levels.iter().flat_map(|it| GAUGES.map(|gauge| (it, gauge))) {
        let mut values: BTreeMap<_, _> = usual.iter().map(|it| (*it, 0.0)).collect();
        for level in levels.iter().filter(|level| level.gauge == name) {
            *values.entry(level.label.as_str()).or_default() += level.value;
        }
        page.gauge(name, help, label, values);
    }
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page.text).into_response()
}

async fn levels(runtime: &Runtime) -> anyhow::Result<Vec<Level>> {
    let mut tx = runtime.store().begin("metrics.read").await?;
    let mut levels = tx.levels().await?;
    // The job of a listener outlives its section of the configuration.
    levels.retain(|it| it.gauge != "listener_up" || runtime.listeners.contains_key(&it.label));
    let agents = tx.team.all(Kind::Agent).map(|agent| tx.team.state(&agent.name));
    levels.extend(agents.map(|state| Level { gauge: "agents".into(), label: state.into(), value: 1.0 }));
    Ok(levels)
}
