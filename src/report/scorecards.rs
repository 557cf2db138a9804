//! Scorecards for each agent and each version of its definition.

use anyhow::Result;
use chrono::TimeDelta;

use super::{Viewer, section};
use crate::domain::action::Done;
use crate::domain::definition::Kind;
use crate::domain::scorecard::Scorecard;
use crate::domain::units::Span;
use crate::domain::wording;
use crate::store::Tx;

const MOST_AGENTS: usize = 50;
const MOST_VERSIONS: usize = 5;

/// With no agent named, a manager sees their own, and anyone else all.
pub async fn scorecards(
    tx: &mut Tx,
    viewer: &Viewer,
    agent: Option<&str>,
    over: Option<Span>,
) -> Result<Done> {
    let team = tx.team.clone();
    let mut agents: Vec<_> = match viewer.within_team().and(agent.map(|it| team.agent_named(it)).transpose())
    {
        Ok(Some(agent)) => vec![agent],
        Ok(None) => team.all(Kind::Agent).collect(),
        Err(why) => return Ok(Err(why)),
    };
    if !team.is_admin(&viewer.actor) && agents.iter().any(|it| team.manages(&viewer.actor, &it.name)) {
        agents.retain(|it| team.manages(&viewer.actor, &it.name));
    }
    let (over, mut cards) = (over.unwrap_or(Span(TimeDelta::days(7))), Vec::new());
    for agent in agents.iter().take(MOST_AGENTS) {
        for tenure in tx.tenures(&agent.name, tx.now - over.0).await?.into_iter().take(MOST_VERSIONS) {
            let (actions, work) = (tx.count_actions(&tenure).await?, tx.count_work(&tenure).await?);
            let costs = tx.count_costs(&tenure).await?;
            let (agent, version, since) = (tenure.agent, tenure.version, tenure.since);
            cards.extend(
                Some(Scorecard { agent, version, since, actions, work, costs }).filter(|it| !it.is_empty()),
            );
        }
    }
    let heading = |card: &Scorecard| {
        format!(
            "{}, definition {}, since {}",
            card.agent,
            card.version,
            wording::time(card.since, viewer.zone)
        )
    };
    let mut parts: Vec<_> = cards.iter().filter_map(|card| section(&heading(card), card.lines())).collect();
    parts.extend(parts.is_empty().then(|| format!("There was no work to score in the last {over}.")));
    parts.extend(
        (agents.len() > MOST_AGENTS)
            .then(|| format!("These are the first {MOST_AGENTS} agents. Name another to see it.")),
    );
    Ok(Ok((parts.join("\n\n"), cards.iter().map(Scorecard::to_json).collect())))
}
