//! What a person wrote: a command, or words for one agent.

use anyhow::Result;
use steward_api::{Author, Message, Proof, Risk, Standing};

use super::shortcuts::{self, Expansion, Request};
use super::{Intake, skip};
use crate::domain::action::{ActionState, Origin};
use crate::domain::command::Command;
use crate::domain::event::{Event, TERMINAL};
use crate::domain::interest::Interest;
use crate::domain::reading::{self, Doubt, Reading, Undecided};
use crate::domain::task::{Delivery, Task};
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
    pub(super) async fn read(
        &self,
        tx: &mut Tx,
        event: &Event,
        message: &Message,
        expansion: Option<Expansion>,
    ) -> Result<Taken> {
        // Reasons and notes are stored, so they are cleaned like the rest.
        let fresh = self.ledger.tools.cleaner().text(message.fresh.clone());
        let is_typed_out = expansion.is_none();
        let reading = match expansion {
            None => {
                reading_of(tx, event, Message { fresh, attachments: Vec::new(), ..message.clone() }).await?
            }
            Some(Expansion::Words(reading)) => reading,
            Some(Expansion::Call(_)) if tx.mark_addressed(event).await? && message.edited => {
                return Ok(Taken::Not);
            }
            Some(Expansion::Call(call)) => {
                return self.call(tx, event, message, call).await.map(|()| Taken::Wholly);
            }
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
            Reading::Command(command) if event.trusted || command == (Command::Link { code: None }) => {
                if self.obey(tx, event, message, &command).await? && is_typed_out {
                    self.note(tx, event, message, Request::Command(&command)).await?;
                }
                Ok(Taken::Wholly)
            }
            Reading::Message { agent, undecided } => {
                let asker = match undecided {
                    Some(undecided) => self.explain_undecided(tx, event, message, undecided).await?,
                    None => None,
                };
                match asker {
                    // There are no words to pass on, or none that count as the person's.
                    Some(_) if message.fresh.trim().is_empty() || !event.trusted => Ok(Taken::Wholly),
                    Some((approval, asker))
                        if tx.team.agent(&asker).is_some() && !tx.team.is_retired(&asker) =>
                    {
                        self.ledger.recall_request(tx, approval, event).await?;
                        self.deliver(tx, event, &asker, None, true).await.map(|_| Taken::By(asker))
                    }
                    Some(_) => Ok(Taken::Wholly),
                    None => {
                        let taken = self.address(tx, event, agent).await?;
                        if let (Taken::By(agent), true) = (&taken, is_typed_out) {
                            self.note(tx, event, message, Request::Of(agent)).await?;
                        }
                        Ok(taken)
                    }
                }
            }
            Reading::Command(_) | Reading::Ignore => self.address(tx, event, None).await,
        }
    }

    /// Says whether the command went well.
    async fn obey(&self, tx: &mut Tx, event: &Event, message: &Message, command: &Command) -> Result<bool> {
        const LINKS_A_DAY: i64 = 5;
        let is_proven = event.author.as_ref().is_some_and(|it| !matches!(it.standing, Standing::Unproven(_)));
        let yesterday = tx.now - chrono::TimeDelta::days(1);
        if !event.trusted && (!is_proven || tx.calls_since(event.source(), yesterday).await? >= LINKS_A_DAY) {
            return skip(tx, event, &format!("{} may not ask for a link now", event.source()))
                .await
                .map(|()| false);
        }
        let only_halts = matches!(command, Command::Stop { .. } | Command::Pause { .. });
        if message.edited && !only_halts && command.proposal("", Vec::new()).risk > Risk::Read {
            let notice = Notice::new(format!("Nothing was done: {}.", wording::EDITED));
            return self.ledger.say(tx, &event.place, notice).await.map(|()| false);
        }
        if let Command::Accept { shortcut, .. } = command
            && !shortcuts::is_proven(tx, *shortcut, event, message).await?
        {
            let notice = Notice::new(format!(
                "Nothing was decided: by mail, {shortcut} is accepted in a reply to the mail that proposed it."
            ));
            return self.ledger.say(tx, &event.place, notice).await.map(|()| false);
        }
        if event.trusted {
            self.ledger.acknowledge(tx, event).await?;
        }
        let action = self.ledger.command(tx, event.source(), command, Origin::of(event)).await?;
        // An answer's words are the question's result. Its files can only come with the message itself.
        if let Command::Answer { question, .. } = command
            && action.went_well()
            && !message.attachments.is_empty()
            && let Some(task) = tx.action(*question).await?.and_then(|asking| asking.origin.task)
        {
            tx.deliver(task, event, &Delivery::default()).await?;
        }
        Ok(action.went_well())
    }

    /// Takes an event to this agent alone, if its interests would, and says whether they did.
    pub async fn route(&self, tx: &mut Tx, event: &Event, agent: &str, addressed: bool) -> Result<bool> {
        let (team, tasks) = (tx.team.clone(), tx.tasks_at(&event.place).await?);
        let Some(agent) = team.agent(agent) else { return Ok(false) };
        if addressed && addressee(&team, event, Some(agent), &tasks).is_some() {
            return self.deliver(tx, event, &agent.name, closest(agent, event).map(|(_, it)| it), true).await;
        }
        match agent.definition.interests().find(|(_, interest)| interest.wants(event)) {
            Some((_, interest)) => self.deliver(tx, event, &agent.name, Some(interest), false).await,
            None => Ok(false),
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
            if sent && agent.definition.autonomy() >= Risk::Say {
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
        if team.agents_near(event).any(wanted) {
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

/// How a message reads, in the light of the card that it replies to.
async fn reading_of(tx: &mut Tx, event: &Event, message: Message) -> Result<Reading> {
    let reading = reading::read(&message);
    // A reply to an open question answers it, even if it reads like a command such as `stop`.
    if let Some(question) = message.card.as_deref().and_then(|card| card.parse().ok())
        && !matches!(reading, Reading::Command(Command::Answer { .. }))
        && tx.action(question).await?.is_some_and(|action| action.state == ActionState::Pending)
    {
        // Mail quotes all that went before. In a chat the whole text is the answer, code and all.
        let text = event.text.clone().filter(|_| message.proof == Proof::Login).unwrap_or(message.fresh);
        let is_empty = text.trim().is_empty();
        return Ok(if is_empty { reading } else { Reading::Command(Command::Answer { question, text }) });
    }
    // A reply to a list may decide one of its items.
    if let Reading::Message {
        undecided: Some(Undecided { approval: Some(list), why: Doubt::OtherRequest }),
        ..
    } = reading
        && let Reading::Command(command) = reading::read(&Message { card: None, direct: true, ..message })
        && tx.approvals_under(list).await?.iter().any(|item| Some(item.id) == command.decides())
    {
        return Ok(Reading::Command(command));
    }
    Ok(reading)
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
        let fits = team.agents_near(event).filter_map(|agent| Some((closest(agent, event)?.0, agent)));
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
