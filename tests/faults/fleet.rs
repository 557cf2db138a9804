//! The nodes' processes, kept running as a service manager would, and the record of what was done to them.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};

use chrono::{DateTime, Utc};
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};

use crate::support::eventually;

#[derive(Default)]
pub struct Fleet(Mutex<State>);

#[derive(Default)]
struct State {
    nodes: Vec<Node>,
    history: History,
}

#[derive(Clone, Default)]
pub struct History {
    pub kills: Vec<Outage>,
    pub freezes: Vec<Outage>,
    /// The logs of nodes that were ready and then exited unasked.
    pub collapses: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct Outage {
    pub node: usize,
    pub from: DateTime<Utc>,
    pub until: DateTime<Utc>,
}

struct Node {
    command: Command,
    /// Each life has a log of its own, named after this.
    stem: PathBuf,
    lives: usize,
    process: Option<Child>,
    /// Known once it is ready.
    url: Option<String>,
    is_frozen: bool,
}

impl Node {
    fn log_path(&self) -> PathBuf {
        self.stem.with_extension(format!("{:04}.log", self.lives))
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.log_path()).unwrap_or_default()
    }

    /// Any process before it is killed by being dropped.
    fn start(&mut self) {
        (self.process, self.url, self.lives) = (None, None, self.lives + 1);
        let log = std::fs::File::create(self.log_path()).unwrap();
        self.process = Some(self.command.stderr(log).spawn().unwrap());
    }

    fn signal(&self, signal: Signal) {
        let pid = self.process.as_ref().and_then(Child::id).unwrap();
        kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
    }
}

impl Fleet {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    pub fn add(&self, command: Command, stem: PathBuf) {
        let mut node = Node { command, stem, lives: 0, process: None, url: None, is_frozen: false };
        node.start();
        self.state().nodes.push(node);
    }

    pub fn history(&self) -> History {
        self.state().history.clone()
    }

    /// Notices who has become ready, and restarts who has exited, as one does that starts with no database.
    pub fn tend(&self) {
        let State { nodes, history } = &mut *self.state();
        for node in nodes {
            if node.process.as_mut().is_some_and(|process| process.try_wait().unwrap().is_some()) {
                history.collapses.extend(node.url.is_some().then(|| node.log()));
                node.start();
            } else if node.process.is_some() && node.url.is_none() {
                let log = node.log();
                let url = log.split_once("ready on ").and_then(|(_, rest)| rest.split_once(['\n', '"']));
                node.url = url.map(|(url, _)| url.into());
            }
        }
    }

    /// The nodes that are ready and not frozen, each with its URL.
    pub fn working(&self) -> Vec<(usize, String)> {
        let state = self.state();
        let thawed = state.nodes.iter().enumerate().filter(|(_, node)| !node.is_frozen);
        thawed.filter_map(|(at, node)| Some((at, node.url.clone()?))).collect()
    }

    pub async fn all_ready(&self) {
        let count = self.state().nodes.len();
        eventually("the nodes to be ready", async || (self.working().len() == count).then_some(())).await;
    }

    pub fn kill_all(&self) {
        let count = self.state().nodes.len();
        (0..count).for_each(|node| self.kill(node));
    }

    /// SIGKILL, and a new process. A kill counts only if the node was at work.
    pub fn kill(&self, node: usize) {
        let State { nodes, history } = &mut *self.state();
        if nodes[node].is_frozen || nodes[node].process.is_none() {
            return;
        }
        let now = Utc::now();
        if nodes[node].url.is_some() || nodes[node].log().contains("ready on ") {
            history.kills.push(Outage { node, from: now, until: now });
        }
        nodes[node].start();
    }

    pub fn is_any_frozen(&self) -> bool {
        self.state().nodes.iter().any(|node| node.is_frozen)
    }

    /// SIGSTOP now, and SIGCONT once the future has run for so long.
    pub fn freeze(
        self: &std::sync::Arc<Self>,
        node: usize,
        span: std::time::Duration,
    ) -> impl Future<Output = ()> + use<> {
        let (fleet, from) = (self.clone(), Utc::now());
        let set = move |fleet: &Self, is_frozen| {
            let node = &mut fleet.state().nodes[node];
            node.signal(if is_frozen { Signal::STOP } else { Signal::CONT });
            node.is_frozen = is_frozen;
        };
        set(self, true);
        async move {
            tokio::time::sleep(span).await;
            fleet.state().history.freezes.push(Outage { node, from, until: Utc::now() });
            set(&fleet, false);
        }
    }

    /// SIGTERM. Says whether it exited well. It stays down until it is [revived](Self::revive).
    pub async fn terminate(&self, node: usize) -> bool {
        let mut process = {
            let node = &mut self.state().nodes[node];
            node.signal(Signal::TERM);
            node.url = None;
            node.process.take().unwrap()
        };
        eventually("the node to exit", async || process.try_wait().unwrap()).await.success()
    }

    pub fn revive(&self, node: usize) {
        self.state().nodes[node].start();
    }

    pub fn disband(&self) {
        self.state().nodes.iter_mut().for_each(|node| node.process = None);
    }
}
