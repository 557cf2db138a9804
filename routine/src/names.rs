//! Names for a routine's inputs and steps, taken from the words around them.

use serde_json::Value;

use crate::plan::Step;
use crate::source::Source;
use crate::template::{Part, Template};

const LONGEST: usize = 20;
/// What JavaScript, or a generated script, has another use for.
const TAKEN: &str = "after arguments await break call case catch class const continue debugger default delete do else enum \
    eval export extends failure false finally for function if implements import in input instanceof interface item let \
    lines need new null only package phrase present private protected public quoted return run static super switch this throw true try \
    typeof undefined unfinished var void while with word yield";

/// The name, or the like of it that is not yet in use.
pub fn unused(name: &str, used: &[String]) -> String {
    let name = if TAKEN.split(' ').any(|it| it == name) { format!("{name}_step") } else { name.to_owned() };
    let numbered = (2..).map(|number| format!("{name}_{number}"));
    std::iter::once(name.clone()).chain(numbered).find(|it| !used.contains(it)).unwrap_or_default()
}

fn words(text: &str) -> Vec<String> {
    let words = text
        .split(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c))
        .map(|it| it.trim_matches(['-', '_']));
    let words = words.filter(|word| (3..=LONGEST).contains(&word.len()) && !word.contains(char::is_numeric));
    words.map(|word| word.to_lowercase().replace('-', "_")).collect()
}

/// The fixed words of the argument that says what a general tool is to do.
fn subject(step: &Step) -> Vec<String> {
    let fixed = |key: &str| match &step.args {
        Template::Constant(args) => args[key].as_str().map(String::from),
        Template::Object(fields) => match fields.get(key)? {
            Template::Constant(Value::String(text)) => Some(text.clone()),
            Template::Text(parts) => {
                Some(parts.iter().map(|it| if let Part::Literal(text) = it { text } else { " " }).collect())
            }
            _ => None,
        },
        _ => None,
    };
    let path = fixed("url").map(|url| {
        words(url.split('?').next().and_then(|it| it.splitn(4, '/').nth(3)).unwrap_or_default())
            .into_iter()
            .rev()
            .collect()
    });
    path.or_else(|| fixed("command").map(|command| words(&command))).unwrap_or_default()
}

/// The word that fewest of the other steps have, or else its tool's verb.
pub fn of_step(step: &Step, all: &[&Step]) -> String {
    let spread = |word: &String| all.iter().filter(|other| subject(other).contains(word)).count();
    let verb = || words(&step.tool).pop().unwrap_or_else(|| "step".into());
    subject(step)
        .into_iter()
        .filter(|word| !["echo", "run"].contains(&&**word))
        .min_by_key(spread)
        .unwrap_or_else(verb)
}

/// The key that the input is all of, the key that a request gives it under, or the word before it.
pub fn of_input(input: usize, steps: &[&Step], request: &str, example: &str) -> String {
    fn near(template: &Template, key: &str, input: &Source, whole: bool) -> Option<String> {
        match template {
            Template::Copy(source) | Template::Number(source) if source == input => Some(key.into()),
            Template::Text(parts) if !whole => {
                let at =
                    parts.iter().position(|it| matches!(it, Part::Hole(hole) if hole.source == *input))?;
                let before = parts[..at]
                    .last()
                    .and_then(|it| if let Part::Literal(text) = it { Some(text) } else { None });
                let word = before.and_then(|text| Some((words(text).pop()?, text.ends_with("s/"))));
                Some(word.map_or(key.into(), |(word, is_plural)| {
                    word[..word.len() - usize::from(is_plural && word.ends_with('s'))].into()
                }))
            }
            Template::List(items) => items.iter().find_map(|item| near(item, key, input, whole)),
            Template::Object(fields) => fields.iter().find_map(|(key, field)| near(field, key, input, whole)),
            _ => None,
        }
    }
    let in_steps = |whole| steps.iter().find_map(|step| near(&step.args, "", &Source::Input(input), whole));
    let keyed = || {
        let before = request.match_indices(example).map(|(at, _)| request[..at].trim_end_matches(['"', ' ']));
        before.filter_map(|it| it.strip_suffix("\":")?.rsplit('"').next()).map(String::from).next()
    };
    let is_telling = |key: &String| !["body", "text", "content"].contains(&key.as_str());
    let name =
        in_steps(true).filter(is_telling).or_else(keyed).or_else(|| in_steps(false)).unwrap_or_default();
    let name = name.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) && name.len() <= LONGEST {
        name
    } else {
        "value".into()
    }
}
