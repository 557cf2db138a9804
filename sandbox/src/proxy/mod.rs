//! A sandbox's only way out: an HTTP proxy on a Unix socket, which lasts for one command.
//!
//! It tunnels TLS unread, unless it has a secret for that server.

mod authority;
mod policy;
mod upstream;

use std::convert::Infallible;
use std::error::Error;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::{fs, io};

use http::{HeaderMap, Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use reqwest::{Body, Client};
use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional};
use tokio::net::UnixListener;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use url::Url;

use self::authority::Authority;
pub use self::policy::{Destination, Injection, Network, Traffic};
use crate::backend::Plan;
use crate::{Mount, helper};

const MOST_CONNECTIONS: usize = 128;
const MOST_REFUSALS_KEPT: usize = 10;
const SYSTEM_BUNDLES: [&str; 2] = ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"];
const BUNDLE_VARIABLES: [&str; 7] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
];
/// These are about one connection. `Host` is made anew, so that it names the server that was admitted.
const NOT_PASSED_ON: [&str; 7] =
    ["host", "connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "upgrade"];

type Failure = Box<dyn Error + Send + Sync>;

pub(crate) struct Proxy(Arc<Shared>);

struct Shared {
    network: Network,
    authority: Authority,
    /// Made on first use, because loading root certificates is slow.
    client: OnceLock<reqwest::Result<Client>>,
    traffic: Mutex<Traffic>,
    closed: CancellationToken,
}

impl Proxy {
    /// Starts to listen, and adds to the plan what leads a command here.
    pub fn start(network: Network, plan: &mut Plan) -> io::Result<Self> {
        let (dir, socket) = (plan.scratch.join("proxy"), Path::new(helper::SOCKET));
        let inside = socket.parent().unwrap_or(socket);
        fs::create_dir(&dir)?;
        // The folder's own path may be too long for a socket's address.
        let handle = fs::File::open(&dir)?;
        let listener = UnixListener::bind(format!("/proc/self/fd/{}/socket", handle.as_raw_fd()))?;
        plan.mounts.push(Mount::read_only(&dir, inside));

        let is_listed = |host: &str| {
            network.open.iter().chain(network.closed.iter().map(|it| &it.0)).any(|it| it.host() == host)
        };
        let direct: Vec<_> = ["localhost", "127.0.0.1"].into_iter().filter(|host| !is_listed(host)).collect();
        let address = format!("http://{}", helper::PROXY);
        for (name, value) in
            [("http_proxy", &address), ("https_proxy", &address), ("no_proxy", &direct.join(","))]
        {
            plan.variables.extend([name.into(), name.to_uppercase()].map(|name| (name, value.clone())));
        }
        let authority = Authority::new().map_err(io::Error::other)?;
        if !network.injections.is_empty() || !network.authorities.is_empty() {
            let system = SYSTEM_BUNDLES.iter().find_map(|it| fs::read_to_string(it).ok()).unwrap_or_default();
            fs::write(
                dir.join("trusted.pem"),
                [&*system, &network.authorities, &authority.pem()].join("\n"),
            )?;
            let bundle = inside.join("trusted.pem").display().to_string();
            plan.variables.extend(BUNDLE_VARIABLES.map(|name| (name.into(), bundle.clone())));
        }

        let (client, traffic, closed) = Default::default();
        let shared = Arc::new(Shared { network, authority, client, traffic, closed });
        shared.spawn(shared.clone().listen(listener));
        Ok(Self(shared))
    }

    pub fn finish(self) -> Traffic {
        self.0.traffic().clone()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.0.closed.cancel();
    }
}

impl Shared {
    fn traffic(&self) -> MutexGuard<'_, Traffic> {
        self.traffic.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn spawn(&self, work: impl Future<Output = Result<(), Failure>> + Send + 'static) {
        let work = self.closed.clone().run_until_cancelled_owned(work);
        tokio::spawn(async {
            if let Some(Err(error)) = work.await {
                tracing::debug!("a sandbox's connection ended: {error}");
            }
        });
    }

    async fn listen(self: Arc<Self>, listener: UnixListener) -> Result<(), Failure> {
        let room = Arc::new(Semaphore::new(MOST_CONNECTIONS));
        loop {
            let seat = Arc::new(room.clone().acquire_owned().await?);
            let (this, (client, _)) = (self.clone(), listener.accept().await?);
            let service = service_fn(move |request| {
                let (this, seat) = (this.clone(), seat.clone());
                async move { Ok::<_, Infallible>(this.answer(request, seat).await.unwrap_or_else(bad_gateway)) }
            });
            let serving =
                http1::Builder::new().serve_connection(TokioIo::new(client), service).with_upgrades();
            self.spawn(async { Ok(serving.await?) });
        }
    }

    async fn answer(
        self: Arc<Self>,
        request: Request<Incoming>,
        seat: Arc<OwnedSemaphorePermit>,
    ) -> Result<Response<Body>, Failure> {
        let is_tunnel = request.method() == Method::CONNECT;
        let url = Url::parse(&format!("{}{}", if is_tunnel { "https://" } else { "" }, request.uri()))?;
        match self.network.admit(&url) {
            Ok(entry) => self.traffic().reached.insert(entry.clone()),
            Err(why) => {
                let refused = &mut self.traffic().refused;
                refused.extend((refused.len() < MOST_REFUSALS_KEPT).then(|| why.clone()));
                return Ok(plain(StatusCode::FORBIDDEN, &why));
            }
        };
        if !is_tunnel {
            return self.forward(request, url).await;
        }
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let client = async { hyper::upgrade::on(request).await.map(TokioIo::new) };
        if self.network.injections.iter().any(|it| it.url.origin() == url.origin()) {
            let (acceptor, this) = (self.authority.acceptor(host)?, self.clone());
            self.spawn(async move {
                let _seat = seat;
                this.intercept(acceptor.accept(client.await?).await?, url).await
            });
        } else {
            let mut server = upstream::connect(host, url.port_or_known_default().unwrap_or(443)).await?;
            self.spawn(async move {
                let _seat = seat;
                Ok(copy_bidirectional(&mut client.await?, &mut server).await.map(drop)?)
            });
        }
        Ok(Response::new(Body::from("")))
    }

    /// Whatever the requests in a tunnel say, they go to the server that it was opened for.
    async fn intercept(
        &self,
        client: impl AsyncRead + AsyncWrite + Unpin,
        server: Url,
    ) -> Result<(), Failure> {
        let service = service_fn(|request: Request<Incoming>| {
            let mut url = server.clone();
            url.set_path(request.uri().path());
            url.set_query(request.uri().query());
            async { Ok::<_, Infallible>(self.forward(request, url).await.unwrap_or_else(bad_gateway)) }
        });
        Ok(http1::Builder::new().serve_connection(TokioIo::new(client), service).await?)
    }

    async fn forward(&self, request: Request<Incoming>, url: Url) -> Result<Response<Body>, Failure> {
        let (mut head, body) = request.into_parts();
        keep_end_to_end(&mut head.headers);
        // TRACE would send the secret back.
        for injection in
            self.network.injections.iter().filter(|it| it.covers(&url) && head.method != Method::TRACE)
        {
            head.headers.insert(&injection.name, injection.value.clone());
        }
        let client = self.client.get_or_init(|| upstream::client(&self.network.authorities));
        let request = client.as_ref().map_err(ToString::to_string)?.request(head.method, url);
        let mut response = Response::from(request.headers(head.headers).body(Body::wrap(body)).send().await?);
        keep_end_to_end(response.headers_mut());
        Ok(response)
    }
}

fn keep_end_to_end(headers: &mut HeaderMap) {
    for name in NOT_PASSED_ON {
        headers.remove(name);
    }
}

fn bad_gateway(failure: Failure) -> Response<Body> {
    let causes = std::iter::successors(Some(&*failure as &dyn Error), |error| (*error).source());
    plain(StatusCode::BAD_GATEWAY, &causes.last().map(ToString::to_string).unwrap_or_default())
}

fn plain(status: StatusCode, text: &str) -> Response<Body> {
    let mut response = Response::new(Body::from(format!("Steward's proxy: {text}\n")));
    *response.status_mut() = status;
    response
}
