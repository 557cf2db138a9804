//! Whether each person who may be asked has a way to hear of it. Each channel tries their accounts itself.

use std::collections::{BTreeMap, BTreeSet};

use steward_api::Exam;

use crate::domain::team::{OPERATOR, Team};
use crate::ledger::Ledger;

/// How many agents are named for one person.
const MOST_NAMED: usize = 3;

pub fn examine(team: &Team, ledger: &Ledger, has_channels: bool, exam: &mut Exam) {
    let approvers = approvers(team);
    if approvers.is_empty() {
        exam.pass("there is no agent, so nobody is asked");
    }
    for (person, agents) in approvers {
        let more = agents.len().checked_sub(MOST_NAMED).filter(|more| *more > 0);
        let agents = Vec::from_iter(agents.into_iter().take(MOST_NAMED)).join(", ")
            + &*more.map(|more| format!(" and {more} more")).unwrap_or_default();
        let (hearer, about) = (team.stand_in(person), format!("{person}, who decides for {agents},"));
        let places = Vec::from_iter(ledger.reach(team, hearer).iter().map(ToString::to_string)).join(" and ");
        let give = format!(
            "Give {hearer}.md an account on a channel with private messages, and configure that channel."
        );
        match person {
            OPERATOR if has_channels => exam.warn(
                format!("{about} hears of it only at the terminal"),
                "Name a person as the `manager` of each, or watch `steward inbox`.",
            ),
            OPERATOR => exam.pass(format!("{about} is at the terminal")),
            _ if !places.is_empty() => exam.pass(format!("{about} is reached at {places}")),
            _ if team.accounts(hearer).any(|(channel, _)| ledger.tools.voice(channel).is_some()) => {
                exam.warn(format!("{about} sees requests only in their threads"), give);
            }
            _ => exam.fail(format!("{about} cannot be reached"), give),
        }
    }
}

/// Each manager and each person whom a grant asks, with the agents concerned.
fn approvers(team: &Team) -> BTreeMap<&str, BTreeSet<&str>> {
    let mut approvers: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for agent in team.agents().map(|agent| agent.name.as_str()) {
        let rules =
            team.titles(agent).filter_map(|title| team.get(title)).flat_map(|it| it.definition.rules());
        let asked = rules.flat_map(|(_, rule)| rule.of.iter().chain(&rule.escalate_to)).map(String::as_str);
        for people in asked.chain([team.manager(agent)]).map(|title| team.people(title)) {
            // The operator is among the admins, and nobody waits for them while there is another.
            for person in people.iter().filter(|person| **person != OPERATOR || people.len() == 1) {
                approvers.entry(*person).or_default().insert(agent);
            }
        }
    }
    approvers
}
