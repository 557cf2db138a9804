//! The MCP client, against the reference servers and one that misbehaves.

mod config;
mod failures;
mod tools;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;
use steward_api::{Catalog, Channel, Fault, Host, Receipt, Tool};
use tempfile::TempDir;

use crate::support::eventually;
use crate::support::seam::{attempt, call};

fn channel(text: &str, host: &mut Host) -> Result<Channel, String> {
    let mut file: BTreeMap<String, steward_mcp::Config> =
        toml::from_str(text).map_err(|it| it.to_string())?;
    file.remove("mcp").unwrap().channel(host)
}

/// The client of one server, which is called `it`.
struct Client {
    catalog: Arc<dyn Catalog>,
    dir: TempDir,
}

impl Client {
    fn new(keys: &str) -> Self {
        rustls::crypto::aws_lc_rs::default_provider().install_default().ok();
        let dir = TempDir::new().unwrap();
        let channel = channel(&format!("[mcp.it]\n{keys}"), &mut Host::new("steward", dir.path()));
        Self { catalog: channel.unwrap().catalogs["it"].clone(), dir }
    }

    async fn start(keys: &str) -> Self {
        let client = Self::new(keys);
        client.catalog.refresh().await;
        client
    }

    fn names(&self) -> Vec<String> {
        self.catalog.tools().iter().map(|tool| tool.spec().name.replace("it.", "")).collect()
    }

    async fn until_it_has(&self, verb: &str) {
        eventually(verb, async || self.names().iter().any(|name| name == verb).then_some(())).await;
    }

    fn tool(&self, verb: &str) -> Arc<dyn Tool> {
        let found = self.catalog.tools().into_iter().find(|tool| tool.spec().name == format!("it.{verb}"));
        found.unwrap_or_else(|| panic!("{verb} is not among {:?}", self.names()))
    }

    async fn call(&self, verb: &str, args: Value) -> Result<Receipt, Fault> {
        self.tool(verb).perform(&call(args), &attempt()).await
    }

    async fn text(&self, verb: &str, args: Value) -> String {
        self.call(verb, args).await.unwrap().data["text"].as_str().unwrap().into()
    }
}
