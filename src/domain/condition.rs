//! The CEL conditions in definitions.

use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use cel::{Context, Env, Program};
use regex::Regex;
use serde_json::Value;

use super::mistake::unknown;
use super::written::as_text;

const LONGEST: usize = 2000;
const DEEPEST: usize = 16;
/// A loop within a loop multiplies the work, and one after another can double the data.
const MOST_LOOPS: usize = 8;
const DEEPEST_LOOP: usize = 3;
const MOST_KEPT: usize = 10_000;

#[derive(Clone)]
pub struct Condition(Arc<Compiled>);

struct Compiled {
    source: String,
    program: Program,
}

impl Condition {
    /// Evaluates it with each field of `variables` as a variable.
    pub fn holds(&self, variables: &Value) -> Result<bool, String> {
        match self.evaluate(variables)? {
            cel::Value::Bool(holds) => Ok(holds),
            _ => Err("it is neither true nor false".into()),
        }
    }

    /// Evaluates it as an amount. A negative one would give back what was used.
    pub fn amount(&self, variables: &Value) -> Result<f64, String> {
        match self.evaluate(variables)? {
            cel::Value::Int(amount) if amount >= 0 => Ok(amount as f64),
            cel::Value::UInt(amount) => Ok(amount as f64),
            cel::Value::Float(amount) if amount >= 0.0 => Ok(amount),
            _ => Err("it is not a number of 0 or more".into()),
        }
    }

    /// Evaluates it as a single value.
    pub fn value(&self, variables: &Value) -> Result<Value, String> {
        match self.evaluate(variables)? {
            cel::Value::Bool(flag) => Ok(flag.into()),
            cel::Value::Int(number) => Ok(number.into()),
            cel::Value::UInt(number) => Ok(number.into()),
            cel::Value::Float(number) => Ok(number.into()),
            cel::Value::String(text) => Ok(text.as_str().into()),
            _ => Err("it is not a text, a number, or true or false".into()),
        }
    }

    fn evaluate(&self, variables: &Value) -> Result<cel::Value, String> {
        static STANDARD: LazyLock<Arc<Env>> = LazyLock::new(|| Arc::new(Env::stdlib()));
        let mut context = Context::with_env(STANDARD.clone());
        for (name, value) in variables.as_object().into_iter().flatten() {
            context.add_variable_from_value(name, to_cel(value));
        }
        self.0.program.execute(&context).map_err(|error| error.to_string())
    }

    pub fn uses(&self, variable: &str) -> bool {
        self.0.program.references().has_variable(variable)
    }

    /// The fields that it selects from a variable.
    pub fn fields_of(&self, variable: &str) -> Vec<String> {
        static PATH: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"'(?:\\.|[^'])*'|"(?:\\.|[^"])*"|(\w+)\.(\w+)[\w.]*"#).expect("the pattern is valid")
        });
        let paths = PATH.captures_iter(&self.0.source);
        paths
            .filter(|it| it.get(1).is_some_and(|it| it.as_str() == variable))
            .map(|it| it[2].into())
            .collect()
    }

    /// Fails if it selects a field that the variable will not have.
    pub fn has_only(&self, variable: &str, known: &[&str]) -> Result<(), String> {
        match self.fields_of(variable).into_iter().find(|field| !known.contains(&field.as_str())) {
            Some(field) => {
                Err(format!("in `{variable}`, {}", unknown("field", &field, known.iter().copied())))
            }
            None => Ok(()),
        }
    }

    /// Fails if it uses a variable that will not be there.
    pub fn uses_only(&self, known: &[&str]) -> Result<(), String> {
        const TYPES: [&str; 10] =
            ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];
        // Macros such as `all(a, …)` bind variables of their own.
        let compact: String = self.0.source.split_whitespace().collect();
        let bound = |name: &str| name.starts_with(['@', '_']) || compact.contains(&format!("({name},"));
        let references = self.0.program.references();
        let used = references.variables().into_iter();
        // They come in no fixed order, and one file must always give the same mistake.
        match used.filter(|name| !known.contains(name) && !TYPES.contains(name) && !bound(name)).min() {
            Some(name) => Err(format!(
                "in the condition, {}; text needs quotes",
                unknown("name", name, known.iter().copied())
            )),
            None => Ok(()),
        }
    }
}

/// Whole numbers become `int`, as CEL's own literals are, so that `args.n + 1` works.
fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => cel::Value::Bool(*flag),
        Value::Number(number) => number
            .as_i64()
            .map_or_else(|| cel::Value::Float(number.as_f64().unwrap_or(f64::NAN)), cel::Value::Int),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| (key.clone(), to_cel(value))).collect::<HashMap<_, _>>().into()
        }
    }
}

impl FromStr for Condition {
    type Err = String;

    fn from_str(source: &str) -> Result<Self, String> {
        // Grants are read from their rows for every ruling, and compiling is by far the slowest part.
        static COMPILED: LazyLock<Mutex<HashMap<String, Condition>>> = LazyLock::new(Mutex::default);
        let mut compiled = COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
        if !compiled.contains_key(source) {
            // Models write conditions too, so there is no end to them.
            if compiled.len() >= MOST_KEPT {
                compiled.clear();
            }
            let new = Compiled { source: source.into(), program: compile(source)? };
            compiled.insert(source.into(), Self(Arc::new(new)));
        }
        Ok(compiled[source].clone())
    }
}

fn compile(source: &str) -> Result<Program, String> {
    let depths = source.bytes().scan(0usize, |depth, byte| {
        *depth =
            depth.saturating_add_signed(b"([{".contains(&byte) as isize - b")]}".contains(&byte) as isize);
        Some(*depth)
    });
    if source.len() > LONGEST || depths.max() > Some(DEEPEST) {
        return Err(format!("a condition may be {LONGEST} characters long and {DEEPEST} brackets deep"));
    }
    let loops = loop_depths(source);
    if loops.len() > MOST_LOOPS || loops.iter().any(|depth| *depth > DEEPEST_LOOP) {
        return Err(format!(
            "a condition may have {MOST_LOOPS} loops such as `all` or `map`, {DEEPEST_LOOP} within each other"
        ));
    }
    Program::compile(source).map_err(|errors| {
        let first = errors.errors.first().map_or("", |error| &error.msg);
        format!("`{source}` is not a CEL condition ({first}); write one like `args.count <= 3`")
    })
}

/// How many loops deep each loop is, counting itself.
fn loop_depths(source: &str) -> Vec<usize> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"'(?:\\.|[^'])*'|"(?:\\.|[^"])*"|\b(all|exists|exists_?[oO]ne|map|filter)\s*\(|[()]"#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    let (mut open, mut depths) = (Vec::new(), Vec::new());
    for token in TOKEN.captures_iter(source) {
        match &token[0] {
            "(" => open.push(false),
            ")" => drop(open.pop()),
            _ if token.get(1).is_some() => {
                open.push(true);
                depths.push(open.iter().filter(|is_loop| **is_loop).count());
            }
            _ => {}
        }
    }
    depths
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.source)
    }
}

impl fmt::Debug for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.0.source)
    }
}

as_text!(Condition);
