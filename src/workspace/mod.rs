//! Where agents work on files.

use std::sync::Arc;

use steward_api::{Channel, Forge, Host};

use crate::config::Sections;
use crate::domain::mistake::Mistake;

pub struct Workspaces;

impl Workspaces {
    pub fn new(_: &Sections, _: &mut Host, _: Option<Arc<dyn Forge>>) -> Result<Self, Mistake> {
        Ok(Self)
    }

    /// Its tools.
    pub fn channel(&self) -> Channel {
        Channel::default()
    }
}
