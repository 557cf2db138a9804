//! Runs a script in QuickJS. It can reach nothing but `call`, and has no clock and no randomness, so the same
//! answers always lead it to the same calls.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use rquickjs::context::{EvalOptions, intrinsic};
use rquickjs::{CatchResultExt, CaughtError, Context, Ctx, Function, Runtime};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const MOST_CALLS: usize = 200;
const MOST_MEMORY: usize = 64 << 20;
const MOST_STACK: usize = 512 << 10;
/// QuickJS asks whether to go on after each 10,000 branches and calls. The clock is for what is slow within one.
const MOST_TICKS: u32 = 500;
const LONGEST: Duration = Duration::from_secs(3);
/// Of a call's arguments or a script's result, as JSON.
const LARGEST: usize = 1 << 20;
const FILE: &str = "routine.js";

type Intrinsics = (
    intrinsic::Eval,
    intrinsic::RegExpCompiler,
    intrinsic::RegExp,
    intrinsic::Json,
    intrinsic::MapSet,
    intrinsic::Promise,
);

/// Defines `call`, and gives the function that starts a run.
const HARNESS: &str = r#"(ask, end) => {
  const { parse, stringify } = JSON;
  delete Math.random;
  globalThis.call = (tool, args = {}) => {
    const answer = ask(String(tool), stringify(args) ?? "null");
    if (answer === undefined) throw new Error("the run goes no further for now");
    const { result, error } = parse(answer);
    if (error === null) return result;
    throw Object.assign(new Error(error), { result });
  };
  return async (run, input, guards) => {
    try {
      input = parse(input);
      for (const guard of guards) {
        if (!new Function("input", `return (${guard}\n)`)(input)) throw new Error(`the guard ${guard} does not hold`);
      }
      end(true, stringify(await run(input)) ?? "null");
    } catch (error) {
      const line = error?.name === "Error" ? null : /routine\.js:(\d+)/.exec(error?.stack);
      end(false, (error?.name === "Error" ? error.message : String(error ?? "out of memory")) + (line ? ` (line ${line[1]})` : ""));
    }
  };
}"#;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Script {
    /// It defines `function run(input)`.
    pub code: String,
    /// Expressions over `input`, which must all hold before anything is done.
    pub guards: Vec<String>,
}

/// What came of a call. With an error, `call` throws.
#[derive(Clone, Debug, Serialize)]
pub struct Answer {
    pub result: Value,
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    /// It got as far as a call that has no answer.
    Calls {
        tool: String,
        args: Value,
    },
    Returns(Value),
    Fails(String),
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
        let end = move |went_well: bool, text: String| {
            let end = match went_well {
                true => read(&text).map_or_else(
                    |why| Ending::Fails(format!("the values that it returns {why}")),
                    Ending::Returns,
                ),
                false => Ending::Fails(text),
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
        confined(Rc::default(), |ctx| self.load(ctx).map(drop))
            .map_err(|(line, why)| (line.or(Some(1)), why))?;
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
        false => serde_json::from_str(json).map_err(|error| format!("cannot be read: {error}")),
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
    let (started, ticks) = (Instant::now(), Rc::new(Cell::new(0)));
    let (counted, is_late) = (ticks.clone(), move || ticks.get() > MOST_TICKS || started.elapsed() > LONGEST);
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
    if is_late() { Err((None, "it computes for longer than a routine may".into())) } else { outcome }
}
