//! Finds the one template that gives several calls their arguments.

use std::cell::OnceCell;

use serde_json::Value;

use crate::cursor::{Cursor, Leeway};
use crate::hole::{Form, Hole, item_of};
use crate::source::Source;
use crate::template::{Part, Template, are_fields};
use crate::text::{holds, is_same, is_seam, is_word, reads_as, stated_start, states};

const MOST_INPUTS: usize = 8;

/// Each sample is a cursor, and the place of a call in its trace.
pub fn fit(samples: &[(Cursor, usize)], leeway: Leeway) -> Option<Template> {
    let cursors = Vec::from_iter(samples.iter().map(|(cursor, _)| cursor));
    let count = cursors.iter().map(|cursor| cursor.inputs.len()).max()?;
    let input = |at| Vec::from_iter(cursors.iter().map(|cursor| cursor.get(&Source::Input(at)).clone()));
    let inputs = (0..count).map(input).collect();
    let args = Vec::from_iter(samples.iter().map(|(cursor, at)| &cursor.trace.calls[*at].args));
    let mut fit = Fit { cursors, inputs, results: OnceCell::new(), leeway };
    if args[0].is_object() && !is_uniform(&args) { fit.object(&args) } else { fit.value(&args) }
}

/// Wherever there is a list of values here, it has one for each sample.
struct Fit<'a> {
    cursors: Vec<&'a Cursor<'a>>,
    inputs: Vec<Vec<Value>>,
    results: OnceCell<Vec<(Source, Vec<&'a Value>)>>,
    leeway: Leeway,
}

fn is_uniform<T: PartialEq>(values: &[T]) -> bool {
    values.iter().all(|value| *value == values[0])
}

