//! Keeps one server connected and its tools current, from its first use until it is dropped.
//!
//! All waiting on the server happens in one task of its own. Others read what that task last found.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use async_trait::async_trait;
use steward_api::{Attempt, Catalog, Fault, Tool, Trust};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::config::Settings;
use crate::connection::{Connection, OnChange};
use crate::listing::{self, Listing};
use crate::tool::Remote;

/// A launcher may first have to download the server.
const START_LIMIT: Duration = Duration::from_secs(120);
/// How long other work waits for a list that is known to have changed.
const CHANGE_WAIT: Duration = Duration::from_secs(2);
const BETWEEN_LISTS: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

type Tools = Arc<Mutex<Vec<Arc<dyn Tool>>>>;

pub struct Server {
    line: Arc<Line>,
    tools: Tools,
    /// Empty until it is first used.
    keeper: Mutex<JoinSet<Infallible>>,
}

/// What the keeper shares with those who call the server.
pub struct Line {
    pub settings: Arc<Settings>,
    link: watch::Sender<Link>,
    list: watch::Sender<Freshness>,
    relist: Notify,
}

#[derive(Clone)]
enum Link {
    Wanted,
    Up(Weak<Connection>),
    Down(String),
}

#[derive(Clone, Copy, Default)]
struct Freshness {
    /// A list is on its way, and worth waiting for until then.
    awaited: Option<Instant>,
    expires: Option<Instant>,
    /// How many changes the server has told of.
    changes: u64,
}

impl Server {
    pub fn new(settings: Arc<Settings>) -> Self {
        let (link, (list, relist)) = (watch::Sender::new(Link::Wanted), Default::default());
        let line = Arc::new(Line { settings, link, list, relist });
        Self { line, tools: Tools::default(), keeper: Mutex::default() }
    }

    /// Ends the servers that were made for this installation before, however long their channel is still
    /// held. Calls that have left finish first, and a server that stays in force starts again when it is used.
    pub fn supersede<'a>(installation: &Path, new: impl Iterator<Item = &'a Arc<Self>>) {
        static MADE: Mutex<Vec<(PathBuf, Weak<Server>)>> = Mutex::new(Vec::new());
        let mut made = MADE.lock().expect("no holder panics");
        made.retain(|(_, server)| server.strong_count() > 0);
        for old in made.iter().filter(|(of, _)| of == installation).filter_map(|(_, old)| old.upgrade()) {
            let mut keeper = old.keeper.lock().expect("no holder panics");
            *keeper = JoinSet::new();
            old.line.list.send_replace(Freshness::default());
        }
        made.extend(new.map(|server| (installation.into(), Arc::downgrade(server))));
    }
}

#[async_trait]
impl Catalog for Server {
    async fn refresh(&self) {
        let line = &self.line;
        {
            let mut keeper = self.keeper.lock().expect("no holder panics");
            if keeper.is_empty() {
                line.list
                    .send_modify(|list| list.awaited = Some(Instant::now() + line.settings.startup_wait));
                keeper.spawn(line.clone().keep(self.tools.clone()));
            }
        }
        let Freshness { awaited, expires, .. } = *line.list.borrow();
        match awaited {
            Some(limit) if Instant::now() < limit => {
                timeout_at(limit, line.list.subscribe().wait_for(|list| list.awaited.is_none())).await.ok();
            }
            None if expires.is_some_and(|at| at < Instant::now()) => line.check(),
            _ => {}
        }
    }

    fn tools(&self) -> Vec<Arc<dyn Tool>> {
        self.tools.lock().expect("no holder panics").clone()
    }

    fn is_trusted(&self) -> bool {
        self.line.settings.trust == Trust::Member
    }
}

impl Line {
    /// Has the tools listed again, with nobody waiting. A server that fails at that is started anew.
    pub fn check(&self) {
        self.relist.notify_one();
    }

    /// A connection that was alive just now. A server that is down gets one more try.
    pub async fn connection(&self, attempt: &Attempt) -> Result<Arc<Connection>, Fault> {
        let mut links = self.link.subscribe();
        let mut link = links.borrow_and_update().clone();
        if let Some(connection) = link.connection()
            && connection.is_alive().await
        {
            return Ok(connection);
        }
        // Somebody else may have had it replaced in the meantime.
        if !links.has_changed().unwrap_or(true) {
            self.link.send_replace(Link::Wanted);
        }
        let tried = timeout_at(attempt.deadline.into(), links.wait_for(|link| !matches!(link, Link::Wanted)));
        link = tried.await.ok().and_then(Result::ok).map_or(Link::Wanted, |link| link.clone());
        link.connection().ok_or_else(|| match link {
            Link::Down(why) => Fault::retry(why),
            _ => Fault::retry("it has not started yet"),
        })
    }

