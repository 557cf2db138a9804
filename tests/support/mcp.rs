//! MCP servers for one test: the reference ones, and one of our own that can page, change, hang and die.

use std::borrow::Cow;
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, InputRequiredResult, ListToolsResult,
    PaginatedRequestParams, ProtocolVersion, ServerCapabilities, ServerConfig, SubscriptionFilter,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::transport::streamable_http_server::StreamableHttpService;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;
use tokio::process::{Child, Command};
use tokio::sync::{Notify, watch};

use super::{eventually, server};

pub const TOKEN: &str = "tools-token-4711";
const WITNESS: &str = r#"echo $$ >> pids; exec "$@" < <(exec tee -a heard)"#;
const PAGE: usize = 2;
/// The reference server has no setting for its address: this gives it a free port on loopback, and prints that.
const LOOPBACK: &str = "const listen = net.Server.prototype.listen;
    net.Server.prototype.listen = function () { return listen.call(this, 0, '127.0.0.1', () => console.log('port', this.address().port)) };";
/// Makes a server on a socket into one on standard input and output.
const BRIDGE: &str =
    "const socket = net.connect(+process.argv[1], '127.0.0.1').on('close', () => process.exit());
    process.stdin.pipe(socket).pipe(process.stdout)";

pub fn script(name: &str) -> String {
    format!("{}/server-{name}/dist/index.js", server("MCP_SERVERS"))
}

/// The keys that run the reference server of that name. Its process id is added to the file `pids`, and all
/// that it is sent to the file `heard`.
pub fn reference(name: &str, arg: &str) -> String {
    let args = json!(["-c", WITNESS, "bash", server("MCP_NODE"), script(name), arg]);
    format!("command = 'bash'\nargs = {args}\nstartup_wait = '1m'\n")
}

pub fn pids(folder: &Path) -> Vec<i32> {
    let written = std::fs::read_to_string(folder.join("pids")).unwrap_or_default();
    written.lines().map(|pid| pid.parse().unwrap()).collect()
}

pub async fn until_ended(pid: i32) {
    let runs = || std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|it| !it.contains(") Z "));
    eventually("the server to end", async || (!runs()).then_some(())).await;
}

/// The reference server `everything` over HTTP, and the keys that reach it.
pub async fn reference_over_http() -> (Child, String) {
    let program =
        format!("{LOOPBACK} process.argv[2] = 'streamableHttp'; import({:?})", script("everything"));
    let mut node = Command::new(server("MCP_NODE"));
    node.args(["-e", &program, "everything"]).env_clear().stdout(Stdio::piped()).stderr(Stdio::null());
    let mut child = node.kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    loop {
        let line = lines.next_line().await.unwrap().expect("the server has ended");
        if let Some(port) = line.strip_prefix("port ") {
            tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
            return (child, format!("url = 'http://127.0.0.1:{port}/mcp'\nstartup_wait = '1m'\n"));
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Stdio,
    Http,
}

/// The one version of the protocol that a server speaks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Era {
    Older,
    Newer,
}

pub const ALL_KINDS: [(Way, Era); 4] =
    [(Way::Stdio, Era::Older), (Way::Stdio, Era::Newer), (Way::Http, Era::Older), (Way::Http, Era::Newer)];

/// A server whose tools do as their argument `then` says, and otherwise give their own name. Each hints that
/// it only reads. Once dead it is back at once, and knows no session.
pub struct Stage {
    pub keys: String,
    actor: Actor,
}

#[derive(Clone)]
struct Actor {
    era: Era,
    notes: Arc<Mutex<Notes>>,
    tools: watch::Sender<Vec<Value>>,
    death: Arc<Notify>,
}

#[derive(Default)]
pub struct Notes {
    /// The names of the tools that have run.
    pub calls: Vec<String>,
    pub lists: usize,
    pub cancelled: usize,
    pub lives: usize,
    /// What the HTTP request of the next call that runs is answered with.
    pub status: Option<u16>,
    is_over: bool,
}

pub fn tool(name: &str) -> Value {
    let hints = json!({ "readOnlyHint": true, "idempotentHint": true, "destructiveHint": false });
    json!({ "name": name, "description": "Does it.", "inputSchema": { "type": "object" }, "annotations": hints })
}

impl Stage {
    pub fn start(way: Way, era: Era, names: &[&str]) -> Self {
        let socket = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        socket.set_nonblocking(true).unwrap();
        let port = socket.local_addr().unwrap().port();
        let tools = watch::Sender::new(names.iter().map(|name| tool(name)).collect());
        let actor = Actor { era, tools, notes: Arc::default(), death: Arc::default() };
        let ours = actor.clone();
        // Each life has a runtime of its own, which takes all of its connections with it.
        std::thread::spawn(move || {
            while !ours.notes().is_over {
                ours.notes().lives += 1;
                let life = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
                life.block_on(async {
                    tokio::spawn(
                        ours.clone().serve(way, TcpListener::from_std(socket.try_clone().unwrap()).unwrap()),
                    );
                    ours.death.notified().await;
                });
            }
        });
        let keys = match way {
            Way::Stdio => format!(
                "command = {:?}\nargs = {}",
                server("MCP_NODE"),
                json!(["-e", BRIDGE, port.to_string()])
            ),
            Way::Http => format!("url = 'http://127.0.0.1:{port}/mcp'\ntoken = '{TOKEN}'"),
        };
        Self { keys: keys + "\nstartup_wait = '1m'\n", actor }
    }

    pub fn notes(&self) -> MutexGuard<'_, Notes> {
        self.actor.notes()
    }

    pub fn offer(&self, tools: impl IntoIterator<Item = Value>) {
        self.actor.tools.send_replace(tools.into_iter().collect());
    }

    pub async fn restart(&self) {
        let lives = self.notes().lives;
        self.actor.death.notify_one();
        eventually("its next life", async || (self.notes().lives > lives).then_some(())).await;
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        self.notes().is_over = true;
        self.actor.death.notify_one();
    }
}

