//! One conversation with a server, over either transport and in either era of the protocol.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderName, HeaderValue, StatusCode};
use reqwest::redirect;
use rmcp::model::{
    ClientCapabilities, ClientConfig, ClientRequest, ErrorCode, Implementation, PingRequest, ProtocolVersion,
    SubscriptionFilter,
};
use rmcp::service::{
    ClientCacheConfig, ClientInitializeError, ClientLifecycleMode, NotificationContext,
    serve_client_with_lifecycle,
};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientHandler, Peer, RoleClient, ServiceError};
use steward_api::Fault;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use url::Url;

use crate::config::Settings;
use crate::fault;
use crate::process::Program;
use crate::setting::Setting;

pub const LARGEST_MESSAGE: usize = 16 << 20;
const CONNECT_LIMIT: Duration = Duration::from_secs(10);
const PING_LIMIT: Duration = Duration::from_secs(5);
const RESUBSCRIBE: Duration = Duration::from_secs(5);

pub enum Transport {
    Stdio(Program),
    Http(Endpoint),
}

pub struct Endpoint {
    pub url: Setting,
    pub token: Option<Setting>,
    pub headers: Vec<(HeaderName, Setting)>,
}

/// Hears that the server's tools have changed.
#[derive(Clone)]
pub struct OnChange(pub Arc<dyn Fn() + Send + Sync>);

impl ClientHandler for OnChange {
    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0();
    }

    /// With no capabilities: a server gets no model, no roots and no person to ask.
    fn get_info(&self) -> ClientConfig {
        let steward = Implementation::new("steward", env!("CARGO_PKG_VERSION"));
        ClientConfig::new(ClientCapabilities::default(), steward)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
    }
}

/// It lasts, with the server's process, until it is dropped.
pub struct Connection {
    pub peer: Peer<RoleClient>,
    pub version: ProtocolVersion,
    /// The server may have forgotten it, with nothing to show for that.
    has_session: bool,
    life: watch::Sender<()>,
}

impl Connection {
    pub async fn open(settings: &Arc<Settings>, on_change: OnChange) -> Result<Self, Fault> {
        let either = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            legacy_version: None,
        };
        let opened = match Self::greet(settings, on_change.clone(), either).await? {
            // Some older servers end, or answer out of turn, when they are asked for the newer era.
            Err(error) if !matches!(error, ClientInitializeError::LegacyFallbackFailed { .. }) => {
                Self::greet(settings, on_change, ClientLifecycleMode::Initialize).await?
            }
            opened => opened,
        };
        opened.map_err(|error| fault::of_greeting(error, settings))
    }

    async fn greet(
        settings: &Arc<Settings>,
        on_change: OnChange,
        mode: ClientLifecycleMode,
    ) -> Result<Result<Self, ClientInitializeError>, Fault> {
        let (process, service) = match &settings.transport {
            Transport::Stdio(program) => {
                let (process, (output, input)) = program.start(settings)?;
                let pipes = AsyncRwTransport::new(output, input).with_max_line_length(LARGEST_MESSAGE);
                (Some(process), serve_client_with_lifecycle(on_change.clone(), pipes, mode).await)
            }
            Transport::Http(endpoint) => {
                (None, serve_client_with_lifecycle(on_change.clone(), endpoint.transport()?, mode).await)
            }
        };
        let service = match service {
            Ok(service) => service,
            Err(error) => return Ok(Err(error)),
        };
        let peer = service.peer().clone();
        peer.set_response_cache_config(ClientCacheConfig::disabled()).await;
        let version = peer.peer_info().map(|info| info.protocol_version.clone()).unwrap_or_default();
        let (has_session, (life, mut held)) =
            (process.is_none() && version.has_initialize(), watch::channel(()));
        let connection = Self { peer: peer.clone(), version, has_session, life };
        tokio::spawn(async move {
            let _process = process;
            tokio::select! {
                _ = service.waiting() => {}
                _ = held.changed() => {}
                () = async { subscribe(&peer, &on_change).await; std::future::pending().await } => {}
            }
        });
        Ok(Ok(connection))
    }

    /// Completes when the server has gone.
    pub async fn lost(&self) {
        self.life.closed().await;
    }

    /// Whether a call can be sent. Finding out from the call itself would leave it in doubt.
    pub async fn is_alive(&self) -> bool {
        if !self.has_session {
            return !self.peer.is_transport_closed();
        }
        let ping = self.peer.send_request(ClientRequest::PingRequest(PingRequest::default()));
        match timeout(PING_LIMIT, ping).await {
            Ok(Err(ServiceError::McpError(error))) => error.code == ErrorCode::METHOD_NOT_FOUND,
            answer => matches!(answer, Ok(Ok(_))),
        }
    }
}

