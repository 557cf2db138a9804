//! Who somebody is, and what they may do.

use anyhow::Result;
use chrono::TimeDelta;
use serde_json::{Value, json};

use super::{Viewer, section};
use crate::domain::action::Done;
use crate::domain::definition::Kind;
use crate::domain::grant::Grant;
use crate::domain::id::ActionId;
use crate::domain::mistake::unknown;
use crate::domain::team::Team;
use crate::domain::text::code;
use crate::domain::wording;
use crate::store::Tx;

pub fn agents(team: &Team) -> Done {
    let (mut lines, mut data) = (Vec::new(), Vec::new());
    for agent in team.all(Kind::Agent) {
        let (name, description) = (&agent.name, &agent.definition.description);
        let (state, manager) = (team.state(name), team.manager(name));
        let purpose = description.as_ref().map(|text| format!(": {text}")).unwrap_or_default();
        lines.push(format!("{name} ({state}, managed by {manager}){purpose}"));
        data.push(json!({ "name": name, "state": state, "manager": manager, "description": description }));
    }
    Ok((section("Agents", lines).unwrap_or_else(|| "No agent is defined.".into()), Value::Array(data)))
}

pub async fn whoami(tx: &mut Tx, viewer: &Viewer) -> Result<Done> {
    let (team, me) = (tx.team.clone(), viewer.actor.as_str());
    if team.kind(me).is_none() {
        let text = format!(
            "You are {}, a member who is not linked to a person. Say `link` to change that.",
            code(me)
        );
        return Ok(Ok((text, json!({ "name": me, "linked": false }))));
    }
    let mut grants = tx.grants(me).await?;
    let roles: Vec<_> = team.titles(me).skip(1).collect();
    // Addresses and scopes are not for everyone's eyes.
    let in_public = viewer.within_team().is_err();
    grants.retain(|grant| !in_public && grant.is_live());
    let account =
        |(channel, name)| if in_public { String::from(channel) } else { format!("{channel}:{name}") };
    let accounts: Vec<_> = team.accounts(me).map(account).collect();
    let away = team
        .absence(me)
        .map(|it| format!("Away until {}; {} covers.", wording::time(it.until, viewer.zone), it.cover));
    let parts = [
        Some(format!("You are {me}.")),
        section("Accounts", accounts.iter().map(|account| code(account))),
        section("Roles", roles.iter().map(ToString::to_string)),
        section(
            "Grants",
            grants.iter().map(|grant| format!("{} {}", grant.cite(), code(&grant.rule.to_string()))),
        ),
        away,
        in_public.then(|| "Ask in private to see your accounts in full, and your grants.".into()),
    ];
    let grants: Value = grants
        .iter()
        .map(|grant| json!({ "id": grant.id, "holder": grant.holder, "rule": grant.rule }))
        .collect();
    let data = json!({ "name": me, "linked": true, "accounts": accounts, "roles": roles, "grants": grants });
    Ok(Ok((parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n"), data)))
}

/// Who gave what to whom, and its use: within its limit's period, or else in the last thirty days.
pub async fn grants(tx: &mut Tx, viewer: &Viewer, actor: Option<&str>) -> Result<Done> {
    const MOST: i64 = 200;
    if let Err(why) = viewer.within_team() {
        return Ok(Err(why));
    }
    let mut grants = match actor {
        Some(actor) if tx.team.kind(actor).is_none() => {
            return Ok(Err(unknown("actor", actor, tx.team.actors().map(|actor| actor.name.as_str()))));
        }
        Some(actor) => tx.grants(actor).await?,
        None => tx.all_grants(MOST).await?,
    };
    grants.retain(|grant| {
        grant.is_live()
            && !tx.team.is_retired(&grant.holder)
            && grant.ends_at().is_none_or(|end| end > tx.now)
    });
    let (mut lines, mut data) = (Vec::new(), Vec::new());
    for grant in &grants {
        let period = grant.rule.limit.map_or(TimeDelta::days(30), |limit| limit.period.0);
        let uses = tx.uses(grant.id, tx.now - period, ActionId(0)).await?;
        lines.push(line(viewer, grant, &uses));
        data.push(json!({
            "id": grant.id,
            "holder": grant.holder,
            "rule": grant.rule,
            "line": grant.line,
            "revoked": grant.revoked,
            "giver": grant.giver,
            "approvers": grant.approvers,
            "parent": grant.parent,
            "ends_at": grant.ends_at(),
            "used": uses.into_iter().map(|(actor, amount)| (actor, json!(amount))).collect::<serde_json::Map<_, _>>(),
        }));
    }
    Ok(Ok((section("Grants", lines).unwrap_or_else(|| "There are no grants.".into()), Value::Array(data))))
}

fn line(viewer: &Viewer, grant: &Grant, uses: &[(String, f64)]) -> String {
    let mut parts = vec![format!("{} to {}: {}", grant.cite(), grant.holder, code(&grant.rule.to_string()))];
    parts.extend(grant.revoked.then(|| "revoked, so that it only asks".into()));
    parts.extend(grant.giver.iter().map(|giver| format!("given by {giver}")));
    parts.extend(grant.is_standing().then(|| format!("approved by {}", grant.approvers.join(" and "))));
    parts.extend(grant.parent.map(|parent| format!("out of {parent}")));
    parts.extend(grant.expires_at.map(|at| format!("until {}", wording::time(at, viewer.zone))));
    parts.extend(uses.iter().map(|(actor, amount)| format!("{actor} has used {amount}")));
    parts.join(", ")
}
