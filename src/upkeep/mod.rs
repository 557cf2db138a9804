//! Background passes. Each is a job that is queued when there is something for it to do.

use std::sync::Arc;

use anyhow::Result;

use crate::ledger::Ledger;
use crate::store::Job;

pub struct Upkeep {
    pub ledger: Arc<Ledger>,
}

impl Upkeep {
    pub async fn run(&self, _: &Job) -> Result<()> {
        Ok(())
    }
}
