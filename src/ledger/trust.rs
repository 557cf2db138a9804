//! Who is a stranger, and who can see a place.

use anyhow::Result;
use steward_api::{Audience, Place, Receipt, Standing};

use super::Ledger;
use crate::domain::action::{Action, Origin};
use crate::domain::event::CHANNELS;
pub use crate::domain::trust::Trust;
use crate::store::Tx;
use crate::tools;
use crate::workspace;

impl Ledger {
    /// Who can see the place. One that nothing is known of is taken to be public.
    pub async fn audience(&self, tx: &mut Tx, place: &Place) -> Result<Audience> {
        self.audience_for(tx, place, None).await
    }

    async fn audience_for(&self, tx: &mut Tx, place: &Place, origin: Option<&Origin>) -> Result<Audience> {
        let (channel, rest) = (place.channel(), place.rest());
        let known = match self.trust.stated_audience(place) {
            Some(stated) => Some(stated),
            None if channel == "github" => {
                let repository = rest.split('#').next().unwrap_or(rest);
                match tx.audience_of_repository(repository, origin.and_then(|origin| origin.task)).await? {
                    None => tx.audience_at_checkout(repository).await?,
                    known => known,
                }
            }
            None => tx.audience_of(place).await?,
        };
        let is_private = channel == "email" || tx.team.owner(channel, rest).is_some();
        Ok(tx.team.named(
            &known
                .or_else(|| is_private.then(|| Audience::Only([place.to_string()].into())))
                .unwrap_or_default(),
        ))
    }

    /// The resources of the call whose audience may not see all that its task has read.
    pub(super) async fn wider_resources(&self, tx: &mut Tx, action: &Action) -> Result<Vec<String>> {
        let (call, heard) = (&action.call, &action.origin.heard);
        let mut wider = Vec::new();
        if workspace::asks_to_disclose(call) {
            wider = self.workspaces.wider_hosts(&tx.team, &self.trust, action);
        }
        for resource in call.resources.iter().filter(|_| *heard != Audience::Public) {
            let family = call.tool.split('.').next().unwrap_or_default();
            let audience = match (tools::post_in(call), self.tools.spec(&call.tool)) {
                // Nobody but the operator reads the other places.
                (Some(post), _) if !CHANNELS.contains(&post.place.channel()) => continue,
                (Some(post), _) => self.audience_for(tx, &post.place, Some(&action.origin)).await?,
                (None, Some(spec)) if !self.tools.is_built_in(call) && spec.discloses => {
                    let channel = if family == "git" { workspace::FORGE } else { family };
                    self.audience_for(tx, &Place::new(channel, resource), Some(&action.origin)).await?
                }
                // Whatever a built-in hands to another task takes its audience along.
                _ if ["person.ask", "person.assign", "reminder.set"].contains(&call.tool.as_str()) => {
                    Audience::Only(tx.team.people(resource).into_iter().map(String::from).collect())
                }
                _ => continue,
            };
            wider.extend((!heard.includes(&audience)).then(|| resource.clone()));
        }
        Ok(wider)
    }

    /// Keeps a tool's result, with who may see it and the first stranger whose words are in it.
    pub(super) async fn take_receipt(
        &self,
        tx: &mut Tx,
        action: &mut Action,
        receipt: Receipt,
    ) -> Result<()> {
        let family = action.call.tool.split('.').next().unwrap_or_default();
        let source = action.call.resources.first().map(|resource| Place::new(family, resource));
        let stated = source.as_ref().and_then(|place| self.trust.stated_audience(place));
        // What is read in the task's own place is no secret from that place.
        let is_here = source.is_some_and(|place| place == action.origin.place);
        let audience = match is_here {
            true => self.audience(tx, &action.origin.place).await?,
            false => stated.clone().unwrap_or_else(|| tx.team.named(&receipt.audience)),
        };
        for author in &receipt.authors {
            let is_linked = !matches!(author.standing, Standing::Unproven(_))
                && tx.person_of(&author.account).await?.is_some();
            action.stranger = match author.standing {
                _ if action.stranger.is_some() => break,
                // Steward's own words are a stranger's, if a tainted task wrote them.
                Standing::Own => tx.stranger_behind(&action.call.resources).await?,
                _ if is_linked || self.trust.admits(author, stated.as_ref().unwrap_or(&Audience::Public)) => {
                    None
                }
                _ => Some(author.account.to_string()),
            };
        }
        if action.stranger.is_none() && !receipt.traces.is_empty() {
            action.stranger = tx.stranger_behind(&receipt.traces).await?;
        }
        action.result = Some(self.tools.cleaner().words_in(receipt.data));
        (action.authors, action.audience) = (receipt.authors, audience);
        Ok(())
    }
}