impl Fit<'_> {
    /// The sources whose values differ between the samples, the one to prefer first.
    fn varying(&self) -> Vec<(Source, Vec<&Value>)> {
        let results = self.results.get_or_init(|| {
            let sources = self.cursors[0].sources().into_iter().filter(|it| matches!(it, Source::Within(..)));
            let values =
                |source: &Source| Option::<Vec<_>>::from_iter(self.cursors.iter().map(|it| it.find(source)));
            let all = sources.filter_map(|source| values(&source).map(|values| (source, values)));
            all.filter(|(_, values)| !is_uniform(values)).collect()
        });
        let inputs = self.inputs.iter().enumerate().filter(|(_, values)| !is_uniform(values));
        let inputs = inputs.map(|(at, values)| (Source::Input(at), values.iter().collect()));
        inputs.chain(results.iter().cloned()).collect()
    }

    fn input(&mut self, values: Vec<Value>) -> Option<Source> {
        let is_fair =
            values.iter().zip(&self.cursors).all(|(it, cursor)| self.leeway.admits(&cursor.known, it));
        let kinds = Vec::from_iter(values.iter().map(std::mem::discriminant));
        (is_fair && is_uniform(&kinds) && self.inputs.len() < MOST_INPUTS)
            .then(|| self.inputs.push(values))?;
        Some(Source::Input(self.inputs.len() - 1))
    }

    /// Takes back the inputs that a failed try has made.
    fn attempt(&mut self, attempt: impl FnOnce(&mut Self) -> Option<Template>) -> Option<Template> {
        let before = self.inputs.len();
        let template = attempt(self);
        template.or_else(|| {
            self.inputs.truncate(before);
            None
        })
    }

    fn value(&mut self, values: &[&Value]) -> Option<Template> {
        if values.iter().all(|value| is_same(value, values[0])) {
            return Some(Template::Constant(values[0].clone()));
        }
        if let Some(copy) = self.varying().into_iter().find_map(|(source, its)| copied(source, &its, values))
        {
            return Some(copy);
        }
        if values[0].is_object() {
            return self.object(values);
        }
        let built = self.attempt(|fit| match values[0] {
            Value::String(_) => fit.text(&Option::<Vec<_>>::from_iter(values.iter().map(|it| it.as_str()))?),
            Value::Array(first) => {
                values
                    .iter()
                    .all(|it| it.as_array().is_some_and(|it| it.len() == first.len()))
                    .then_some(())?;
                let items =
                    (0..first.len()).map(|at| fit.value(&Vec::from_iter(values.iter().map(|it| &it[at]))));
                items.collect::<Option<_>>().map(Template::List)
            }
            _ => None,
        });
        built.or_else(|| self.input(values.iter().copied().cloned().collect()).map(Template::Copy))
    }

    fn object(&mut self, values: &[&Value]) -> Option<Template> {
        let first = values[0].as_object()?;
        values.iter().all(|it| it.as_object().is_some_and(|it| it.len() == first.len())).then_some(())?;
        let mut keys = Vec::from_iter(first.keys());
        keys.sort();
        let fields = keys.into_iter().map(|key| {
            let values = Option::<Vec<_>>::from_iter(values.iter().map(|value| value.get(key)))?;
            Some((key.clone(), self.value(&values)?))
        });
        fields.collect::<Option<_>>().map(Template::Object)
    }

    /// Reads all the texts from left to right, taking at each point a source, a new input or a common character.
    fn text(&mut self, texts: &[&str]) -> Option<Template> {
        let (mut parts, mut literal, mut rests) = (Vec::new(), String::new(), texts.to_vec());
        let is_json = texts.iter().all(|it| it.starts_with(['{', '[']) && it.parse::<Value>().is_ok());
        let mut fillings = self.fillings(texts, is_json);
        while rests.iter().any(|rest| !rest.is_empty()) {
            let is_at_seam =
                texts.iter().zip(&rests).all(|(text, rest)| is_seam(text, text.len() - rest.len()));
            let forms = Form::after(&texts[0][..texts[0].len() - rests[0].len()], is_json);
            let copied = is_at_seam.then(|| longest(&fillings, &rests, forms)).flatten();
            let may_be_input = is_at_seam && self.leeway != Leeway::None;
            let common = rests[0].chars().next().filter(|c| rests.iter().all(|rest| rest.starts_with(*c)));
            let (mut hole, lengths) = if let Some(copied) = copied {
                copied
            } else if may_be_input && let Some(lengths) = self.encoded(&rests) {
                (self.cut(&rests, &lengths, &[Form::Url])?, lengths)
            } else if may_be_input && let Some(lengths) = self.stated(&rests) {
                (self.cut(&rests, &lengths, forms)?, lengths)
            } else if let Some(common) = common {
                literal.push(common);
                rests.iter_mut().for_each(|rest| *rest = &rest[common.len_utf8()..]);
                continue;
            } else {
                let lengths = self.gap(texts, &mut literal, &mut rests)?;
                (self.cut(&rests, &lengths, forms)?, lengths)
            };
            if matches!(hole.source, Source::Input(_)) {
                fillings = self.fillings(texts, is_json);
            }
            let is_plain = |(rest, length): (&&str, &usize)| match &hole.joined {
                Some(joined) => rest[..*length].split_terminator(&joined.separator).all(is_word),
                None => is_word(&rest[..*length]),
            };
            if hole.form == Form::Phrase && rests.iter().zip(&lengths).all(is_plain) {
                hole.form = Form::Word;
            }
            parts.extend((!literal.is_empty()).then(|| Part::Literal(std::mem::take(&mut literal))));
            parts.push(Part::Hole(hole));
            rests.iter_mut().zip(lengths).for_each(|(rest, length)| *rest = &rest[length..]);
        }
        parts.extend((!literal.is_empty()).then_some(Part::Literal(literal)));
        Some(match &parts[..] {
            [
                Part::Hole(Hole {
                    source: source @ Source::Input(at), form: Form::Word | Form::Phrase, ..
                }),
            ] if self.inputs[*at][0].is_string() => Template::Copy(source.clone()),
            _ => Template::Text(parts),
        })
    }

    /// Each hole that these texts may have, with what fills it in each.
    fn fillings(&self, texts: &[&str], is_json: bool) -> Vec<(Hole, Vec<String>)> {
        let forms = [
            (Form::Quoted, is_json),
            (Form::Json, is_json),
            (Form::Phrase, true),
            (Form::Url, texts.iter().any(|text| text.contains('%'))),
        ];
        let (mut fillings, varying) = (Vec::new(), self.varying());
        for (form, _) in forms.into_iter().filter(|(_, is_possible)| *is_possible) {
            for (source, values) in &varying {
                fillings.extend(Hole::all(source, values, form).into_iter().filter_map(|hole| {
                    let fill =
                        |(value, text): (&&Value, &&str)| hole.fill(value).filter(|it| text.contains(it));
                    Option::from_iter(values.iter().zip(texts).map(fill)).map(|filled| (hole, filled))
                }));
            }
        }
        fillings
    }

    /// Makes an input of what comes next, in the first of the forms that it can be read in.
    fn cut(&mut self, rests: &[&str], lengths: &[usize], forms: &[Form]) -> Option<Hole> {
        let read = |form: Form| {
            Option::from_iter(rests.iter().zip(lengths).map(|(rest, length)| form.read(&rest[..*length])))
        };
        let (form, values) = forms.iter().find_map(|form| Some((*form, read(*form)?)))?;
        Some(Hole { source: self.input(values)?, joined: None, form })
    }

    /// The lengths of a percent-encoded value that starts here, and that each sample was given plainly.
    fn encoded(&self, rests: &[&str]) -> Option<Vec<usize>> {
        rests.iter().any(|rest| rest.contains('%')).then_some(())?;
        let is_apart = |c: char| !c.is_ascii_alphanumeric() && !"%-_.~".contains(c);
        let spans = Vec::from_iter(rests.iter().filter_map(|rest| rest.split(is_apart).next()));
        let is_given = |(it, span): (&&Cursor, &&str)| {
            Form::Url.read(span).is_some_and(|value| {
                !span.is_empty() && value.as_str().is_some_and(|value| states(&it.known, value))
            })
        };
        let is_encoded = !is_uniform(&spans) && spans.iter().any(|span| span.contains('%'));
        (is_encoded && self.cursors.iter().zip(&spans).all(is_given))
            .then(|| spans.iter().map(|span| span.len()).collect())
    }

    /// The lengths of a value that starts here and that each sample was given, such as a branch in its request.
    fn stated(&self, rests: &[&str]) -> Option<Vec<usize>> {
        let first_words = Vec::from_iter(rests.iter().map(|rest| rest.split(char::is_whitespace).next()));
        (!is_uniform(&first_words)).then_some(())?;
        let spans =
            self.cursors.iter().zip(rests).map(|(it, rest)| Some(&rest[..stated_start(&it.known, rest)?]));
        let mut spans = Option::<Vec<_>>::from_iter(spans)?;
        while let Some(split) = Option::<Vec<_>>::from_iter(spans.iter().map(|span| span.rsplit_once(' ')))
            && split.iter().all(|(_, last)| *last == split[0].1)
        {
            spans = split.into_iter().map(|(start, _)| start).collect();
        }
        (!is_uniform(&spans)).then(|| spans.iter().map(|span| span.len()).collect())
    }

    /// The texts part here. Goes back to the start of the word, and gives the lengths up to where they agree again.
    fn gap<'s>(&self, texts: &[&'s str], literal: &mut String, rests: &mut [&'s str]) -> Option<Vec<usize>> {
        let mut back = |joins: fn(char) -> bool, rests: &mut [&'s str]| {
            let kept = literal.trim_end_matches(joins).len();
            let length = literal.split_off(kept).len();
            rests
                .iter_mut()
                .zip(texts)
                .for_each(|(rest, text)| *rest = &text[text.len() - rest.len() - length..]);
        };
        back(char::is_alphanumeric, rests);
        let is_known = |lengths: &Vec<usize>| {
            self.cursors
                .iter()
                .zip(&*rests)
                .zip(lengths)
                .all(|((it, rest), length)| holds(&it.known, &rest[..*length]))
        };
        if let Some(lengths) = (self.leeway != Leeway::None).then(|| ends(rests, "-_.").find(is_known))? {
            return Some(lengths);
        }
        // With nothing to go by, an argument that is one name is taken whole.
        let is_one_name =
            texts.iter().all(|text| !text.contains(char::is_whitespace) && !text.contains("://"));
        (self.leeway == Leeway::Opening && !is_one_name).then_some(())?;
        back(|c| c.is_alphanumeric() || "-_.".contains(c), rests);
        ends(rests, "-_./").next()
    }
}

