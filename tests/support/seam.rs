//! The core's side of the seam, in memory, for tests of one adapter.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use serde_json::Value;
use steward_api::{Account, Arrival, Attempt, Call, Cursor, Event, Fault, Inbox};

#[derive(Clone, Default)]
pub struct MemoryInbox(Arc<Mutex<Received>>);

#[derive(Default)]
pub struct Received {
    pub events: Vec<Event>,
    /// Each with its key and its reason.
    pub skips: Vec<(String, String)>,
    pub cursors: BTreeMap<String, Value>,
    pub times_caught_up: usize,
    /// While set, nothing can be committed.
    pub down: bool,
}

impl MemoryInbox {
    pub fn received(&self) -> MutexGuard<'_, Received> {
        self.0.lock().unwrap()
    }

    fn open(&self) -> Result<MutexGuard<'_, Received>, Fault> {
        Some(self.received()).filter(|it| !it.down).ok_or_else(|| Fault::retry("the database is down"))
    }
}

#[async_trait]
impl Inbox for MemoryInbox {
    async fn accept(&self, arrival: Arrival, cursor: Option<Cursor>) -> Result<bool, Fault> {
        let mut it = self.open()?;
        it.cursors.extend(cursor.map(|cursor| (cursor.name, cursor.position)));
        let key = match &arrival {
            Arrival::Event(event) => &event.key,
            Arrival::Skip { key, .. } => key,
        };
        if it.events.iter().any(|event| event.key == *key) || it.skips.iter().any(|skip| skip.0 == *key) {
            return Ok(false);
        }
        match arrival {
            Arrival::Event(event) => it.events.push(*event),
            Arrival::Skip { key, why } => it.skips.push((key, why)),
        }
        Ok(true)
    }

    async fn advance(&self, cursor: Cursor) -> Result<(), Fault> {
        self.open()?.cursors.insert(cursor.name, cursor.position);
        Ok(())
    }

    async fn cursor(&self, name: &str) -> Result<Option<Value>, Fault> {
        Ok(self.open()?.cursors.get(name).cloned())
    }

    async fn caught_up(&self) -> Result<(), Fault> {
        self.open()?.times_caught_up += 1;
        Ok(())
    }

    async fn suggest(&self, _: &Account, typed: &str) -> Result<Vec<String>, Fault> {
        Ok(["status", "stop", "help"]
            .into_iter()
            .filter(|line| line.starts_with(typed))
            .map(String::from)
            .collect())
    }
}

pub fn call(args: Value) -> Call {
    let marker = format!("{:024x}", rand::random::<u128>() >> 32);
    Call { actor: "release".into(), args, marker, pin: None, sent_at: chrono::Utc::now(), receipt: None }
}

/// An attempt with time to spare, under a gate that allows everything.
pub fn attempt() -> Attempt {
    Attempt { deadline: Instant::now() + Duration::from_secs(60), allows: Arc::new(|_| true) }
}