/// In the newer era a server tells of changes only while it is asked to.
async fn subscribe(peer: &Peer<RoleClient>, on_change: &OnChange) {
    let is_offered = peer.peer_info().is_some_and(|info| {
        let tells = info.capabilities.tools.as_ref().and_then(|tools| tools.list_changed);
        !info.protocol_version.has_initialize() && tells == Some(true)
    });
    if !is_offered {
        return;
    }
    loop {
        match peer.listen(SubscriptionFilter::builder().tools_list_changed().build()).await {
            Ok(mut changes) => {
                // For whatever changed while nobody listened.
                on_change.0();
                while let Ok(Some(_)) = changes.next().await {
                    on_change.0();
                }
            }
            Err(ServiceError::McpError(_)) => return,
            Err(_) => {}
        }
        sleep(RESUBSCRIBE).await;
    }
}

impl Endpoint {
    fn transport(&self) -> Result<StreamableHttpClientTransport<reqwest::Client>, Fault> {
        let url = web_url(&self.url.reveal()?).map_err(Fault::refused)?;
        let value = |name: &HeaderName, text: String| {
            let unfit = |_| Fault::Refused(format!("its header `{name}` holds characters that none may"));
            let mut value = HeaderValue::try_from(text).map_err(unfit)?;
            value.set_sensitive(true);
            Ok::<_, Fault>((name.clone(), value))
        };
        let headers = self.headers.iter().map(|(name, it)| value(name, it.reveal()?));
        let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
            .custom_headers(headers.collect::<Result<HashMap<_, _>, _>>()?)
            .max_sse_event_size(LARGEST_MESSAGE)
            .max_json_response_size(LARGEST_MESSAGE)
            // It would send the call again.
            .reinit_on_expired_session(false);
        let token = self.token.as_ref().map(Setting::reveal).transpose()?;
        config.auth_header = token.map(|token| token.trim_start_matches("Bearer ").into());
        // Taking up a broken stream sends no call again.
        let mut resuming = ExponentialBackoff::default();
        resuming.max_times = Some(2);
        config.retry_config = Arc::new(resuming);

        let origin = url.origin();
        let moved = move |to: redirect::Attempt| {
            let keeps_body =
                [StatusCode::TEMPORARY_REDIRECT, StatusCode::PERMANENT_REDIRECT].contains(&to.status());
            if keeps_body && to.url().origin() == origin && to.previous().len() < 3 {
                to.follow()
            } else {
                to.stop()
            }
        };
        let client = reqwest::Client::builder()
            .no_proxy()
            .redirect(redirect::Policy::custom(moved))
            .retry(reqwest::retry::never())
            // A kept connection that the server has closed would leave a call in doubt.
            .pool_max_idle_per_host(0)
            .connect_timeout(CONNECT_LIMIT)
            .build();
        let client = client.map_err(|error| Fault::Refused(format!("cannot set up HTTP: {error}")))?;
        Ok(StreamableHttpClientTransport::with_client(client, config))
    }
}

/// The complaint leaves the URL out, since it may hold a secret.
pub fn web_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text.trim()).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    url.ok_or("its `url` is not one like `https://tools.example.org/mcp`")
}
