//! Sends a browser to a service, and waits on loopback for it to come back.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::http::{StatusCode, Uri, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use reqwest::Url;
use steward_api::Trip;
use tokio::io::{BufReader, Lines, Stdin};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::domain::action::random_word;

/// GitHub's code lasts an hour, and the others' less.
const LONGEST_TRIP: Duration = Duration::from_secs(3600);
const LAST_PAGE: Duration = Duration::from_secs(2);

type Query = BTreeMap<String, String>;

pub async fn travel(
    plan: &(dyn for<'s> Fn(u16, &'s str) -> Trip + Sync),
    terminal: Option<&mut Lines<BufReader<Stdin>>>,
) -> Result<Query> {
    let socket =
        TcpListener::bind("127.0.0.1:0").await.context("cannot listen on this machine for the browser")?;
    let (port, state, door) = (socket.local_addr()?.port(), random_word(32), format!("/{}", random_word(16)));
    let trip = plan(port, &state);
    let start =
        if trip.form.is_empty() { trip.url.clone() } else { format!("http://127.0.0.1:{port}{door}") };
    eprintln!("Open this in a browser:\n\n  {start}\n");
    eprintln!(
        "If the browser is on another machine, forward the port first: ssh -L {port}:127.0.0.1:{port} THIS_HOST"
    );
    if terminal.is_some() && trip.form.is_empty() {
        eprintln!("Or paste here the address of the page that then fails to load.");
    }

    let (arrive, mut arrivals) = mpsc::channel(1);
    let (expected, page) = (state.clone(), form(&trip));
    let back = async move |uri: Uri| match brought(&format!("http://localhost{uri}"), &expected) {
        Some(query) => {
            arrive.try_send(query).ok();
            closing(StatusCode::OK, "Go back to the terminal.")
        }
        None => closing(StatusCode::BAD_REQUEST, "This is not the answer that Steward waits for."),
    };
    let routes = axum::Router::new().route("/", get(back)).route(&door, get(Html(page)));
    let done = CancellationToken::new();
    let server = axum::serve(socket, routes).with_graceful_shutdown(done.clone().cancelled_owned());
    let server = tokio::spawn(server.into_future());

    let arrival = async {
        tokio::select! {
            Some(query) = arrivals.recv() => query,
            query = pasted(terminal, &state) => query,
        }
    };
    let query = tokio::time::timeout(LONGEST_TRIP, arrival).await;
    done.cancel();
    tokio::time::timeout(LAST_PAGE, server).await.ok();
    query.context("the browser did not come back within an hour")
}

/// The query of an address, if it is the end of this very trip. Any page can send a browser to loopback.
fn brought(address: &str, state: &str) -> Option<Query> {
    let query: Query = Url::parse(address.trim()).ok()?.query_pairs().into_owned().collect();
    (query.get("state")? == state).then_some(query)
}

async fn pasted(terminal: Option<&mut Lines<BufReader<Stdin>>>, state: &str) -> Query {
    if let Some(terminal) = terminal {
        while let Ok(Some(line)) = terminal.next_line().await {
            match brought(&line, state) {
                Some(query) => return query,
                None if line.trim().is_empty() => {}
                None => eprintln!("  That is not the address that the browser came back to."),
            }
        }
    }
    std::future::pending().await
}

fn closing(status: StatusCode, text: &'static str) -> Response {
    (status, [(header::CONNECTION, "close")], text).into_response()
}

/// A page that posts the trip's fields.
fn form(trip: &Trip) -> String {
    let quoted = |text: &str| format!("\"{}\"", text.replace('&', "&amp;").replace('"', "&quot;"));
    let fields = trip
        .form
        .iter()
        .map(|(name, value)| format!("<input type=hidden name={name} value={}>", quoted(value)));
    format!(
        "<!DOCTYPE html><title>Steward</title><form method=post action={}>{}<button>Continue</button></form>\
         <script>document.forms[0].submit()</script>",
        quoted(&trip.url),
        String::from_iter(fields)
    )
}