/// How each of the values is had from the source's, if it is with no text around it.
fn copied(source: Source, its: &[&Value], values: &[&Value]) -> Option<Template> {
    let all =
        |agree: &dyn Fn(&Value, &Value) -> bool| its.iter().zip(values).all(|(it, value)| agree(it, value));
    if all(&is_same) {
        let is_nullable = matches!(source, Source::Within(..)) && its.iter().any(|it| it.is_null());
        return Some(if is_nullable { Template::Nullable(source) } else { Template::Copy(source) });
    }
    if values[0].is_number() {
        return all(&reads_as).then_some(Template::Number(source));
    }
    let key =
        item_of(its)?.as_object()?.keys().find(|key| all(&|list, value| are_fields(list, key, value)))?;
    Some(Template::Fields(source, key.clone()))
}

/// The hole that fills the most of what comes next, in one of these forms.
fn longest(fillings: &[(Hole, Vec<String>)], rests: &[&str], forms: &[Form]) -> Option<(Hole, Vec<usize>)> {
    let is_next = |(text, rest): (&String, &&str)| rest.starts_with(text) && is_seam(rest, text.len());
    let fitting = fillings
        .iter()
        .filter(|(hole, texts)| forms.contains(&hole.form) && texts.iter().zip(rests).all(is_next));
    let found = fitting.map(|(hole, texts)| (hole, Vec::from_iter(texts.iter().map(String::len))));
    let (hole, lengths) = found.rev().max_by_key(|(_, lengths)| lengths.iter().sum::<usize>())?;
    lengths.iter().any(|length| *length > 0).then(|| (hole.clone(), lengths))
}

/// Each way to end a hole: before a separator and word that all the texts have, before a bare separator that is
/// not one of the `joiners`, or with the text.
fn ends<'a>(rests: &'a [&str], joiners: &'a str) -> impl Iterator<Item = Vec<usize>> + 'a {
    const MOST_TRIED: usize = 24;
    let separators = rests[0].char_indices().skip(1).filter(|(_, c)| !c.is_alphanumeric()).take(MOST_TRIED);
    let anchors = separators.flat_map(move |(at, separator)| {
        let (rest, bare) = (&rests[0][at..], separator.len_utf8());
        let word = rest.len() - rest[bare..].trim_start_matches(char::is_alphanumeric).len();
        [(word > bare).then(|| &rest[..word]), (!joiners.contains(separator)).then(|| &rest[..bare])]
    });
    let before = |anchor: &str| rests.iter().map(|rest| rest.find(anchor)).collect::<Option<Vec<_>>>();
    let whole = rests.iter().map(|rest| rest.len()).collect();
    anchors.flatten().filter_map(before).chain([whole]).filter(|lengths| !lengths.contains(&0))
}
