//! Who somebody is, and what they may do.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Viewer, section};
use crate::domain::action::Done;
use crate::domain::text::code;
use crate::domain::wording;
use crate::store::Tx;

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
    grants.retain(|grant| team.titles(me).any(|title| title == grant.holder));
    let roles: Vec<_> = team.titles(me).skip(1).collect();
    // Addresses and scopes are not for everyone's eyes.
    let in_public = !viewer.is_at_terminal() && viewer.audience == steward_api::Audience::Public;
    grants.retain(|_| !in_public);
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
