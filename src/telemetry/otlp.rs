//! The messages of OTLP's trace service, as far as they are used, for both of its encodings over HTTP.

use prost::{Message, Oneof};
use serde::{Serialize, Serializer};

#[derive(Clone, Copy)]
pub enum Kind {
    Internal = 1,
    /// A call to another service.
    Client = 3,
    /// Taking in a message.
    Consumer = 5,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Export {
    #[prost(message, repeated, tag = "1")]
    resource_spans: Vec<ResourceSpans>,
}

impl Export {
    pub fn new(resource: &[(String, String)], spans: Vec<Span>) -> Self {
        let attributes = resource.iter().map(|(key, value)| Attribute::new(key, value.as_str())).collect();
        let scope = Library { name: "steward".into(), version: env!("CARGO_PKG_VERSION").into() };
        let scope_spans = vec![ScopeSpans { scope: Some(scope), spans }];
        Self { resource_spans: vec![ResourceSpans { resource: Some(Resource { attributes }), scope_spans }] }
    }
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct ResourceSpans {
    #[prost(message, optional, tag = "1")]
    resource: Option<Resource>,
    #[prost(message, repeated, tag = "2")]
    scope_spans: Vec<ScopeSpans>,
}

#[derive(Message, Serialize)]
struct Resource {
    #[prost(message, repeated, tag = "1")]
    attributes: Vec<Attribute>,
}

#[derive(Message, Serialize)]
struct ScopeSpans {
    #[prost(message, optional, tag = "1")]
    scope: Option<Library>,
    #[prost(message, repeated, tag = "2")]
    spans: Vec<Span>,
}

#[derive(Message, Serialize)]
struct Library {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    version: String,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Span {
    #[prost(bytes = "vec", tag = "1")]
    #[serde(serialize_with = "as_hex")]
    pub trace_id: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    #[serde(serialize_with = "as_hex")]
    pub span_id: Vec<u8>,
    #[prost(bytes = "vec", tag = "4")]
    #[serde(serialize_with = "as_hex", skip_serializing_if = "Vec::is_empty")]
    pub parent_span_id: Vec<u8>,
    #[prost(string, tag = "5")]
    pub name: String,
    #[prost(int32, tag = "6")]
    pub kind: i32,
    #[prost(fixed64, tag = "7")]
    #[serde(serialize_with = "as_text")]
    pub start_time_unix_nano: u64,
    #[prost(fixed64, tag = "8")]
    #[serde(serialize_with = "as_text")]
    pub end_time_unix_nano: u64,
    #[prost(message, repeated, tag = "9")]
    pub attributes: Vec<Attribute>,
    #[prost(message, optional, tag = "15")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Status>,
}

#[derive(Message, Serialize)]
pub struct Status {
    #[prost(int32, tag = "3")]
    code: i32,
}

impl Status {
    pub const ERROR: Self = Self { code: 2 };
}

#[derive(Message, Serialize)]
pub struct Attribute {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(message, optional, tag = "2")]
    value: Option<Any>,
}

impl Attribute {
    pub fn new(key: &str, value: impl Into<Primitive>) -> Self {
        Self { key: key.into(), value: Some(Any { value: Some(value.into()) }) }
    }
}

#[derive(Message, Serialize)]
#[serde(transparent)]
struct Any {
    #[prost(oneof = "Primitive", tags = "1, 3, 4, 5")]
    value: Option<Primitive>,
}

#[derive(Oneof, Serialize)]
pub enum Primitive {
    #[prost(string, tag = "1")]
    #[serde(rename = "stringValue")]
    Text(String),
    #[prost(int64, tag = "3")]
    #[serde(rename = "intValue", serialize_with = "as_text")]
    Whole(i64),
    #[prost(double, tag = "4")]
    #[serde(rename = "doubleValue")]
    Real(f64),
    #[prost(message, tag = "5")]
    #[serde(rename = "arrayValue")]
    List(List),
}

#[derive(Message, Serialize)]
pub struct List {
    #[prost(message, repeated, tag = "1")]
    values: Vec<Any>,
}

macro_rules! primitive {
    ($($type:ty => $variant:ident),*) => {$(
        impl From<$type> for Primitive {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

primitive!(&str => Text, String => Text, i32 => Whole, u32 => Whole, i64 => Whole, f64 => Real);

impl<const N: usize> From<[&str; N]> for Primitive {
    fn from(items: [&str; N]) -> Self {
        Self::List(List { values: items.map(|item| Any { value: Some(item.into()) }).into() })
    }
}

fn as_hex<S: Serializer>(bytes: &[u8], to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&hex::encode(bytes))
}

/// JSON's numbers do not hold 64 bits.
fn as_text<S: Serializer>(number: &impl std::fmt::Display, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(number)
}
