//! What lies between a node and each server. Every call passes here, and the [`Weather`] gives it its fate.

use std::sync::{Arc, Mutex};

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{HeaderMap, Method, Response, Uri};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::task::JoinSet;

use super::fleet::Fleet;
use crate::support::world::{Moment, http};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Service {
    GitHub,
    Email,
    Matrix,
    Discord,
    /// What `http.post` writes to.
    Site,
    Model,
}

pub struct Call {
    pub service: Service,
    pub method: Method,
    pub path: String,
    pub body: Bytes,
}

impl Call {
    /// Whether people would see it if it happened twice, or not at all.
    pub fn is_effect(&self) -> bool {
        match self.service {
            Service::Email | Service::Site => true,
            Service::Model => false,
            _ => {
                let is_post = ["/comments", "/merge", "/messages"].iter().any(|end| self.path.ends_with(end));
                self.method != Method::GET && (is_post || self.path.contains("/send/m.room.message/"))
            }
        }
    }
}

/// A moment is before or after the server has acted on the call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Pass,
    /// 429.
    Limit,
    /// 502.
    Fail(Moment),
    Cut(Moment),
    /// Its sender gets SIGKILL.
    Kill(Moment),
}

#[async_trait::async_trait]
pub trait Weather: Send + Sync {
    async fn fate(&self, call: &mut Call) -> Fate;
}

pub struct Wires {
    fleet: Arc<Fleet>,
    weather: Mutex<Option<Arc<dyn Weather>>>,
    /// Cuts every connection to Postgres and to IMAP.
    pub shears: Notify,
    servers: Mutex<JoinSet<()>>,
}

/// One node's way to one service. All nodes share the way to the site.
#[derive(Clone)]
struct Tap {
    wires: Arc<Wires>,
    node: Option<usize>,
    service: Service,
}

impl Tap {
    async fn fate(&self, call: &mut Call) -> Fate {
        let weather = self.wires.weather.lock().unwrap().clone();
        match weather {
            Some(weather) => weather.fate(call).await,
            None => Fate::Pass,
        }
    }

    /// Deals the fate if this is its moment, and says whether the call ends here.
    fn strikes(&self, fate: Fate, moment: Moment) -> bool {
        match self.node {
            _ if fate != Fate::Kill(moment) => {}
            Some(node) => self.wires.fleet.kill(node),
            None => self.wires.fleet.kill_all(),
        }
        matches!(fate, Fate::Kill(it) | Fate::Cut(it) | Fate::Fail(it) if it == moment)
    }
}

impl Wires {
    pub fn new(fleet: Arc<Fleet>) -> Arc<Self> {
        Arc::new(Self { fleet, weather: Mutex::default(), shears: Notify::new(), servers: Mutex::default() })
    }

    pub fn set_weather(&self, weather: Option<Arc<dyn Weather>>) {
        *self.weather.lock().unwrap() = weather;
    }

    /// Gives the origin that stands for this one.
    pub async fn http(self: &Arc<Self>, node: Option<usize>, service: Service, origin: &str) -> String {
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let here = format!("http://{}", socket.local_addr().unwrap());
        let tap = Tap { wires: self.clone(), node, service };
        let relay = Relay { tap, client: http(), here: here.clone(), origin: origin.into() };
        let routes = axum::Router::new().fallback(relay_http).with_state(Arc::new(relay));
        self.servers.lock().unwrap().spawn(async { axum::serve(socket, routes).await.unwrap() });
        here
    }

    /// Gives the port that stands for this one, and whose connections the shears cut.
    pub async fn tcp(self: &Arc<Self>, port: u16) -> u16 {
        let wires = self.clone();
        self.forward(port, move |mut client, mut server| {
            let wires = wires.clone();
            async move {
                tokio::select! {
                    _ = tokio::io::copy_bidirectional(&mut client, &mut server) => {}
                    () = wires.shears.notified() => {}
                }
            }
        })
        .await
    }

    pub async fn smtp(self: &Arc<Self>, node: usize, port: u16) -> u16 {
        let tap = Tap { wires: self.clone(), node: Some(node), service: Service::Email };
        self.forward(port, move |client, server| {
            let tap = tap.clone();
            async move { drop(relay_smtp(tap, client, server).await) }
        })
        .await
    }