impl Actor {
    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    async fn serve(self, way: Way, socket: TcpListener) {
        if way == Way::Http {
            let (actor, sessions) = (self.clone(), Arc::new(LocalSessionManager::default()));
            let service = StreamableHttpService::new(move || Ok(actor.clone()), sessions, Default::default());
            let routes =
                axum::Router::new().nest_service("/mcp", service).layer(from_fn_with_state(self, front));
            return axum::serve(socket, routes).await.unwrap();
        }
        while let Ok((stream, _)) = socket.accept().await {
            let opening = ServiceExt::serve(self.clone(), stream);
            tokio::spawn(async { opening.await.ok()?.waiting().await.ok() });
        }
    }
}

async fn front(State(actor): State<Actor>, request: Request, next: Next) -> Response {
    if request.headers().get("authorization").is_none_or(|given| *given != format!("Bearer {TOKEN}")) {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    let (head, body) = request.into_parts();
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
    let status = actor.notes().status.take_if(|_| String::from_utf8_lossy(&body).contains("tools/call"));
    let response = next.run(Request::from_parts(head, body.into())).await;
    let Some(status) = status else { return response };
    axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap();
    StatusCode::from_u16(status).unwrap().into_response()
}

impl ServerHandler for Actor {
    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        let is_older = self.era == Era::Older;
        vec![if is_older { ProtocolVersion::V_2025_06_18 } else { ProtocolVersion::V_2026_07_28 }].into()
    }

    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().enable_tool_list_changed().build())
            .with_protocol_version(self.supported_protocol_versions()[0].clone())
    }

    fn accepted_subscription_filter(&self, wanted: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(wanted.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let mut tools = self.tools.subscribe();
        while tools.changed().await.is_ok() && context.sink().notify_tool_list_changed().await.is_ok() {}
        Ok(())
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let mut tools = self.tools.subscribe();
        tokio::spawn(async move {
            while tools.changed().await.is_ok() && context.peer.notify_tool_list_changed().await.is_ok() {}
        });
    }

    /// The second page's cursor is the empty string.
    async fn list_tools(
        &self,
        page: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let (number, all) = (page.and_then(|it| it.cursor).map_or(0, |it| it.len() + 1), self.tools.borrow());
        self.notes().lists += usize::from(number == 0);
        let size = PAGE.max(all.len() / 5);
        let tools =
            all.iter().skip(number * size).take(size).map(|it| serde_json::from_value(it.clone()).unwrap());
        let mut page = ListToolsResult::with_all_items(tools.collect()).with_ttl_ms(300_000);
        page.next_cursor = ((number + 1) * size < all.len()).then(|| ".".repeat(number));
        Ok(page)
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let args = json!(call.arguments);
        let says = |text: &str| json!({ "content": [{ "type": "text", "text": text }] });
        let mut result = says(args["say"].as_str().unwrap_or(&call.name));
        match args["then"].as_str().unwrap_or_default() {
            "refuse" => return Err(ErrorData::invalid_params("No such project", None)),
            "continue" if call.request_state.is_none() => {
                return Ok(InputRequiredResult::from_request_state("halfway").into());
            }
            then => {
                self.notes().calls.push(call.name.to_string());
                match then {
                    "fail" => result["isError"] = true.into(),
                    "break" => return Err(ErrorData::internal_error("Disk on fire", None)),
                    "flood" => result = says(&"é".repeat(1 << 20)),
                    "hang" => {
                        context.ct.cancelled().await;
                        self.notes().cancelled += 1;
                    }
                    "die" => {
                        self.death.notify_one();
                        std::future::pending().await
                    }
                    _ => {}
                }
            }
        }
        let mut result: CallToolResult = serde_json::from_value(result).unwrap();
        result.result_type = CallToolResult::success(Vec::new()).result_type;
        Ok(result.into())
    }
}
