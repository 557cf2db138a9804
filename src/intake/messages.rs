//! What a person wrote: a command, or words for one agent.

use anyhow::Result;
use steward_api::{Author, Message, Proof, Standing};

use super::{Intake, skip};
use crate::domain::action::{ActionState, Origin};
use crate::domain::command::Command;
use crate::domain::event::{Event, TERMINAL};
use crate::domain::interest::Interest;
use crate::domain::reading::{self, Doubt, Reading, Undecided};
use crate::domain::task::Task;
use crate::domain::team::{Actor, Team};
use crate::domain::wording;
use crate::ledger::Notice;
use crate::store::Tx;

/// Whether a message was taken up, which decides whose other interests it can still wake.
pub(super) enum Taken {
    Not,
    By(String),
    /// It was the runtime's to deal with.
    Wholly,
}

impl Taken {
    pub fn leaves(&self, agent: &str) -> bool {
        match self {
            Self::Not => true,
            Self::By(addressee) => addressee != agent,
            Self::Wholly => false,
        }
    }
}

impl Intake {
    pub(super) async fn read(&self, tx: &mut Tx, event: &Event, message: &Message) -> Result<Taken> {
        // Reasons and notes are stored, so they are cleaned like the rest.
        let fresh = self.ledger.tools.cleaner().text(message.fresh.clone());
        let reading = match reading::read(&Message {
            fresh: fresh.clone(),
            attachments: Vec::new(),
            ..message.clone()
        }) {
            command @ Reading::Command(_) => command,
            other @ Reading::Message {
                undecided: Some(Undecided { approval: Some(list), why: Doubt::OtherRequest }),
                ..
            } => {
                // A reply to a list may decide one of its items.
                let alone = reading::read(&Message {
                    fresh,
                    card: None,
                    direct: true,
                    attachments: Vec::new(),
                    ..message.clone()
                });
                let items = tx.approvals_under(list).await?;
                let is_item = |command: &Command| items.iter().any(|item| Some(item.id) == command.decides());
                if matches!(&alone, Reading::Command(command) if is_item(command)) { alone } else { other }
            }
            other => answer_to_question(tx, event, message, fresh).await?.map_or(other, Reading::Command),
        };
        if reading == Reading::Ignore {
            return Ok(Taken::Not);
        }
        let was_taken = tx.mark_addressed(event).await? && message.edited;
        match reading {
            Reading::Command(command) if command.decides().is_some() => {
                self.decide(tx, event, message, &command).await
            }
            _ if was_taken => Ok(Taken::Not),
            Reading::Command(command @ Command::Link { code: None }) if !event.trusted => {
                const MOST_A_DAY: i64 = 5;
                let proven = event
                    .author
                    .as_ref()
                    .is_some_and(|author| !matches!(author.standing, Standing::Unproven(_)));
                if !proven
                    || tx.calls_since(event.source(), tx.now - chrono::TimeDelta::days(1)).await?
                        >= MOST_A_DAY
                {
                    return skip(tx, event, &format!("{} may not ask for a link now", event.source()))
                        .await
                        .map(|()| Taken::Wholly);
                }
                self.ledger
                    .command(tx, event.source(), &command, Origin::of(event))
                    .await
                    .map(|_| Taken::Wholly)
            }
            Reading::Command(command) if event.trusted => {
                self.ledger.acknowledge(tx, event).await?;
                self.ledger
                    .command(tx, event.source(), &command, Origin::of(event))
                    .await
                    .map(|_| Taken::Wholly)
            }
            Reading::Message { agent, undecided } => {
                let asker = match undecided {
                    Some(undecided) => self.explain_undecided(tx, event, message, undecided).await?,
                    None => None,
                };
                match asker {
                    // There are no words to pass on, or none that count as the person's.
                    Some(_) if message.fresh.trim().is_empty() || !event.trusted => Ok(Taken::Wholly),
                    Some(asker) if tx.team.agent(&asker).is_some() && !tx.team.is_retired(&asker) => {
                        self.deliver(tx, event, &asker, None, true).await.map(|_| Taken::By(asker))
                    }
                    Some(_) => Ok(Taken::Wholly),
                    None => self.address(tx, event, agent).await,
                }
            }
            Reading::Command(_) | Reading::Ignore => self.address(tx, event, None).await,
        }
    }

