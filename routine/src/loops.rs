//! Learns "for each item".

use serde_json::Value;

use crate::condition::separating;
use crate::cursor::{Cursor, Leeway};
use crate::guess::Guess;
use crate::learn::{Learner, Nesting};
use crate::plan::Node;
use crate::source::{Leaves, Source};
use crate::text::{holds, shown, spell};
use crate::trace::Kind;

const MOST_LISTS: usize = 8;
const MOST_ITEMS: usize = 100;
/// How many calls may lie between the starts of two rounds.
const LONGEST_ROUND: usize = 24;

/// The cursor with each item of the list in scope.
fn items<'t>(cursor: &Cursor<'t>, list: &Source) -> Vec<Cursor<'t>> {
    let items = cursor.get(list).as_array().into_iter().flatten();
    items.map(|item| cursor.with(Leaves::of_item(item))).collect()
}

/// The item of which the next calls say the most that is not true of all.
fn mentioned<'t>(cursor: &Cursor<'t>, list: &Source) -> Option<Cursor<'t>> {
    let (mut said, items) = (String::new(), items(cursor, list));
    cursor.ahead().for_each(|at| spell(&cursor.trace.calls[at].args, &mut said));
    let level = cursor.results.len();
    let is_mentioned = |item: &&Cursor| {
        item.results[level].0.iter().any(|(path, value)| {
            let is_telling =
                items.len() == 1 || items.iter().any(|it| it.results[level].0.get(path) != Some(value));
            is_telling && shown(value).is_some_and(|value| holds(&said, &value))
        })
    };
    items.iter().find(is_mentioned).cloned()
}

impl Learner {
    /// A loop that all but `spare` of the cursors go through next, and those cursors after it.
    pub fn each<'t>(
        &mut self,
        live: &[Cursor<'t>],
        nesting: Nesting,
        spare: usize,
    ) -> Option<(Node, Vec<Cursor<'t>>)> {
        let is_list = |source: &Source| {
            let lengths = || live.iter().map(|it| it.get(source).as_array().map(Vec::len));
            lengths().all(|it| it.is_some_and(|it| it <= MOST_ITEMS)) && lengths().any(|it| it > Some(1))
        };
        let lists = live[0].sources().into_iter().filter(is_list).take(MOST_LISTS);
        lists.into_iter().find_map(|list| self.over(list, live, nesting, spare))
    }

    fn over<'t>(
        &mut self,
        list: Source,
        live: &[Cursor<'t>],
        nesting: Nesting,
        spare: usize,
    ) -> Option<(Node, Vec<Cursor<'t>>)> {
        let (level, leeway) =
            (live[0].results.len(), if nesting.is_aside { Leeway::None } else { Leeway::Known });
        let firsts = Vec::from_iter(live.iter().filter_map(|it| mentioned(it, &list)));
        let mut guess = Guess::best(&firsts, leeway, 0).filter(|guess| guess.args.reads(level))?;

        let (mut rounds, mut passed, inputs) = (Vec::<Cursor>::new(), Vec::new(), guess.args.inputs());
        for (owner, cursor) in live.iter().enumerate() {
            let mut places = cursor.ahead();
            for item in items(cursor, &list) {
                match guess.admit(&item, places.clone(), |args| args.reads(level) && args.inputs() == inputs)
                {
                    Some(at) => {
                        rounds
                            .last_mut()
                            .filter(|it| it.owner == owner)
                            .into_iter()
                            .for_each(|it| it.rest.end = at);
                        rounds.push(Cursor { rest: at..cursor.rest.end, owner, ..item });
                        places = at + 1..cursor.rest.end.min(at + 1 + LONGEST_ROUND);
                    }
                    None => passed.push(Cursor { rest: places.start..cursor.rest.end, owner, ..item }),
                }
            }
        }
        rounds.iter().any(Cursor::is_followed).then_some(())?;
        let mut body = self.block(rounds.clone(), Nesting { in_loop: true, ..nesting });
        (!body.nodes.is_empty()).then_some(())?;
        body.done.sort_by_key(|round| round.rest.start);

        let of = |owner: usize| body.done.iter().filter(move |round| round.owner == owner);
        let mut after = Vec::from_iter(live.iter().enumerate().map(|(owner, it)| joined(it, of(owner))));
        // The items after a failure were never looked at.
        passed.retain(|item| {
            let started =
                |round: &Cursor| round.taken.get(item.taken.len()).is_some_and(|at| *at < item.rest.start);
            !of(item.owner).any(|round| round.has_halted && started(round))
        });
        let only_if = if passed.is_empty() { None } else { separating(&rounds, &passed) };
        if only_if.is_none() {
            passed.iter().for_each(|item| after[item.owner] = None);
        }
        let after = Vec::from_iter(after.into_iter().flatten());
        (after.len() + spare >= live.len()).then_some((Node::Each { list, only_if, body: body.nodes }, after))
    }
}

/// The cursor after all its rounds, unless one of them did more than the body or had other inputs.
fn joined<'a, 't: 'a>(
    before: &Cursor<'t>,
    rounds: impl Iterator<Item = &'a Cursor<'t>>,
) -> Option<Cursor<'t>> {
    let mut after = before.clone();
    for round in rounds {
        let left = &round.trace.calls[round.rest.clone()];
        let is_explained = !round.is_followed() || left.iter().all(|call| call.kind == Kind::Read);
        let agrees = |(ours, its): (&Value, &Value)| ours.is_null() || ours == its;
        (is_explained && after.inputs.iter().zip(&round.inputs).all(agrees)).then_some(())?;
        after.taken.extend(&round.taken[before.taken.len()..]);
        after.inputs.extend(round.inputs.iter().skip(after.inputs.len()).cloned().collect::<Vec<_>>());
        (after.rest.start, after.has_halted) = (round.rest.start, round.has_halted);
    }
    Some(after)
}
