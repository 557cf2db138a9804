//! Each routine, with what it has done and saved.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Viewer, section};
use crate::domain::action::Done;
use crate::domain::routine::{Record, Routine, State};
use crate::domain::text::{brief, code};
use crate::store::Tx;

pub async fn routines(tx: &mut Tx, viewer: &Viewer) -> Result<Done> {
    if let Err(why) = viewer.within_team() {
        return Ok(Err(why));
    }
    let (mut lines, mut data) = (Vec::new(), Vec::new());
    for routine in tx.latest_routines().await? {
        // What was found may hold anybody's words, until its agent's manager has read and adopted it.
        let manages =
            |agent: &String| viewer.is_alone() && tx.team.manages(&viewer.actor, agent) && !viewer.is_agent;
        if !(routine.state == State::Active && routine.audience.includes(&viewer.audience)
            || viewer.is_at_terminal()
            || routine.agent.as_ref().is_none_or(manages))
        {
            continue;
        }
        let approval = match routine.request {
            Some(request) => tx.approval_of(request).await?.map(|approval| approval.id),
            None => None,
        };
        let (record, shadow) = (tx.record_of(&routine.name).await?, routine.evidence.shadow);
        let state = match (routine.state, approval) {
            (State::Candidate, _) => {
                format!(
                    "is a candidate, and has predicted the agent's calls in {} of {} trials",
                    shadow.same,
                    shadow.same + shadow.different
                )
            }
            (State::Proposed, Some(approval)) => format!("waits for approval {approval}"),
            (State::Proposed, None) => "is about to be put to the manager".into(),
            (State::Active, _) => "is active".into(),
            (ended, _) => format!("was {ended} ({})", brief(routine.reason.as_deref().unwrap_or_default())),
        };
        let agents = Some(routine.head.agents.join(", "))
            .filter(|it| !it.is_empty())
            .unwrap_or_else(|| "every agent".into());
        lines.push(format!(
            "{} v{}, for {agents}, {state}: {} calls, {} failures{}, saved {} model calls and ${:.2}. {}",
            code(&routine.name),
            routine.version,
            record.calls,
            record.failures,
            if record.unfinished > 0 { format!(", {} unfinished", record.unfinished) } else { String::new() },
            record.saved_calls,
            record.saved_usd,
            code(&brief(&routine.head.description)),
        ));
        data.push(described(&routine, &record, json!(approval)));
    }
    Ok(Ok((section("Routines", lines).unwrap_or_else(|| "There are no routines.".into()), data.into())))
}

fn described(routine: &Routine, record: &Record, approval: Value) -> Value {
    let head = &routine.head;
    json!({
        "name": routine.name,
        "tool": routine.tool(),
        "version": routine.version,
        "state": routine.state,
        "reason": routine.reason,
        "origin": if routine.agent.is_some() { "found" } else { "file" },
        "agents": head.agents,
        "description": head.description,
        "calls": record.calls,
        "failures": record.failures,
        "unfinished": record.unfinished,
        "saved_model_calls": record.saved_calls,
        "saved_usd": record.saved_usd,
        "approval": approval,
        "artifact": routine.artifact,
        "evidence": routine.agent.as_ref().map(|_| &routine.evidence),
        "audience": routine.audience,
        "sources": head.sources,
        "tools": head.tools,
        "scope": head.scope,
        "guards": head.guards,
        "input": head.input_schema(),
        "output": head.output,
        "code": routine.code.trim_start_matches('\n'),
        "expires_at": routine.expires_at,
    })
}