    async fn address(&self, tx: &mut Tx, event: &Event, named: Option<String>) -> Result<Taken> {
        let (team, tasks) = (tx.team.clone(), tx.tasks_at(&event.place).await?);
        let at_terminal = event.place.channel() == TERMINAL;
        let named = named
            .and_then(|name| team.agent(&name))
            .or(team.agent(event.place.rest()).filter(|_| at_terminal));
        if let Some(agent) = addressee(&team, event, named, &tasks) {
            let sent = self
                .deliver(tx, event, &agent.name, closest(agent, event).map(|(_, interest)| interest), true)
                .await?;
            // An agent that may not speak leaves no trace at all.
            if sent && agent.definition.autonomy() >= steward_api::Risk::Say {
                self.ledger.acknowledge(tx, event).await?;
                if team.hold(&agent.name).is_some() {
                    let notice = Notice::new(format!(
                        "{} is paused, and will see this when it is resumed.",
                        agent.name
                    ));
                    self.ledger
                        .say(
                            tx,
                            &event.place,
                            notice.at_most(1, format!("on hold {} {}", agent.name, team.roster.revision)),
                        )
                        .await?;
                }
            }
            return Ok(Taken::By(agent.name.clone()));
        }
        let wanted = |agent: &Actor| agent.definition.interests().any(|(_, interest)| interest.wants(event));
        if team.agents().any(wanted) {
            return Ok(Taken::Not);
        }
        if event.trusted {
            let text = wording::nobody_listens(named.map(|agent| agent.name.as_str()), at_terminal);
            let notice = Notice::new(text).at_most(20, format!("nobody listens {}", tx.now.date_naive()));
            return self.ledger.say(tx, &event.place, notice).await.map(|()| Taken::Wholly);
        }
        // Mail in a linked person's name may well be theirs, so they are told why nothing came of it.
        if let Some(Author { account, standing: Standing::Unproven(why) }) = &event.author
            && let Some(person) = team.owner(&account.channel, &account.name)
        {
            let notice =
                Notice::new(wording::unproven(why)).titled("Your message was not acted on").to(person);
            self.ledger
                .say(tx, &event.place, notice.at_most(3, format!("unproven {}", tx.now.date_naive())))
                .await?;
        }
        skip(tx, event, &format!("{} may not address an agent", event.source())).await.map(|()| Taken::Wholly)
    }
}

/// A reply to a question that is still open answers it.
async fn answer_to_question(
    tx: &mut Tx,
    event: &Event,
    message: &Message,
    fresh: String,
) -> Result<Option<Command>> {
    let Some(question) = message.card.as_deref().and_then(|card| card.parse().ok()) else { return Ok(None) };
    let is_open = tx.action(question).await?.is_some_and(|action| action.state == ActionState::Pending);
    // Mail quotes all that went before. In a chat the whole text is the answer, code and all.
    let text = if message.proof == Proof::Login { event.text.clone().unwrap_or(fresh) } else { fresh };
    Ok((is_open && !text.trim().is_empty()).then_some(Command::Answer { question, text }))
}

/// The agent that is named, else the one at work in the place, else the one whose interest fits best.
fn addressee<'a>(
    team: &'a Team,
    event: &Event,
    named: Option<&'a Actor>,
    tasks: &[Task],
) -> Option<&'a Actor> {
    let at_terminal = event.place.channel() == TERMINAL;
    let listens = |agent: &&Actor| closest(agent, event).is_some();
    let here = |only_active: bool| {
        tasks
            .iter()
            .filter(move |task| !only_active || task.is_active())
            .filter_map(|task| team.agent(&task.agent))
            .filter(|agent| !team.is_retired(&agent.name))
    };
    if let Some(agent) = named {
        let was_here = event.trusted && here(false).any(|other| other.name == agent.name);
        return Some(agent)
            .filter(|agent| (at_terminal || was_here || listens(agent)) && !team.is_retired(&agent.name));
    }
    let best = || {
        let fits = team.agents().filter_map(|agent| Some((closest(agent, event)?.0, agent)));
        fits.min_by_key(|(fit, _)| std::cmp::Reverse(*fit)).map(|(_, agent)| agent)
    };
    let only_agent = || team.agents().next().filter(|_| at_terminal && team.agents().count() == 1);
    here(true)
        .find(|agent| event.trusted || listens(agent))
        .or_else(|| here(false).find(listens))
        .or_else(best)
        .or_else(|| here(false).find(|_| event.trusted))
        .or_else(only_agent)
}

/// The agent's `mention` interest that fits the message best.
fn closest<'a>(agent: &'a Actor, event: &Event) -> Option<((usize, bool), &'a Interest)> {
    let fits =
        agent.definition.interests().filter_map(|(_, interest)| Some((interest.fit(event)?, interest)));
    fits.min_by_key(|(fit, _)| std::cmp::Reverse(*fit))
}
