//! Stands between Steward and Postfix, to lose the answer to a mail.

use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::setting;

/// The traffic is encrypted, but only a mail is longer than this with no answer in between.
const MAIL_BYTES: usize = 3000;

type Trap = Arc<Mutex<Option<oneshot::Sender<()>>>>;

/// Dropping it cuts its connections.
pub struct Relay {
    port: u16,
    trap: Trap,
    _server: JoinSet<()>,
}

impl Relay {
    pub async fn start() -> Self {
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, trap, mut server) = (socket.local_addr().unwrap().port(), Trap::default(), JoinSet::new());
        let shared = trap.clone();
        server.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = socket.accept().await {
                connections.spawn(pass_on(client, shared.clone()));
            }
        });
        Self { port, trap, _server: server }
    }

    /// The line for [`Mail::config_with`](super::Mail::config_with).
    pub fn setting(&self) -> String {
        format!("smtp = 'smtp://127.0.0.1:{}'", self.port)
    }

    /// The next long mail is taken, and Steward never hears so. The future resolves once it is taken.
    pub fn withhold_verdict(&self) -> impl Future<Output = ()> + use<> {
        let (moment, reached) = oneshot::channel();
        *self.trap.lock().unwrap() = Some(moment);
        async { reached.await.unwrap() }
    }
}

async fn pass_on(mut client: TcpStream, trap: Trap) -> std::io::Result<()> {
    let mut server = TcpStream::connect(format!("127.0.0.1:{}", setting("SMTP"))).await?;
    let (mut up, mut down, mut unanswered) = ([0; 4096], [0; 4096], 0);
    loop {
        tokio::select! {
            count = client.read(&mut up) => {
                let count @ 1.. = count? else { return Ok(()) };
                unanswered += count;
                server.write_all(&up[..count]).await?;
            }
            count = server.read(&mut down) => {
                let count @ 1.. = count? else { return Ok(()) };
                let sprung = trap.lock().unwrap().take_if(|_| unanswered > MAIL_BYTES);
                if let Some(moment) = sprung {
                    moment.send(()).ok();
                    return std::future::pending().await;
                }
                unanswered = 0;
                client.write_all(&down[..count]).await?;
            }
        }
    }
}
