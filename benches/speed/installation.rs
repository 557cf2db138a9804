//! One node on a database of its own, with agents that each answer a webhook.

use std::ops::Deref;
use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Child;

use crate::outside::{NUMBER, Outside, kilobyte};
use crate::support::world::{WEBHOOK_TOKEN, World, http};

pub const AGENTS: usize = 100;
/// How many wake-ups are under way at once, for the peers too.
const AT_ONCE: usize = 64;

pub struct Installation {
    world: World,
    pub outside: Outside,
    client: reqwest::Client,
    sent: AtomicUsize,
}

pub struct Node {
    process: Child,
    url: String,
}

impl Deref for Installation {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Installation {
    /// `sections` are added to `steward.toml`.
    pub async fn new(sections: &str) -> Self {
        let (world, outside) = (World::new().await, Outside::start().await);
        assert_eq!(world.column("show fsync").await, ["on"], "commits have to be durable");
        let (url, mut settings) = (outside.url(), String::from("listen = '127.0.0.1:0'\n"));
        settings += &*format!("[models.default]\nprovider = 'openai'\nmodel = 'instant'\nurl = '{url}/v1'\n");
        settings += "price = { input = 1, output = 5 }\n";
        for agent in 0..AGENTS {
            settings += &*format!("[webhooks.hook{agent}]\ntoken = '{WEBHOOK_TOKEN}'\ntrust = 'member'\n");
            let grants = format!("grants: {{ allow: http.get, scope: '{url}' }}");
            let keys = format!("on: webhook.hook{agent}\n{grants}\nbudget: {{ usd: 1000/day }}");
            world.define(&format!("agent{agent}"), &keys);
        }
        std::fs::write(world.path("steward.toml"), settings + sections).unwrap();
        Self { world, outside, client: http(), sent: AtomicUsize::new(0) }
    }

    /// Starts a node, which logs as it does by default.
    pub async fn node(&self) -> Node {
        let mut process = self.command(self.dir.path()).arg("run").stderr(Stdio::piped()).spawn().unwrap();
        let (mut log, mut line) = (BufReader::new(process.stderr.take().unwrap()), String::new());
        while !line.contains("ready on ") {
            assert!(log.read_line(&mut line).await.unwrap() > 0, "the node has exited:\n{line}");
        }
        tokio::spawn(async move { tokio::io::copy(&mut log, &mut tokio::io::sink()).await });
        Node { process, url: line.split_whitespace().next_back().unwrap().into() }
    }

    /// Sends an agent an event, and gives its number.
    pub async fn wake(&self, node: &Node, agent: usize) -> usize {
        let number = self.sent.fetch_add(1, Ordering::Relaxed);
        let request = self.client.post(format!("{}/hooks/hook{agent}", node.url)).bearer_auth(WEBHOOK_TOKEN);
        let request = request.json(&json!({ "text": format!("{NUMBER}{number} {}", kilobyte()) }));
        request.send().await.unwrap().error_for_status().unwrap();
        number
    }

    /// Has so many wake-ups run, spread over the agents, and says how many that was in a second.
    pub async fn rate(&self, node: &Node, wakeups: usize) -> f64 {
        let (before, started) = (self.outside.seen().conclusions, Instant::now());
        let first_task = self.column("select coalesce(max(id), 0)::text from task").await.remove(0);
        let send = |at: usize| async move {
            while before + at >= self.outside.seen().conclusions + AT_ONCE {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            self.wake(node, at % AGENTS).await
        };
        futures_util::stream::iter(0..wakeups).map(send).buffer_unordered(8).count().await;
        let converged = format!("task where id > {first_task} and wakeup = 1 and state = 'converged'");
        while self.outside.seen().conclusions < before + wakeups
            || self.count(&converged).await < wakeups as i64
        {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        let took = started.elapsed();
        let reads = format!("action where task > {first_task} and tool = 'http.get' and state = 'succeeded'");
        assert_eq!(self.count(&reads).await, 2 * wakeups as i64);
        wakeups as f64 / took.as_secs_f64()
    }

    /// The processor time of this database's server processes.
    pub async fn database_time(&self) -> Duration {
        let pids =
            self.column("select pid::text from pg_stat_activity where datname = current_database()").await;
        pids.iter().map(|pid| processor_time(pid)).sum()
    }
}

impl Node {
    pub fn processor_time(&self) -> Duration {
        processor_time(&self.process.id().unwrap().to_string())
    }

    pub fn resident_megabytes(&self) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id().unwrap())).unwrap();
        let kilobytes = status.split_once("VmRSS:").unwrap().1.split_whitespace().next().unwrap();
        kilobytes.parse::<f64>().unwrap() / 1024.0
    }

    pub async fn stop(mut self) {
        let pid = rustix::process::Pid::from_raw(self.process.id().unwrap() as i32).unwrap();
        rustix::process::kill_process(pid, rustix::process::Signal::TERM).unwrap();
        assert!(self.process.wait().await.unwrap().success());
    }
}

/// Linux counts it in hundredths of a second. A process that has just ended counts for nothing.
fn processor_time(pid: &str) -> Duration {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    let ticks = stat.rsplit(')').next().unwrap().split_whitespace().skip(11).take(2);
    Duration::from_millis(ticks.map(|it| 10 * it.parse::<u64>().unwrap()).sum())
}
