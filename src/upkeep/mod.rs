//! Background passes. Each is a job that is queued when there is something for it to do.

mod candidate;
mod distil;
mod embed;
mod habits;
mod prune;
mod routines;
mod tidy;
mod traces;
mod watch;

use std::sync::Arc;

use anyhow::Result;

pub use self::prune::PRUNE;
pub use self::watch::{WATCH, WATCH_EVERY};
use crate::config::{Patience, Retention};
use crate::ledger::{BOARD, EXPIRE, HABITS, Ledger, MINE, SEARCH, SHADOW};
use crate::memory::{EMBED, TIDY};
use crate::store::Job;

pub struct Upkeep {
    pub ledger: Arc<Ledger>,
    pub patience: Patience,
    pub retention: Retention,
}

impl Upkeep {
    pub async fn run(&self, job: &Job) -> Result<()> {
        match job.key.as_str() {
            TIDY => self.tidy(job).await,
            WATCH => self.watch(job).await,
            PRUNE => self.prune(job).await,
            EMBED => self.embed(job).await,
            key if let Some(place) = key.strip_prefix(BOARD) => {
                self.ledger.refresh_board(job, &place.to_owned().into()).await
            }
            key if let Some(actor) = key.strip_prefix(HABITS) => self.find_habits(job, actor).await,
            key if let Some(id) = key.strip_prefix(SEARCH) => {
                self.ledger.finish_search(id.parse().map_err(anyhow::Error::msg)?).await.map(drop)
            }
            key if let Some(id) = key.strip_prefix(distil::DISTIL) => {
                self.distil(job, id.parse().map_err(anyhow::Error::msg)?).await
            }
            key if let Some(agent) = key.strip_prefix(MINE) => self.study(agent, true).await,
            key if let Some(agent) = key.strip_prefix(SHADOW) => self.study(agent, false).await,
            key if let Some(id) = key.strip_prefix(EXPIRE) => self.expire_routine(id.parse()?).await,
            key => anyhow::bail!("this node knows no pass called `{key}`"),
        }
    }
}
