//! Webhooks in, and requests out to a web server on loopback.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, HeaderName, Method, StatusCode, Uri};
use axum::response::IntoResponse;
use serde_json::{Value, json};
use steward_api::{Attempt, Channel, Fault, Host, Receipt, Request, Standing, Tool, Trust};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket};

use crate::support::seam::{MemoryInbox, attempt, call};

const TOKEN: (&str, &str) = ("Authorization", "bearer sesame");

fn webhooks(config: &str) -> Result<Channel, String> {
    let configs = toml::from_str(config).map_err(|error| error.to_string())?;
    steward_http::webhooks(configs, &mut Host::new("steward", ".".as_ref()))
}

async fn deliver(inbox: &MemoryInbox, method: &str, headers: &[(&str, &str)], body: &str) -> (u16, Value) {
    let mut request = Request::new(body.to_owned().into());
    *request.method_mut() = method.parse().unwrap();
    for (name, value) in headers {
        request.headers_mut().insert(name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
    }
    let channel = webhooks("alerts = { token = 'sesame', trust = 'member' }").unwrap();
    let response = channel.hooks["alerts"].receive(request, inbox).await;
    (response.status().as_u16(), serde_json::from_str(response.body()).unwrap())
}

#[tokio::test]
async fn each_delivery_is_an_event_in_a_place_of_its_own_unless_its_key_is_known() {
    let inbox = MemoryInbox::default();
    let keyed = [TOKEN, ("Idempotency-Key", "disk/1")];
    for (headers, duplicate) in [(&keyed[..], false), (&keyed, true), (&[TOKEN], false), (&[TOKEN], false)] {
        let (status, answer) = deliver(&inbox, "POST", headers, "\u{feff}{\"disk\": \"full\"}\r\n").await;
        assert_eq!((status, &answer["duplicate"]), (202, &json!(duplicate)));
    }
    deliver(&inbox, "POST", &[TOKEN], &json!("é".repeat(9000)).to_string()).await;

    let [first, second, third, long] = &inbox.received().events[..] else { panic!("not four events") };
    assert_eq!((&*first.kind, &*first.resource, first.trust), ("webhook.alerts", "alerts", Trust::Member));
    assert_eq!(first.data, json!({ "disk": "full" }));
    assert_eq!(first.summary, "The webhook alerts received:\n{\"disk\":\"full\"}");
    assert!(first.place.as_str().starts_with("webhook:alerts/") && second.place != third.place);
    assert!(long.summary.len() < 4100 && long.summary.ends_with("(cut from 18002 bytes)"));
}

#[tokio::test]
async fn a_delivery_that_is_not_stored_is_told_why() {
    let inbox = MemoryInbox::default();
    let nested = |depth| "[".repeat(depth) + "]".repeat(depth).as_str();
    for (method, header, body, status, why) in [
        ("GET", TOKEN, "{}".into(), 405, "only POST"),
        ("POST", ("X-Token", "sesame"), "{}".into(), 401, "Authorization: Bearer"),
        ("POST", ("Authorization", "Bearer sesam"), "{}".into(), 401, "token is wrong"),
        ("POST", TOKEN, "disk=full".into(), 400, "not JSON: expected value at line 1"),
        ("POST", TOKEN, nested(65), 400, "nested more than 64"),
        ("POST", TOKEN, nested(100_000), 400, "nested more than 64"),
        ("POST", TOKEN, " ".repeat(2 << 20), 413, "over 1048576 bytes"),
    ] {
        let (got, answer) = deliver(&inbox, method, &[header], &body).await;
        assert!(got == status && answer["error"].as_str().unwrap().contains(why), "{got} {answer}");
    }
    inbox.received().down = true;
    assert_eq!(deliver(&inbox, "POST", &[TOKEN], "{}").await.0, 503);
    assert!(inbox.received().events.is_empty());
}

#[test]
fn a_mistake_in_a_webhook_section_is_named() {
    assert!(webhooks("'a/b' = { token = 't' }").err().unwrap().contains("`webhooks.a/b`"));
    assert!(webhooks("a = { token = 't', trusts = 'member' }").err().unwrap().contains("`trusts`"));
}

/// Answers `/STATUS?LOCATION` as it is told to, and keeps a line about each request.
struct Site {
    url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Site {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let site =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = site.requests.clone();
        let answer = async move |method: Method, uri: Uri, headers: HeaderMap, body: String| {
            let kind = headers.get("content-type").map_or("", |kind| kind.to_str().unwrap());
            requests.lock().unwrap().push(format!("{method} {} {kind} {body}", uri.path()).trim().into());
            match uri.path() {
                "/latin" => {
                    ([("content-type", "text/plain; charset=ISO-8859-1")], &b"caf\xe9"[..]).into_response()
                }
                "/large" => "x".repeat(1 << 20).into_response(),
                "/loop" => (StatusCode::FOUND, [("location", "loop")]).into_response(),
                path => {
                    let headers = [("location", uri.query().unwrap_or_default()), ("retry-after", "7")];
                    (path[1..].parse().unwrap_or(StatusCode::OK), headers, "hello").into_response()
                }
            }
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        site
    }

    async fn get(&self, path: &str) -> Result<Receipt, Fault> {
        perform("http.get", json!({ "url": format!("{}{path}", self.url) })).await
    }

    async fn post(&self, path: &str, body: Value) -> Result<Receipt, Fault> {
        perform("http.post", json!({ "url": format!("{}{path}", self.url), "body": body })).await
    }

    fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

fn tool(name: &str) -> Arc<dyn Tool> {
    steward_http::tools().tools.into_iter().find(|tool| tool.spec().name == name).unwrap()
}

/// Under a gate that keeps `/private` out of scope.
async fn perform(name: &str, args: Value) -> Result<Receipt, Fault> {
    let allows =
        Arc::new(|args: &Value| args["url"].as_str().unwrap().parse::<Uri>().unwrap().path() != "/private");
    tool(name).perform(&call(args), &Attempt { allows, ..attempt() }).await
}

#[test]
fn a_url_has_one_spelling() {
    let resources = |url: &str| tool("http.get").resources(&json!({ "url": url }));
    for url in [
        " HTTPS://Example.TEST.:443/admin#top",
        "https://example.test/docs/../%61dmin?",
        "https://example.test/docs/%2e%2E/./admin",
        "https://example.test\\admin",
    ] {
        assert_eq!(resources(url).unwrap(), ["https://example.test/admin"]);
    }
    assert_eq!(
        resources("http://[::ffff:7f00:1]/%c3%a9/?%61=%2f").unwrap(),
        ["http://127.0.0.1/%C3%A9/?a=%2F"]
    );
    for path in ["//admin", "/docs/..%2Fadmin", "/docs/..;/admin", "/admin;v=1", "/%5Cadmin"] {
        let url = format!("https://example.test{path}");
        assert_eq!(resources(&url).unwrap(), [&url, "https://example.test/admin"]);
    }
    for (url, why) in
        [("example.test", "https://"), ("file:///a", "https://"), ("http://a@b.test", "user name")]
    {
        assert!(resources(url).unwrap_err().to_string().contains(why), "{url}");
    }
}

#[tokio::test]
async fn a_page_is_a_strangers_text_of_bounded_size() {
    let site = Site::start().await;
    let page = site.get("/latin").await.unwrap();
    assert_eq!((&page.data["body"], &page.data["note"]), (&json!("café"), &Value::Null));
    assert_eq!(
        (&*page.authors[0].account.name, &page.authors[0].standing),
        ("127.0.0.1", &Standing::Outsider)
    );

    let large = site.get("/large").await.unwrap().data;
    assert_eq!(large["body"].as_str().unwrap().len(), 65536);
    assert_eq!(large["note"], "the body was cut after 65536 bytes");

    assert_eq!(site.get("/404").await.unwrap().data["status"], 404);
    for busy in ["/429", "/503"] {
        let Err(Fault::Retry { after, .. }) = site.get(busy).await else { panic!("{busy} is not retried") };
        assert_eq!(after, Some(Duration::from_secs(7)));
    }
}

#[tokio::test]
async fn every_redirect_must_be_in_scope() {
    let site = Site::start().await;
    assert_eq!(site.get("/301?/307?/public").await.unwrap().data["url"], format!("{}/public", site.url));
    assert_eq!(site.take_requests(), ["GET /301", "GET /307", "GET /public"]);

    let refused = site.get("/301?/302?/a/../private").await;
    assert!(matches!(refused, Err(Fault::Refused(why)) if why.contains("out of scope")));
    assert_eq!(site.take_requests(), ["GET /301", "GET /302"]);

    assert_eq!(site.get("/loop").await, Err(Fault::refused("gave up after 10 redirects")));
}

#[tokio::test]
async fn a_post_sends_what_its_approver_saw() {
    let site = Site::start().await;
    for (body, sent) in [
        (json!({ "a": 1 }), r#"application/json {"a":1}"#),
        (json!("[1, 2]"), "application/json [1, 2]"),
        (json!("hi"), "text/plain; charset=utf-8 hi"),
    ] {
        assert_eq!(site.post("/201", body).await.unwrap().data["body"], "hello");
        assert_eq!(site.take_requests(), [format!("POST /201 {sent}")]);
    }
    let preview = tool("http.post").preview(&json!({ "url": site.url, "body": "```\n@all" })).await.unwrap();
    assert_eq!(preview.text, format!("POST to `{}/`\n\n````\n```\n@all\n````", site.url));
}

#[tokio::test]
async fn a_post_is_sent_once_whatever_the_answer() {
    let site = Site::start().await;
    let post = async |path| site.post(path, json!(1)).await;
    assert_eq!(post("/303?/done").await.unwrap().data["redirected_to"]["body"], "hello");
    assert_eq!(site.take_requests(), ["POST /303 application/json 1", "GET /done"]);

    let note = post("/303?/private").await.unwrap().data["note"].to_string();
    assert!(note.contains("the POST was sent") && note.contains("out of scope"), "{note}");
    assert!(matches!(post("/307?/moved").await, Err(Fault::Refused(why)) if why.contains("not sent on")));
    assert!(matches!(post("/429").await, Err(Fault::Refused(why)) if why.contains("429")));
    assert!(matches!(post("/502").await, Err(Fault::Unknown(_))));
    assert_eq!(site.take_requests().len(), 4);

    assert_eq!(post("/303?/503").await.unwrap().data["status"], 303, "a retry would post again");
}

#[tokio::test]
async fn a_post_is_in_doubt_only_between_leaving_and_its_status() {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let args = json!({ "url": format!("http://{}", socket.local_addr().unwrap()), "body": "$" });
    assert!(matches!(perform("http.post", args.clone()).await, Err(Fault::Retry { .. })));

    let listener = socket.listen(1).unwrap();
    let late = Attempt { deadline: Instant::now(), ..attempt() };
    assert!(matches!(tool("http.post").perform(&call(args.clone()), &late).await, Err(Fault::Retry { .. })));

    let hang_up_after = async |answer: &str| {
        let serve = async {
            let (mut stream, _) = listener.accept().await.unwrap();
            while stream.read_u8().await.unwrap() != b'$' {}
            stream.write_all(answer.as_bytes()).await.unwrap();
        };
        tokio::join!(perform("http.post", args.clone()), serve).0
    };
    assert!(matches!(hang_up_after("").await, Err(Fault::Unknown(_))));
    let receipt = hang_up_after("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhal").await.unwrap();
    assert!(receipt.data["note"].as_str().unwrap().contains("broke off"));
}
