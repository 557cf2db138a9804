//! What a piece of work is about: the ids that its log lines carry, and its span if it is traced.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use super::export;
use super::otlp::{Attribute, Kind, Primitive, Span, Status};

tokio::task_local! {
    static CURRENT: Scope;
}

/// Its span ends when the last copy is dropped.
#[derive(Clone, Default)]
pub struct Scope(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    ids: Vec<(&'static str, String)>,
    /// That of its own span, or else of the nearest above.
    context: Option<Context>,
    span: Option<Span>,
}

/// A span's place in a trace. As text it is a W3C `traceparent`.
#[derive(Clone, Copy)]
struct Context {
    trace: u128,
    span: u64,
    sampled: bool,
}

impl Scope {
    /// One within the current scope, whose ids it starts with.
    pub fn new() -> Self {
        let outer = Self::current();
        let outer = outer.state();
        Self(Arc::new(Mutex::new(State { ids: outer.ids.clone(), context: outer.context, span: None })))
    }

    /// Outside any scope, one that nothing else sees.
    pub fn current() -> Self {
        CURRENT.try_with(Self::clone).unwrap_or_default()
    }

    /// Makes it the current scope of this work.
    pub fn run<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        CURRENT.scope(self.clone(), work)
    }

    /// Sets an id for log lines or, with none, takes it away.
    pub fn id(&self, name: &'static str, id: Option<impl ToString>) -> &Self {
        let mut state = self.state();
        state.ids.retain(|(known, _)| *known != name);
        state.ids.extend(id.map(|id| (name, id.to_string())));
        self
    }

    pub fn id_of(&self, name: &str) -> Option<String> {
        self.state().ids.iter().find(|(known, _)| *known == name).map(|(_, id)| id.clone())
    }

    /// Puts what follows beneath the span with this `traceparent` or, with none that can be read, beneath none.
    pub fn under(&self, parent: Option<&str>) -> &Self {
        self.state().context = parent.filter(|_| export::is_tracing()).and_then(Context::parse);
        self
    }

    /// Starts its span.
    pub fn span(&self, kind: Kind, name: impl fmt::Display) -> &Self {
        let Some(sampler) = export::sampler() else { return self };
        let mut state = self.state();
        let parent = state.context;
        let trace = parent.map_or_else(|| rand::random::<u128>().max(1), |parent| parent.trace);
        let sampled = sampler.takes(trace, parent.map(|parent| parent.sampled));
        let context = Context { trace, span: rand::random::<u64>().max(1), sampled };
        state.context = Some(context);
        state.span = sampled.then(|| Span {
            trace_id: trace.to_be_bytes().into(),
            span_id: context.span.to_be_bytes().into(),
            parent_span_id: parent.map(|parent| parent.span.to_be_bytes().into()).unwrap_or_default(),
            name: name.to_string(),
            kind: kind as i32,
            start_time_unix_nano: now(),
            ..Span::default()
        });
        self
    }

    /// Gives its span an attribute.
    pub fn set(&self, key: &str, value: impl Into<Primitive>) -> &Self {
        if let Some(span) = &mut self.state().span {
            span.attributes.push(Attribute::new(key, value));
        }
        self
    }

    pub fn set_some(&self, key: &str, value: Option<impl ToString>) -> &Self {
        value.map_or(self, |value| self.set(key, value.to_string()))
    }

    /// Marks its span as failed, by a word for the kind of failure. The message could quote anybody.
    pub fn fail(&self, kind: &str) {
        if let Some(span) = &mut self.set("error.type", kind).state().span {
            span.status = Some(Status::ERROR);
        }
    }

    /// Drops its span, since nothing happened after all.
    pub fn discard(&self) {
        self.state().span = None;
    }

    /// Its `traceparent`, if traces are on and it lies within one.
    pub fn context(&self) -> Option<String> {
        let Context { trace, span, sampled } = self.state().context?;
        Some(format!("00-{trace:032x}-{span:016x}-{:02x}", u8::from(sampled)))
    }

    pub(super) fn ids(&self) -> Vec<(&'static str, String)> {
        let state = self.state();
        let trace =
            state.context.filter(|it| it.sampled).map(|it| ("trace_id", format!("{:032x}", it.trace)));
        state.ids.iter().cloned().chain(trace).collect()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for State {
    fn drop(&mut self) {
        if let Some(span) = self.span.take() {
            export::queue(Span { end_time_unix_nano: now().max(span.start_time_unix_nano), ..span });
        }
    }
}

impl Context {
    fn parse(text: &str) -> Option<Self> {
        let ["00", trace, span, flags] = Vec::from_iter(text.trim().split('-'))[..] else { return None };
        let trace = u128::from_be_bytes(hex::FromHex::from_hex(trace).ok()?);
        let span = u64::from_be_bytes(hex::FromHex::from_hex(span).ok()?);
        let [flags]: [u8; 1] = hex::FromHex::from_hex(flags).ok()?;
        (trace != 0 && span != 0).then_some(Self { trace, span, sampled: flags & 1 == 1 })
    }
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as u64)
}
