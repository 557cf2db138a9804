//! The allow-list, and the secrets that the proxy adds.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, mpsc};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;

use super::{Shop, output, run};
use crate::support::web::Web;
use crate::support::world::{ran, steward};
use crate::support::{assert_has, assert_lacks};

fn host(web: &Web) -> String {
    web.url("").replace("http://", "")
}

/// Answers this many requests over TLS, under the shop's `ca.pem`. Gives its port, and the head of each request.
fn serve_tls(shop: &Shop, requests: usize) -> (u16, mpsc::Receiver<String>) {
    let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    let leaf =
        "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost";
    for args in [
        format!("{new} -subj /CN=test-ca -keyout ca.key -out ca.pem"),
        format!("{new} -subj /CN=localhost -keyout key.pem -out cert.pem {leaf}"),
    ] {
        let made =
            std::process::Command::new("openssl").current_dir(shop.dir.path()).args(args.split(' ')).output();
        assert!(made.unwrap().status.success());
    }
    let chain = vec![CertificateDer::from_pem_file(shop.path("cert.pem")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(shop.path("key.pem")).unwrap();
    let config =
        rustls::ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = Arc::new(config.with_single_cert(chain, key).unwrap());
    let (listener, (heard, heads)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for client in listener.incoming().take(requests) {
            let mut stream = rustls::StreamOwned::new(
                rustls::ServerConnection::new(config.clone()).unwrap(),
                client.unwrap(),
            );
            let head =
                BufReader::new(&mut stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
            heard.send(head.collect::<Vec<_>>().join("\n").to_lowercase()).unwrap();
            stream
                .write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 7\r\nconnection: close\r\n\r\npackage")
                .unwrap();
        }
    });
    (port, heads)
}

#[tokio::test]
async fn only_listed_hosts_are_reached_and_what_they_say_taints() {
    for backend in ["bubblewrap", "gvisor"] {
        let (shop, unlisted) = (Shop::new("").await, Web::start().await);
        shop.configure(&format!("[sandbox]\nbackend = '{backend}'\nallow = '{}'", host(&shop.web)));
        shop.start().await;
        let (listed, other) = (shop.web.url(""), unlisted.url("/canary"));
        let turn = [
            run(&format!("curl -s {other}")),
            run(&format!("curl -s --proxytunnel {other}")),
            run(&format!("curl -sm 5 --noproxy '*' {other}")),
        ];
        let [plain, tunnel, direct] = shop.work(turn).await;
        assert_has(&output(&plain), "was refused: it is not on the allow-list");
        assert_has(&tunnel, "was refused: it is not on the allow-list");
        assert_has(&direct, "exited with 7");
        assert_eq!(shop.count("task where tainted_by is null").await, 1);

        let turn = [
            run(&format!("curl -s --proxytunnel -d body {listed}/say?hello")),
            run(&format!("curl -sL {listed}/redirect?{other}")),
        ];
        let [reached, redirected] = shop.work(turn).await;
        assert_eq!(output(&reached), "hello");
        assert_has(&redirected, "it is not on the allow-list");
        assert_eq!(shop.web.requests(), ["POST /say body", "GET /redirect"]);
        assert!(unlisted.requests().is_empty());
        assert_eq!(shop.count("task where tainted_by = 'http:127.0.0.1'").await, 1);
    }
}

#[tokio::test]
async fn a_task_that_has_read_something_private_reaches_a_listed_host_only_with_leave() {
    let shop = Shop::new("").await;
    shop.configure("[sandbox]\nbackend = 'bubblewrap'\n[places]\n'terminal:chat' = 'team'");
    shop.dev(&format!("workspace: {{ allow: '{}' }}\ngrants: {{ allow: workspace.run }}", host(&shop.web)));
    shop.start().await;
    let command = format!("curl -s {}", shop.web.url("/say?hello"));
    let [withheld] = shop.work([run(&command)]).await;
    assert_has(&withheld, "this task has read something that the host may not see");

    shop.model.calls("workspace_run", json!({ "command": command, "disclose": true }));
    assert_has(&shop.chat("Ask, then.").await, "able to send what it holds to the hosts on its list");
    assert!(shop.web.requests().is_empty());
    shop.model.says("Done.");
    shop.chat("approve A-1").await;
    let [allowed] = shop.results();
    assert_has(&allowed, "hello");
}

#[tokio::test]
async fn a_secret_is_added_on_the_way_out_beneath_its_url_and_not_for_a_tainted_task() {
    let shop = Shop::new("").await;
    let (port, heads) = serve_tls(&shop, 3);
    let url = format!("https://localhost:{port}");
    shop.configure(&format!(
        "[sandbox]\nbackend = 'bubblewrap'\nallow = 'localhost:{port}'\nca_file = 'ca.pem'\n\
         [sandbox.secrets.registry]\nurl = '{url}/team/'\ntoken = 'canary-secret'\n\
         [sandbox.secrets.anyone]\nurl = '{url}'\ntoken = 'open-key'\nheader = 'X-Key'\ntainted = 'ok'\n\
         [sandbox.secrets.others]\nurl = '{url}'\ntoken = 'their-key'\nheader = 'X-Theirs'\nagents = 'release'"
    ));
    shop.start().await;
    let fetch = format!("curl -sS -H 'Host: other.test' {url}/team/a {url}/other");
    let [fetched] =
        shop.work([run(&format!("{fetch}; env | grep -c canary; grep -rl canary /run/proxy; true"))]).await;
    assert_eq!(output(&fetched), "packagepackage0");
    let beneath = heads.try_recv().unwrap();
    assert_has(&beneath, "authorization: bearer canary-secret");
    assert_has(&beneath, &format!("host: localhost:{port}"));
    assert_lacks(&beneath, "their-key");
    assert_lacks(&heads.try_recv().unwrap(), "authorization");

    // The host is not trusted, so the task is tainted by now.
    let [tainted] = shop.work([run(&format!("curl -sS {url}/team/a"))]).await;
    assert_eq!(output(&tainted), "package");
    let head = heads.try_recv().unwrap();
    assert_lacks(&head, "authorization");
    assert_has(&head, "x-key: open-key");
}

#[tokio::test]
async fn check_refuses_a_secret_that_is_for_nobody() {
    let shop = Shop::new("").await;
    let check = async |agents: &str| {
        let secret = "[sandbox.secrets.npm]\nurl = 'https://npm.acme.example'\ntoken = 'canary-secret'";
        shop.configure(&format!("{secret}\nagents = {agents}"));
        ran(steward(shop.dir.path()).arg("check"), "").await
    };
    assert!(check("'dev'").await.ok);
    for (agents, why) in [("['dev', 'devv']", "unknown agent `devv`"), ("[]", "`agents` names nobody")] {
        let checked = check(agents).await;
        assert!(!checked.ok);
        assert_has(&checked.err, why);
    }
}

#[tokio::test]
async fn what_a_private_host_sent_is_as_private_from_the_cache() {
    let shop = Shop::new("").await;
    let host = host(&shop.web);
    shop.configure(&format!(
        "[sandbox]\nbackend = 'bubblewrap'\nallow = '{host}'\n\
         [places]\n'http:http://{host}' = 'team'"
    ));
    let settings = std::fs::read_to_string(shop.path("steward.toml")).unwrap();
    std::fs::write(shop.path("steward.toml"), format!("trusted = 'http:127.0.0.1'\n{settings}")).unwrap();
    shop.start().await;
    shop.work([run(&format!("curl -s {} >/cache/package", shop.web.url("/say?internal")))]).await;

    shop.chat("new").await;
    let [cached] = shop.work([run("cat /cache/package")]).await;
    assert_eq!(output(&cached), "internal");
    assert_eq!(shop.count(r#"workspace where contents ->> 'audience' = 'team'"#).await, 2);
    assert_eq!(shop.count(r#"artifact where audience <> '"team"'"#).await, 0);
}