    async fn forward<F: Future<Output = ()> + Send + 'static>(
        &self,
        port: u16,
        relay: impl Fn(TcpStream, TcpStream) -> F + Send + 'static,
    ) -> u16 {
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let here = socket.local_addr().unwrap().port();
        self.servers.lock().unwrap().spawn(async move {
            while let Ok((client, _)) = socket.accept().await {
                let Ok(server) = TcpStream::connect(("127.0.0.1", port)).await else { continue };
                client.set_nodelay(true).and(server.set_nodelay(true)).ok();
                tokio::spawn(relay(client, server));
            }
        });
        here
    }
}

struct Relay {
    tap: Tap,
    client: reqwest::Client,
    here: String,
    origin: String,
}

async fn relay_http(
    State(relay): State<Arc<Relay>>,
    method: Method,
    uri: Uri,
    mut headers: HeaderMap,
    body: Bytes,
) -> Response<Body> {
    let Relay { tap, client, here, origin } = &*relay;
    let mut call = Call { service: tap.service, method, path: uri.path().into(), body };
    let fate = tap.fate(&mut call).await;
    if fate == Fate::Limit || tap.strikes(fate, Moment::Before) {
        return trouble(fate);
    }
    headers.remove("content-length");
    let request = client.request(call.method, format!("{origin}{uri}")).headers(headers).body(call.body);
    let Ok(answer) = request.send().await else { return trouble(Fate::Cut(Moment::After)) };
    let (status, mut headers) = (answer.status(), answer.headers().clone());
    let Ok(body) = answer.bytes().await else { return trouble(Fate::Cut(Moment::After)) };
    if tap.strikes(fate, Moment::After) {
        return trouble(fate);
    }
    if let Some(link) = headers.get_mut("link") {
        *link = link.to_str().unwrap().replace(origin, here).parse().unwrap();
    }
    let mut response = Response::new(body.into());
    (*response.status_mut(), *response.headers_mut()) = (status, headers);
    response
}

/// The body of a 429 says "one second" in each service's words.
fn trouble(fate: Fate) -> Response<Body> {
    let response = Response::builder().header("content-type", "application/json");
    let (response, body) = match fate {
        Fate::Limit => (
            response.status(429).header("retry-after", "1"),
            json!({
                "message": "You are being rate limited.", "retry_after": 1.0, "global": false,
                "errcode": "M_LIMIT_EXCEEDED", "error": "Too many requests", "retry_after_ms": 1000,
            }),
        ),
        Fate::Fail(_) => (response.status(502), json!({ "message": "Bad Gateway" })),
        // Ends the connection's task with no word written.
        _ => std::panic::resume_unwind(Box::new(())),
    };
    response.body(body.to_string().into()).unwrap()
}

/// The traffic is encrypted, but no command makes as long a TLS record as a mail does.
async fn relay_smtp(tap: Tap, mut client: TcpStream, mut server: TcpStream) -> std::io::Result<()> {
    const APPLICATION_DATA: u8 = 0x17;
    const LONGEST_COMMAND: usize = 400;
    let (mut up, mut down, mut fate) = (vec![0; 1 << 16], vec![0; 1 << 16], None);
    loop {
        tokio::select! {
            count = client.read(&mut up) => {
                let count @ 1.. = count? else { return Ok(()) };
                if fate.is_none() && up[0] == APPLICATION_DATA && count > LONGEST_COMMAND {
                    let mut call =
                        Call { service: tap.service, method: Method::POST, path: "DATA".into(), body: Bytes::new() };
                    if tap.strikes(*fate.insert(tap.fate(&mut call).await), Moment::Before) {
                        return Ok(());
                    }
                }
                server.write_all(&up[..count]).await?;
            }
            count = server.read(&mut down) => {
                let count @ 1.. = count? else { return Ok(()) };
                if fate.take().is_some_and(|fate| tap.strikes(fate, Moment::After)) {
                    return Ok(());
                }
                client.write_all(&down[..count]).await?;
            }
        }
    }
}
