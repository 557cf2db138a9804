//! Runs a script in QuickJS. It can reach nothing but `call`, and has no clock and no randomness, so the same
//! answers always lead it to the same calls.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use rquickjs::context::{EvalOptions, intrinsic};
use rquickjs::{CatchResultExt, CaughtError, Context, Ctx, Function, Runtime};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const MOST_CALLS: usize = 200;
const MOST_MEMORY: usize = 64 << 20;
const MOST_STACK: usize = 512 << 10;
/// QuickJS asks whether to go on after each 10,000 branches and calls.
const MOST_TICKS: u32 = 500;
pub(crate) const TOO_SLOW: &str = "it computes for longer than a routine may";
/// Of a call's arguments or a script's result, as JSON.
const LARGEST: usize = 1 << 20;
/// So that they can be read again inside a message or a row.
const DEEPEST: usize = 96;
const FILE: &str = "routine.js";

type Intrinsics = (
    intrinsic::Eval,
    intrinsic::RegExpCompiler,
    intrinsic::RegExp,
    intrinsic::Json,
    intrinsic::MapSet,
    intrinsic::Promise,
);

const HARNESS: &str = include_str!("harness.js");

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Script {
    /// It defines `function run(input)`.
    pub code: String,
    /// Expressions over `input`, which must all hold before anything is done.
    pub guards: Vec<String>,
}

/// What came of a call. With an error, `call` throws.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answer {
    pub result: Value,
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    /// It got as far as a call that has no answer.
    Calls {
        tool: String,
        args: Value,
    },
    Returns(Value),
    Fails(String),
    /// A guard does not hold, so the input is at fault.
    Declines(String),
}

impl Script {
    /// Runs it from the top, giving its calls these answers in order.
    pub fn replay(&self, input: &Value, answers: Vec<Answer>) -> Ending {
        let mut answers = answers.into_iter();
        self.run(input, move |_, _| answers.next())
    }

    pub fn run(
        &self,
        input: &Value,
        mut answer: impl FnMut(&str, &Value) -> Option<Answer> + 'static,
    ) -> Ending {
        // The first ending stands, whatever the script catches and tries after it.
        let (ending, calls) = (Rc::new(RefCell::new(None)), Cell::new(0));
        let (stopped, ended, answer) = (
            ending.clone(),
            ending.clone(),
            RefCell::new(move |tool: &str, args: &Value| answer(tool, args)),
        );
        let ask = move |tool: String, args: String| {
            stopped.borrow().is_none().then_some(())?;
            let stop = match read(&args) {
                _ if calls.replace(calls.get() + 1) == MOST_CALLS => {
                    Ending::Fails(format!("a run may make {MOST_CALLS} calls"))
                }
                Err(why) => Ending::Fails(format!("the arguments for {tool} {why}")),
                Ok(args) => match answer.borrow_mut()(&tool, &args) {
                    Some(answer) => return Some(json!(answer).to_string()),
                    None => Ending::Calls { tool, args },
                },
            };
            stopped.replace(Some(stop));
            None
        };
        let end = move |how: String, text: String| {
            let end = match how.as_str() {
                "returns" => read(&text).map_or_else(
                    |why| Ending::Fails(format!("the values that it returns {why}")),
                    Ending::Returns,
                ),
                "declines" => Ending::Declines(text),
                _ => Ending::Fails(text),
            };
            ended.borrow_mut().get_or_insert(end);
        };
        let outcome = confined(ending.clone(), |ctx| {
            let start: Function = ctx
                .eval::<Function, _>(HARNESS)?
                .call((Function::new(ctx.clone(), ask)?, Function::new(ctx.clone(), end)?))?;
            start.call::<_, ()>((self.load(ctx)?, input.to_string(), self.guards.clone()))
        });
        let unfinished =
            || outcome.err().map_or_else(|| "it waits for something that never comes".into(), |(_, why)| why);
        ending.take().unwrap_or_else(|| Ending::Fails(unfinished()))
    }

    /// Fails with a line and a reason if the code cannot be loaded, or with no line if a guard cannot.
    pub fn check(&self) -> Result<(), (Option<usize>, String)> {
        // What a script does as it is loaded may use `console` too.
        let loads = |ctx: &Ctx| {
            ctx.eval::<Function, _>(HARNESS)?.call::<_, ()>(()).and_then(|()| self.load(ctx).map(drop))
        };
        confined(Rc::default(), loads).map_err(|(line, why)| (line.or(Some(1)), why))?;
        self.guards.iter().try_for_each(|guard| {
            let compiled = confined(Rc::default(), |ctx| ctx.eval::<(), _>(format!("input => ({guard}\n)")));
            compiled.map_err(|(_, why)| {
                (None, format!("the guard `{guard}` is not a JavaScript expression: {why}"))
            })
        })
    }

    fn load<'js>(&self, ctx: &Ctx<'js>) -> rquickjs::Result<Function<'js>> {
        let mut options = EvalOptions::default();
        options.filename = Some(FILE.into());
        ctx.eval_with_options::<(), _>(self.code.as_str(), options)?;
        ctx.eval(
            "if (typeof run !== 'function') throw new Error('a routine defines `function run(input)`'); run",
        )
    }
}

fn read(json: &str) -> Result<Value, String> {
    match json.len() > LARGEST {
        true => Err(format!("are over {} MiB", LARGEST >> 20)),
        false => match serde_json::from_str(json) {
            Ok(value) if depth(&value) > DEEPEST => Err(format!("are nested more than {DEEPEST} deep")),
            read => read.map_err(|error| format!("cannot be read: {error}")),
        },
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// Does the work in an engine of its own, until it is done, there is an ending, or it reaches a limit.
fn confined(
    ending: Rc<RefCell<Option<Ending>>>,
    work: impl FnOnce(&Ctx) -> rquickjs::Result<()>,
) -> Result<(), (Option<usize>, String)> {
    let unready = |error: rquickjs::Error| (None, format!("the engine cannot start: {error}"));
    let runtime = Runtime::new().map_err(unready)?;
    runtime.set_memory_limit(MOST_MEMORY);
    runtime.set_max_stack_size(MOST_STACK);
    let ticks = Rc::new(Cell::new(0));
    let (counted, is_late) = (ticks.clone(), move || ticks.get() > MOST_TICKS);
    let interrupts = is_late.clone();
    runtime.set_interrupt_handler(Some(Box::new(move || {
        counted.set(counted.get() + 1);
        interrupts() || ending.borrow().is_some()
    })));
    let outcome = Context::custom::<Intrinsics>(&runtime).map_err(unready)?.with(|ctx| {
        work(&ctx).catch(&ctx).map_err(|error| match error {
            CaughtError::Exception(error) => {
                let stack = error.stack().unwrap_or_default();
                let line = stack
                    .split_once(FILE)
                    .and_then(|(_, rest)| rest.split([':', ')', '\n']).nth(1)?.parse().ok());
                (line, error.message().unwrap_or_default())
            }
            other => (None, other.to_string()),
        })?;
        ctx.drain_jobs().map_err(|_| (None, "it throws outside of `run`".into()))
    });
    if is_late() { Err((None, TOO_SLOW.into())) } else { outcome }
}
