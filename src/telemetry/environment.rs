//! The standard `OTEL_*` variables.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use percent_encoding::percent_decode_str;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Certificate, Client, Identity, Url};

pub struct Settings {
    pub client: Client,
    pub url: Url,
    pub json: bool,
    pub resource: Vec<(String, String)>,
    pub sampler: Sampler,
    pub delay: Duration,
    pub queue: usize,
    pub batch: usize,
}

#[derive(Clone, Copy)]
pub struct Sampler {
    ratio: f64,
    follows_parent: bool,
}

impl Sampler {
    /// It goes by the trace's id, so every node decides alike.
    pub fn takes(self, trace: u128, parent: Option<bool>) -> bool {
        let by_id = (trace as u32 as f64) < self.ratio * (1u64 << 32) as f64;
        parent.filter(|_| self.follows_parent).unwrap_or(by_id)
    }
}

impl Settings {
    /// None unless traces are asked for.
    pub fn read() -> Result<Option<Self>> {
        let (whole, base) =
            (variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"), variable("OTEL_EXPORTER_OTLP_ENDPOINT"));
        let is_wanted = match word("OTEL_TRACES_EXPORTER").as_deref() {
            _ if word("OTEL_SDK_DISABLED").is_some_and(|it| it == "true") => false,
            None => whole.is_some() || base.is_some(),
            Some("none") => false,
            Some("otlp") => true,
            Some(other) => bail!("OTEL_TRACES_EXPORTER is `otlp` or `none`, and not `{other}`"),
        };
        if !is_wanted {
            return Ok(None);
        }
        let base = base.as_deref().unwrap_or("http://localhost:4318").trim_end_matches('/');
        let url = Url::parse(&whole.unwrap_or_else(|| format!("{base}/v1/traces"))).ok();
        let url = url.filter(|url| ["http", "https"].contains(&url.scheme()));
        let protocol = for_traces("PROTOCOL");
        let json = match word(&protocol).as_deref() {
            None | Some("http/protobuf") => false,
            Some("http/json") => true,
            Some(other) => bail!("{protocol} is `http/protobuf` or `http/json`, and not `{other}`"),
        };
        let queue = number("OTEL_BSP_MAX_QUEUE_SIZE", 2048)? as usize;
        Ok(Some(Self {
            client: client()?,
            url: url.context("the OTLP endpoint is not a URL such as `http://localhost:4318`")?,
            json,
            resource: resource()?,
            sampler: sampler()?,
            delay: Duration::from_millis(number("OTEL_BSP_SCHEDULE_DELAY", 5000)?),
            batch: queue.min(number("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 512)? as usize),
            queue,
        }))
    }
}

fn client() -> Result<Client> {
    let (name, mut headers) = (for_traces("HEADERS"), HeaderMap::new());
    for (key, value) in pairs(&name)? {
        let header = HeaderName::try_from(key).ok().zip(HeaderValue::try_from(value).ok());
        let (key, mut value) =
            header.with_context(|| format!("{name} holds something that is no HTTP header"))?;
        value.set_sensitive(true);
        headers.append(key, value);
    }
    let timeout = Duration::from_millis(number(&for_traces("TIMEOUT"), 10_000)?);
    // The headers are for this server alone.
    let client = Client::builder().redirect(reqwest::redirect::Policy::none());
    let mut client = client.default_headers(headers).timeout(timeout);
    if let Some(roots) = file("CERTIFICATE")? {
        client = client.tls_certs_only(Certificate::from_pem_bundle(&roots)?);
    }
    if let Some(certificate) = file("CLIENT_CERTIFICATE")? {
        let pem = [certificate, file("CLIENT_KEY")?.unwrap_or_default()].join(&b'\n');
        client = client
            .identity(Identity::from_pem(&pem).context("the OTLP client's certificate or key is no PEM")?);
    }
    Ok(client.build()?)
}

fn resource() -> Result<Vec<(String, String)>> {
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let own = [
        ("service.name", "steward".into()),
        ("service.version", env!("CARGO_PKG_VERSION").into()),
        ("service.instance.id", format!("{host}/{}", std::process::id())),
        ("host.name", host),
    ];
    let mut resource = BTreeMap::from(own.map(|(key, value)| (key.to_owned(), value)));
    resource.extend(pairs("OTEL_RESOURCE_ATTRIBUTES")?);
    resource.extend(variable("OTEL_SERVICE_NAME").map(|name| ("service.name".into(), name)));
    Ok(resource.into_iter().collect())
}

fn sampler() -> Result<Sampler> {
    let name = word("OTEL_TRACES_SAMPLER").unwrap_or_else(|| "parentbased_always_on".into());
    let ratio = match name.strip_prefix("parentbased_").unwrap_or(&name) {
        "always_on" => 1.0,
        "always_off" => 0.0,
        "traceidratio" => {
            variable("OTEL_TRACES_SAMPLER_ARG").map_or(1.0, |it| it.parse().unwrap_or(f64::NAN))
        }
        _ => bail!(
            "OTEL_TRACES_SAMPLER is `always_on`, `always_off` or `traceidratio`, perhaps after `parentbased_`"
        ),
    };
    ensure!((0.0..=1.0).contains(&ratio), "OTEL_TRACES_SAMPLER_ARG is a number from 0 to 1");
    Ok(Sampler { ratio, follows_parent: name.starts_with("parentbased_") })
}

/// The name of an exporter's variable: the one for traces if that is set, and else the one for every signal.
fn for_traces(ending: &str) -> String {
    let own = format!("OTEL_EXPORTER_OTLP_TRACES_{ending}");
    if variable(&own).is_some() { own } else { format!("OTEL_EXPORTER_OTLP_{ending}") }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn word(name: &str) -> Option<String> {
    variable(name).map(|value| value.to_lowercase())
}

fn number(name: &str, usual: u32) -> Result<u64> {
    let number = variable(name).map_or(Some(usual), |value| value.parse().ok().filter(|it| *it > 0));
    number.map(u64::from).with_context(|| format!("{name} is a whole number above 0"))
}

/// An error quotes none of it, since it may hold a key.
fn pairs(name: &str) -> Result<Vec<(String, String)>> {
    let (text, decoded) = (variable(name).unwrap_or_default(), |it: &str| {
        percent_decode_str(it.trim()).decode_utf8_lossy().into_owned()
    });
    let pairs = text.split(',').filter(|pair| !pair.trim().is_empty());
    let pairs = pairs.map(|pair| pair.split_once('=').map(|(key, value)| (decoded(key), decoded(value))));
    pairs.collect::<Option<_>>().ok_or_else(|| anyhow!("{name} is a list such as `key=value,other=value`"))
}

fn file(ending: &str) -> Result<Option<Vec<u8>>> {
    let name = for_traces(ending);
    let read = |path: String| {
        std::fs::read(&path).with_context(|| format!("cannot read {path}, which {name} names"))
    };
    variable(&name).map(read).transpose()
}
