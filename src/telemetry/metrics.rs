//! What this process has counted since it started, and Prometheus's text format.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::domain::text::one_line;

/// Past this many in one metric, further combinations of labels count as `other`.
const MOST_SERIES: usize = 5000;
const LONGEST_LABEL: usize = 128;
const SECONDS: [f64; 11] = [0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0];

macro_rules! metrics {
    ($($name:ident: $type:ident($metric:literal, [$($label:literal),*], $help:literal);)*) => {
        $(pub static $name: Metric<$type, { <[&str]>::len(&[$($label),*]) }> =
            Metric { name: $metric, help: $help, labels: [$($label),*], series: Mutex::new(BTreeMap::new()) };)*

        impl Page {
            /// One that starts with all that has been counted.
            pub fn counted() -> Self {
                let mut page = Self { text: String::new() };
                $($name.write(&mut page);)*
                page
            }
        }
    };
}

metrics! {
    EVENTS: Counter("events_total", ["channel"], "Events from outside that were stored.");
    EVENTS_SKIPPED: Counter("events_skipped_total", [], "Events that nothing came of, such as a stranger's past their quota.");
    STEPS: Counter("steps_total", ["agent", "model"], "Steps that a model took.");
    TOKENS: Counter("tokens_total", ["agent", "model", "type"], "Tokens paid for. Cached ones are also counted as input.");
    SPEND: Counter("spend_dollars_total", ["agent", "model"], "Dollars spent on a model or a priced tool.");
    MODEL_CALLS: Histogram("model_call_duration_seconds", ["model", "outcome"], "Calls to models.");
    RULINGS: Counter("rulings_total", ["agent", "tool", "ruling"], "The gate's first ruling on each action.");
    TRANSITIONS: Counter("action_transitions_total", ["tool", "state"], "Actions that reached a state or a verdict.");
    TOOL_CALLS: Histogram("tool_call_duration_seconds", ["tool", "outcome"], "Calls that left for a service or a sandbox.");
    HOOK_REQUESTS: Counter("hook_requests_total", ["hook", "status"], "Requests to a configured hook.");
    API_REQUESTS: Counter("api_requests_total", ["status"], "Commands over HTTP.");
    SPANS_DROPPED: Counter("spans_dropped_total", [], "Spans that did not reach the collector.");
}

pub struct Metric<T, const N: usize> {
    name: &'static str,
    help: &'static str,
    labels: [&'static str; N],
    series: Mutex<BTreeMap<[String; N], T>>,
}

#[derive(Default)]
pub struct Counter(f64);

#[derive(Default)]
pub struct Histogram {
    /// How many took no longer than each of [`SECONDS`].
    within: [f64; SECONDS.len()],
    count: f64,
    sum: f64,
}

impl<T: Default, const N: usize> Metric<T, N> {
    fn change(&self, labels: [&str; N], change: impl FnOnce(&mut T)) {
        let labels = labels.map(|label| label[..label.floor_char_boundary(LONGEST_LABEL)].to_owned());
        let mut series = self.series();
        let has_room = series.len() < MOST_SERIES || series.contains_key(&labels);
        change(series.entry(if has_room { labels } else { labels.map(|_| "other".into()) }).or_default());
    }

    fn series(&self) -> MutexGuard<'_, BTreeMap<[String; N], T>> {
        self.series.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn named<'a>(&self, values: &'a [String; N]) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a, T, N> {
        self.labels.into_iter().zip(values).map(|(name, value)| (name, value.as_str()))
    }
}

impl<const N: usize> Metric<Counter, N> {
    pub fn count(&self, labels: [&str; N]) {
        self.add(labels, 1.0);
    }

    pub fn add(&self, labels: [&str; N], amount: f64) {
        self.change(labels, |counter| counter.0 += amount);
    }

    fn write(&self, page: &mut Page) {
        if N == 0 {
            self.add([""; N], 0.0);
        }
        page.heading(self.name, "counter", self.help);
        for (labels, Counter(value)) in self.series().iter() {
            page.sample(self.name, self.named(labels), *value);
        }
    }
}

impl<const N: usize> Metric<Histogram, N> {
    pub fn observe(&self, labels: [&str; N], took: Duration) {
        let seconds = took.as_secs_f64();
        self.change(labels, |it| {
            (it.count, it.sum) = (it.count + 1.0, it.sum + seconds);
            it.within
                .iter_mut()
                .zip(SECONDS)
                .for_each(|(count, bound)| *count += f64::from(seconds <= bound));
        });
    }

    fn write(&self, page: &mut Page) {
        page.heading(self.name, "histogram", self.help);
        for (labels, it) in self.series().iter() {
            let buckets =
                SECONDS.iter().map(f64::to_string).zip(it.within).chain([("+Inf".into(), it.count)]);
            for (bound, count) in buckets {
                page.sample(
                    &format!("{}_bucket", self.name),
                    self.named(labels).chain([("le", &*bound)]),
                    count,
                );
            }
            page.sample(&format!("{}_sum", self.name), self.named(labels), it.sum);
            page.sample(&format!("{}_count", self.name), self.named(labels), it.count);
        }
    }
}

pub struct Page {
    pub text: String,
}

impl Page {
    /// `label` is empty for a gauge that has none.
    pub fn gauge<'a>(
        &mut self,
        name: &str,
        help: &str,
        label: &'a str,
        values: impl IntoIterator<Item = (&'a str, f64)>,
    ) {
        self.heading(name, "gauge", help);
        for (under, value) in values {
            self.sample(name, (!label.is_empty()).then_some((label, under)).into_iter(), value);
        }
    }

    fn heading(&mut self, name: &str, kind: &str, help: &str) {
        self.text.push_str(&format!("# HELP steward_{name} {help}\n# TYPE steward_{name} {kind}\n"));
    }

    fn sample<'a>(&mut self, name: &str, labels: impl Iterator<Item = (&'a str, &'a str)>, value: f64) {
        let escaped = |value| one_line(value).replace('\\', r"\\").replace('"', r#"\""#);
        let labels = Vec::from_iter(labels.map(|(name, value)| format!("{name}=\"{}\"", escaped(value))));
        let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        self.text.push_str(&format!("steward_{name}{labels} {value}\n"));
    }
}
