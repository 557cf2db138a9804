//! What `steward doctor` tries: it starts or calls the server, and has it list its tools.

use std::sync::Arc;

use async_trait::async_trait;
use steward_api::{Exam, Fault, Finding, Health, Needs};
use tokio::time::timeout;

use crate::config::Settings;
use crate::connection::{Connection, OnChange};
use crate::listing;

pub struct Examiner(pub Arc<Settings>);

#[async_trait]
impl Health for Examiner {
    async fn examine(&self, needs: &Needs, exam: &mut Exam) -> Result<(), Finding> {
        let (settings, name) = (&self.0, &self.0.name);
        let listed = timeout(exam.patience, async {
            let connection = Connection::open(settings, OnChange(Arc::new(|| ()))).await?;
            Ok((listing::list(&connection, settings).await?, connection.version.to_string()))
        });
        let listed = listed.await.unwrap_or_else(|_| Err(Fault::retry("it did not list its tools in time")));
        let (listing, version) = listed.map_err(Finding::fixed_by(format!(
            "Check `command` or `url` in [mcp.{name}]. A command gets no variables but its `env` and `inherit`."
        )))?;

        let names = Vec::from_iter(listing.tools.iter().map(|(spec, _)| spec.name.as_str()));
        exam.pass(format!(
            "it speaks {version}, and has {}",
            if names.is_empty() { "no tools".into() } else { names.join(", ") }
        ));
        for warning in &listing.warnings {
            exam.warn(warning, format!("Compare [mcp.{name}.tools] with what the server lists."));
        }
        if !listing.tools.iter().any(|(spec, _)| (needs.may_call)(&spec.name, spec.risk)) {
            exam.warn(
                "no agent may call any of them",
                format!("Give one a grant such as `allow: {name}.*`."),
            );
        }
        exam.tools = Some(listing.tools.into_iter().map(|(spec, _)| spec).collect());
        Ok(())
    }
}
