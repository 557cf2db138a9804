//! Just enough IMAP and SMTP to play the people. It shares no code with the adapter under test.

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::setting;

struct Wire(BufReader<TcpStream>);

impl Wire {
    /// Connects, and reads the greeting.
    async fn open(port: &str) -> Self {
        let stream = TcpStream::connect(format!("127.0.0.1:{}", setting(port))).await.unwrap();
        stream.set_nodelay(true).unwrap();
        let mut wire = Self(BufReader::new(stream));
        wire.line().await;
        wire
    }

    async fn send(&mut self, line: &[u8]) {
        self.0.write_all(&[line, b"\r\n"].concat()).await.unwrap();
    }

    async fn line(&mut self) -> String {
        let mut line = String::new();
        assert_ne!(self.0.read_line(&mut line).await.unwrap(), 0, "the mail server hung up");
        line.trim_end().to_owned()
    }
}

/// Hands a mail to Postfix as another domain's server would, and returns its queue id.
pub async fn submit(from: &str, to: &str, mail: &str) -> String {
    let mut wire = Wire::open("MX").await;
    let data = format!("{}.", mail.replace("\n.", "\n.."));
    let mut answer = String::new();
    for line in
        ["HELO client.test", &format!("MAIL FROM:<{from}>"), &format!("RCPT TO:<{to}>"), "DATA", &data]
    {
        wire.send(line.as_bytes()).await;
        answer = wire.line().await;
        assert!(answer.starts_with(['2', '3']), "Postfix said: {answer}");
    }
    wire.send(b"QUIT").await;
    answer.rsplit(' ').next().unwrap().to_owned()
}

pub struct Imap(Wire);

#[derive(Default)]
pub struct Answer {
    pub lines: Vec<String>,
    pub literals: Vec<Vec<u8>>,
}

impl Imap {
    pub async fn login(address: &str) -> Self {
        let mut imap = Self(Wire::open("IMAP").await);
        imap.run(&format!("LOGIN {address} {}", setting("PASSWORD"))).await;
        imap
    }

    pub async fn run(&mut self, command: &str) -> Answer {
        self.exchange(command.as_bytes()).await
    }

    pub async fn append(&mut self, folder: &str, mail: &[u8]) {
        self.exchange(&[format!("APPEND {folder} {{{}+}}\r\n", mail.len()).as_bytes(), mail].concat()).await;
    }

    /// The UIDs in the inbox that match, in order of arrival.
    pub async fn search(&mut self, criteria: &str) -> Vec<u32> {
        self.search_in("INBOX", criteria).await
    }

    pub async fn search_in(&mut self, folder: &str, criteria: &str) -> Vec<u32> {
        self.run(&format!("EXAMINE {folder}")).await;
        let answer = self.run(&format!("UID SEARCH {criteria}")).await;
        let found = answer.lines.iter().find_map(|line| line.strip_prefix("* SEARCH")).unwrap();
        found.split_whitespace().map(|uid| uid.parse().unwrap()).collect()
    }

    pub async fn fetch(&mut self, uid: u32) -> Vec<u8> {
        self.run(&format!("UID FETCH {uid} BODY.PEEK[]")).await.literals.remove(0)
    }

    async fn exchange(&mut self, command: &[u8]) -> Answer {
        self.0.send(&[b"t ", command].concat()).await;
        let mut answer = Answer::default();
        loop {
            let line = self.0.line().await;
            if let Some(status) = line.strip_prefix("t ") {
                assert!(status.starts_with("OK"), "Dovecot said: {status}");
                return answer;
            }
            if let Some((_, length)) = line.strip_suffix('}').and_then(|line| line.rsplit_once('{')) {
                let mut literal = vec![0; length.parse().unwrap()];
                self.0.0.read_exact(&mut literal).await.unwrap();
                answer.literals.push(literal);
            }
            answer.lines.push(line);
        }
    }
}
