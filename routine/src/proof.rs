//! Holds a script to what the agent really did.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::code::UNFINISHED;
use crate::engine::{Answer, Ending, Script};
use crate::helpers::UNSEEN;
use crate::template::{Bindings, Template};
use crate::text::{is_known, is_same};
use crate::trace::{Call, Kind, Trace};

/// How to tell that the agent has set out on a routine's work by itself, and with which inputs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    /// Words that the request has.
    pub(crate) cues: Vec<String>,
    pub(crate) inputs: Vec<Input>,
    /// The first call, and each later one that shows a new input.
    pub(crate) telling: Vec<(String, Template)>,
    /// The calls that the script makes only in some runs.
    pub(crate) optional: Vec<(String, Template)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Input {
    pub name: String,
    /// A value of its type, for a run that ended before it showed.
    pub blank: Value,
    /// It has always been among what the agent knew beforehand.
    pub is_known: bool,
    /// How many parts between slashes it has had at most.
    pub parts: usize,
}

/// One occurrence of a routine's work, with the script run on the results that the agent got.
#[derive(Clone, Debug)]
pub struct Trial {
    /// Its position among the traces that were given.
    pub trace: usize,
    pub input: Value,
    /// The places of the agent's calls that the script made too.
    pub calls: Vec<usize>,
    pub verdict: Verdict,
    /// The script came to a choice in which no arm applied.
    pub is_unfinished: bool,
    /// The script stopped at a failure or at such a choice, and the agent went on to another effect.
    pub is_continued: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// The script made the agent's calls, to its own end.
    Same,
    /// It made the agent's calls, until a failure that it hands back.
    SameUntilFailure,
    Differs,
}

impl Trial {
    /// Whether the script foresaw anything. The first call is only how the occurrence was noticed.
    pub fn is_evidence(&self) -> bool {
        self.verdict != Verdict::Differs && self.calls.len() > 1
    }
}

impl Signature {
    /// Tries the script on each occurrence, starting with the latest trace.
    pub fn trials<'a>(
        &'a self,
        script: &'a Script,
        traces: &'a [Arc<Trace>],
    ) -> impl Iterator<Item = Trial> + 'a {
        traces
            .iter()
            .enumerate()
            .rev()
            .flat_map(move |(position, trace)| self.trials_in(script, trace, position))
    }

    pub(crate) fn trials_in(&self, script: &Script, trace: &Arc<Trace>, position: usize) -> Vec<Trial> {
        let (mut trials, mut from) = (Vec::new(), 0);
        for start in 0..trace.calls.len() {
            if let Some((inputs, is_fair)) = (start >= from).then(|| self.inputs_at(trace, start)).flatten() {
                let trial = self.trial(script, trace, start, inputs);
                from = trial.calls.last().map_or(start, |last| last + 1);
                let verdict = if is_fair { trial.verdict } else { Verdict::Differs };
                trials.push(Trial { trace: position, verdict, ..trial });
            }
        }
        trials
    }

    /// Whether these calls go through each of its loops and arms.
    pub(crate) fn is_exercised_by<'a>(&self, calls: impl Iterator<Item = &'a Call> + Clone) -> bool {
        self.optional.iter().all(|step| calls.clone().any(|call| bind(step, call, &[]).is_some()))
    }

    /// The inputs of an occurrence that starts here, and whether the agent could have given them all at that time.
    fn inputs_at(&self, trace: &Trace, start: usize) -> Option<(Vec<Value>, bool)> {
        let (first, later) = self.telling.split_first()?;
        let mut inputs = bind(first, &trace.calls[start], &[])?;
        self.cues.iter().all(|cue| trace.is_about(cue)).then_some(())?;
        let known = trace.known_before(start);
        let are_fair = |values: &[Value]| {
            self.inputs.iter().zip(values).all(|(input, value)| match value {
                Value::Null => true,
                _ if input.is_known => is_known(&known, value),
                _ => {
                    value.as_str().is_none_or(|it| {
                        it.split('/').count() <= input.parts && !it.contains(char::is_whitespace)
                    }) || is_known(&known, value)
                }
            })
        };
        are_fair(&inputs).then_some(())?;
        let mut is_fair = true;
        for step in later {
            let mut found =
                trace.calls[start + 1..].iter().filter_map(|call| bind(step, call, &inputs)).peekable();
            let is_made = found.peek().is_some();
            match found.find(|inputs| are_fair(inputs)) {
                Some(more) => inputs = more,
                None => is_fair &= !is_made,
            }
        }
        Some((inputs, is_fair))
    }

    fn trial(&self, script: &Script, trace: &Arc<Trace>, start: usize, inputs: Vec<Value>) -> Trial {
        let value =
            |at: usize| inputs.get(at).filter(|it| !it.is_null()).unwrap_or(&self.inputs[at].blank).clone();
        let input = Value::from(Map::from_iter(
            self.inputs.iter().enumerate().map(|(at, it)| (it.name.clone(), value(at))),
        ));
        let next = move |calls: &[usize]| calls.last().map_or(start, |last| last + 1);
        let made = Rc::new(RefCell::new(Vec::new()));
        let (making, recorded) = (made.clone(), trace.clone());
        let ending = script.run(&input, move |tool, args| {
            let mut ahead = recorded.ahead(next(&making.borrow()), recorded.calls.len());
            let at = ahead
                .find(|at| recorded.calls[*at].tool == tool && is_same(&recorded.calls[*at].args, args))?;
            making.borrow_mut().push(at);
            let Call { result, failed, .. } = &recorded.calls[at];
            Some(Answer { result: result.clone(), error: failed.then(|| FAILURE.into()) })
        });
        let calls = made.take();
        let is_another =
            |call: &Call| self.telling.first().is_some_and(|first| bind(first, call, &[]).is_some());
        let goes_on = |call: &Call| {
            let is_optional = self.optional.iter().any(|step| bind(step, call, &inputs).is_some());
            is_optional && (!is_another(call) || call.kind != Kind::Read)
        };
        let is_unfinished = matches!(&ending, Ending::Returns(value) if value.get(UNFINISHED).is_some());
        let verdict = match ending {
            Ending::Returns(_)
                if !trace.calls[trace.ahead(next(&calls), trace.calls.len())].iter().any(goes_on) =>
            {
                Verdict::Same
            }
            Ending::Fails(why) if why == FAILURE || why.starts_with(UNSEEN) => Verdict::SameUntilFailure,
            _ => Verdict::Differs,
        };
        let mut later = trace.calls[next(&calls)..].iter().take_while(|call| !is_another(call));
        let is_continued =
            (is_unfinished || verdict == Verdict::SameUntilFailure) && later.any(|it| it.kind != Kind::Read);
        Trial { trace: 0, input, calls, verdict, is_unfinished, is_continued }
    }
}

const FAILURE: &str = "the recorded call failed";

pub(crate) fn bind((tool, args): &(String, Template), call: &Call, inputs: &[Value]) -> Option<Vec<Value>> {
    let mut bindings = (call.tool == *tool).then(|| Bindings { inputs: inputs.to_vec(), results: None })?;
    args.matches(&call.args, &mut bindings).then_some(bindings.inputs)
}