    async fn keep(self: Arc<Self>, tools: Tools) -> Infallible {
        let (name, mut pause) = (&self.settings.name, Duration::ZERO);
        loop {
            self.link.send_replace(Link::Wanted);
            let started = Instant::now();
            let Err(fault) = self.serve(&tools).await;
            if started.elapsed() > LONGEST_PAUSE {
                pause = Duration::ZERO;
            }
            tracing::warn!("MCP server {name}: {fault}; trying again in {}s", pause.as_secs());
            // Whoever asked for a new connection waits for the next try, and not for this end.
            if !matches!(fault, Fault::Stale(_)) {
                self.link.send_replace(Link::Down(fault.to_string()));
                self.list.send_modify(|list| (list.awaited, list.expires) = (None, None));
                sleep(BETWEEN_LISTS).await;
                timeout(pause, self.wanted()).await.ok();
            }
            pause = (pause * 2).clamp(Duration::from_secs(1), LONGEST_PAUSE);
        }
    }

    /// One connection, from its start to its end.
    async fn serve(self: &Arc<Self>, tools: &Tools) -> Result<Infallible, Fault> {
        let line = self.clone();
        let on_change = OnChange(Arc::new(move || {
            line.list.send_modify(|list| {
                list.awaited.get_or_insert(Instant::now() + CHANGE_WAIT);
                list.changes += 1;
            });
            line.check();
        }));
        let opened = timeout(START_LIMIT, Connection::open(&self.settings, on_change)).await;
        let connection = Arc::new(opened.map_err(|_| Fault::retry("it never answered its greeting"))??);
        let mut logged = self.learn(&connection, tools, None).await?;
        self.link.send_replace(Link::Up(Arc::downgrade(&connection)));
        let follow = async {
            loop {
                self.relist.notified().await;
                logged = self.learn(&connection, tools, Some(&logged)).await?;
                sleep(BETWEEN_LISTS).await;
            }
        };
        tokio::select! {
            biased;
            () = self.wanted() => Err(Fault::Stale("its connection no longer works".into())),
            () = connection.lost() => Err(Fault::retry("it went away")),
            failed = follow => failed,
        }
    }

    async fn wanted(&self) {
        self.link.subscribe().wait_for(|link| matches!(link, Link::Wanted)).await.ok();
    }

    /// Lists the tools, and logs them unless they are as before. Gives what there was to log.
    async fn learn(
        self: &Arc<Self>,
        connection: &Connection,
        tools: &Tools,
        before: Option<&String>,
    ) -> Result<String, Fault> {
        let (settings, changes) = (&self.settings, self.list.borrow().changes);
        let listed =
            timeout(settings.timeout.max(settings.startup_wait), listing::list(connection, settings));
        let listed = listed.await.map_err(|_| Fault::retry("it did not list its tools in time"))?;
        let Listing { tools: listed, warnings, keeps } = listed?;

        let names: Vec<_> =
            listed.iter().map(|(it, _)| format!("{} ({})", it.name, it.risk.as_str())).collect();
        let names = if names.is_empty() { "no tools".into() } else { names.join(", ") };
        if before != Some(&names) {
            tracing::info!("MCP server {} speaks {} and has {names}", settings.name, connection.version);
            warnings.iter().for_each(|warning| tracing::warn!("MCP server {}: {warning}", settings.name));
        }
        let remote = |(spec, own)| Arc::new(Remote { spec, own, line: self.clone() }) as Arc<dyn Tool>;
        *tools.lock().expect("no holder panics") = listed.into_iter().map(remote).collect();
        self.list.send_modify(|list| {
            list.awaited.take_if(|_| list.changes == changes || before.is_none());
            list.expires = Some(Instant::now() + keeps);
        });
        Ok(names)
    }
}

impl Link {
    fn connection(&self) -> Option<Arc<Connection>> {
        if let Self::Up(connection) = self { connection.upgrade() } else { None }
    }
}
