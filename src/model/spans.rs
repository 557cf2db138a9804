//! Calls to models, as OpenTelemetry's conventions for generative AI describe them.

use std::time::Instant;

use super::provider::Provider;
use super::{Paid, Setback, Vectors};
use crate::domain::history::{Ending, Turn};
use crate::domain::text::brief;
use crate::telemetry::{Kind, Scope, metrics};

pub(super) trait Answer: Paid {
    const OPERATION: &str;

    fn describe(&self, span: &Scope);
}

impl Answer for Vectors {
    const OPERATION: &str = "embeddings";

    fn describe(&self, span: &Scope) {
        span.set("gen_ai.embeddings.dimension.count", self.vectors.first().map_or(0, Vec::len) as i64);
    }
}

impl Answer for Turn {
    const OPERATION: &str = "chat";

    fn describe(&self, span: &Scope) {
        let reason = match self.ending {
            Ending::Complete if self.calls.is_empty() => "stop",
            Ending::Complete => "tool_call",
            Ending::CutOff => "length",
            Ending::Refused => "content_filter",
        };
        let stated = |keys: [&str; 2]| keys.iter().find_map(|key| self.raw[key].as_str()).map(brief);
        span.set("gen_ai.response.finish_reasons", [reason])
            .set_some("gen_ai.response.id", stated(["id", "responseId"]))
            .set_some("gen_ai.response.model", stated(["model", "modelVersion"]))
            .set("gen_ai.usage.output_tokens", self.usage.output_tokens)
            .set("gen_ai.usage.cache_read.input_tokens", self.usage.cached_tokens);
    }
}

impl Provider {
    /// Makes the call within a span, and times it. `most` is how long its answer may be.
    pub(super) async fn traced<T: Answer>(
        &self,
        most: Option<u32>,
        call: impl Future<Output = Result<T, Setback>>,
    ) -> Result<T, Setback> {
        let (span, model, started) = (Scope::new(), self.model.model_name.to_string(), Instant::now());
        let provider = match self.model.adapter_kind.as_lower_str() {
            "gemini" => "gcp.gemini",
            "openai_resp" => "openai",
            "xai" => "x_ai",
            same => same,
        };
        span.span(Kind::Client, format_args!("{} {model}", T::OPERATION))
            .set("gen_ai.operation.name", T::OPERATION)
            .set("gen_ai.provider.name", provider)
            .set("gen_ai.request.model", model)
            .set_some("gen_ai.conversation.id", span.id_of("task"))
            .set("steward.model", self.name.as_str());
        if let Some(url) = &self.url {
            span.set_some("server.address", url.host_str());
            span.set("server.port", u32::from(url.port_or_known_default().unwrap_or_default()));
        }
        if let Some(most) = most {
            span.set("gen_ai.request.max_tokens", most);
        }
        if let Some(temperature) = self.options.temperature {
            span.set("gen_ai.request.temperature", temperature);
        }
        let answer = call.await;
        let outcome = match &answer {
            Ok(_) => "ok",
            Err(Setback::Outage { .. }) => "outage",
            Err(Setback::TooLong) => "too_long",
            Err(Setback::Rejected(_)) => "rejected",
        };
        match &answer {
            Ok(answer) => {
                let (_, usage) = answer.cost();
                answer.describe(
                    span.set("gen_ai.usage.input_tokens", usage.input_tokens).set("steward.usd", usage.usd),
                );
            }
            Err(_) => span.fail(outcome),
        }
        metrics::MODEL_CALLS.observe([&self.name, outcome], started.elapsed());
        answer
    }
}
