//! What `steward doctor` tries: a command in each sandbox that would be used, and git.

use async_trait::async_trait;
use steward_api::{Exam, Finding, Health, Needs, Risk};
use steward_sandbox::Backend;

use super::command::RUN;
use super::site::Site;

const FIX: &str = "Install bubblewrap or gVisor's runsc, as `sandbox.backend` names, and let this user make user \
    namespaces. A container must allow them too.";

#[async_trait]
impl Health for Site {
    async fn examine(&self, needs: &Needs, exam: &mut Exam) -> Result<(), Finding> {
        let uses_git = (needs.may_call)("git.checkout", Risk::Sandbox);
        if !uses_git && !(needs.may_call)(RUN, Risk::Sandbox) {
            exam.pass("no agent runs commands, so none is needed");
            return Ok(());
        }
        if uses_git {
            match tokio::process::Command::new("git").arg("--version").output().await {
                Ok(output) => exam.pass(format!("it has {}", String::from_utf8_lossy(&output.stdout).trim())),
                Err(error) => exam.fail(format!("git cannot be run: {error}"), "Install git."),
            }
        }
        let trusted = self.backend(false).await.map_err(Finding::fixed_by(FIX))?;
        exam.pass(format!("a command ran in {trusted}"));
        match self.backend(true).await.map_err(Finding::fixed_by(FIX))? {
            Backend::Bubblewrap if self.settings.backends(true).len() > 1 => exam.warn(
                "gVisor does not work here, so strangers' code shares this machine's kernel",
                "Install runsc, or accept that with `untrusted_backend = \"bubblewrap\"` in [sandbox].",
            ),
            untrusted => exam.pass(format!("strangers' code runs in {untrusted}")),
        }
        Ok(())
    }
}
