//! `tracing`, and a route's `capture`.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Deserializer};
use url::Url;

use super::yaml::Environment;
use super::{Config, ConfigError, Header, Interval, Located, Percent, Place, Secret, Size, Switch};

const TRACES_PATH: &str = "/v1/traces";
const DEFAULT_QUEUE: usize = 8192;

#[derive(Debug, Default)]
pub struct Tracing {
    /// `None` if the file says nothing, which leaves it to the environment.
    written: Option<Switch<TracingSettings>>,
    /// What the file and the environment come to. `None` while tracing is off.
    pub active: Option<Arc<TracingConfig>>,
}

impl<'de> Deserialize<'de> for Tracing {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self { written: Some(Switch::deserialize(deserializer)?), active: None })
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
struct TracingSettings {
    endpoint: Option<Located<Secret>>,
    headers: HashMap<Header, Secret>,
    sample: Option<Percent>,
    service_name: Option<String>,
    queue: Option<NonZeroUsize>,
    timeout: Option<Interval>,
    #[serde(skip)]
    place: Place,
}

#[derive(Debug)]
pub struct TracingConfig {
    /// Where spans are posted. It may hold a password.
    pub url: Secret,
    pub headers: HashMap<Header, Secret>,
    /// Of the requests whose caller has not decided.
    pub sample: Percent,
    pub service_name: String,
    /// How many spans may wait for the collector.
    pub queue: usize,
    pub timeout: Duration,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct CaptureConfig {
    pub keep: Interval,
    /// For a prompt, and again for its answer.
    pub max_size: Size,
}

impl Default for CaptureConfig {
    fn default() -> Self {
        Self { keep: Interval::seconds(900), max_size: Size::mebibytes(1) }
    }
}

impl Config {
    /// Settles `tracing` against OpenTelemetry's variables, and checks every `capture`.
    pub(super) fn complete_tracing(&mut self, environment: Environment<'_>, file: &Place) -> Result<(), ConfigError> {
        let variable = |name: &str| environment(name).filter(|value| !value.trim().is_empty());
        let is = |name: &str, word: &str| variable(name).is_some_and(|value| value.trim().eq_ignore_ascii_case(word));
        let written = match self.tracing.written.take() {
            Some(Switch(written)) => written,
            None => endpoint_variable(&variable)
                .map(|_| TracingSettings { place: file.clone(), ..TracingSettings::default() }),
        };
        let written = written.filter(|_| !is("OTEL_SDK_DISABLED", "true") && !is("OTEL_TRACES_EXPORTER", "none"));
        self.tracing.active = written.map(|written| written.complete(&variable)).transpose()?.map(Arc::new);

        for route in self.routes.iter().filter(|route| route.capture.is_some()) {
            if route.model.is_none() {
                let message = "a route with `paths` passes bodies through unread, so it has no `capture`. Remove it.";
                return Err(route.place.error(message));
            }
            if self.admin.as_ref().is_none_or(|admin| admin.key.is_none()) {
                return Err(route.place.error("what `capture` keeps is read through the admin API. Set `admin.key`."));
            }
        }
        Ok(())
    }
}

impl TracingSettings {
    fn complete(mut self, variable: Environment<'_>) -> Result<TracingConfig, ConfigError> {
        let url = match (&self.endpoint, endpoint_variable(variable)) {
            (Some(endpoint), _) => {
                traces_url(endpoint.expose(), true).ok_or_else(|| endpoint.place.error(format!("this {NOT_A_URL}")))?
            }
            (None, Some((name, value, is_base))) => {
                // The environment's credentials go only to the environment's collector.
                for (header, value) in header_variable(variable).map_err(|problem| self.place.error(problem))? {
                    self.headers.entry(header).or_insert(value);
                }
                traces_url(&value, is_base)
                    .ok_or_else(|| self.place.error(format!("{name} {NOT_A_URL}, or set `tracing: off`.")))?
            }
            (None, None) => {
                return Err(self.place.error(
                    "`tracing` has no `endpoint`. Add one such as http://127.0.0.1:4318, or set OTEL_EXPORTER_OTLP_ENDPOINT.",
                ));
            }
        };
        let timeout = self.timeout.unwrap_or(Interval::seconds(10)).0;
        if timeout.is_zero() {
            return Err(self.place.error("no export could meet a `timeout` of zero. Give one such as 10s."));
        }
        let service_name = self.service_name.or_else(|| variable("OTEL_SERVICE_NAME"));
        Ok(TracingConfig {
            url,
            headers: self.headers,
            sample: self.sample.unwrap_or(Percent(1.0)),
            service_name: service_name.unwrap_or_else(|| "tokenweir".into()),
            queue: self.queue.map_or(DEFAULT_QUEUE, NonZeroUsize::get),
            timeout,
        })
    }
}

const NOT_A_URL: &str = "is not an http or https URL. Write one such as http://127.0.0.1:4318";

/// The variable's name, its value, and whether that is a base URL.
fn endpoint_variable(variable: Environment<'_>) -> Option<(&'static str, String, bool)> {
    [("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", false), ("OTEL_EXPORTER_OTLP_ENDPOINT", true)]
        .into_iter()
        .find_map(|(name, is_base)| Some((name, variable(name)?, is_base)))
}

fn header_variable(variable: Environment<'_>) -> Result<Vec<(Header, Secret)>, String> {
    let names = ["OTEL_EXPORTER_OTLP_TRACES_HEADERS", "OTEL_EXPORTER_OTLP_HEADERS"];
    let Some((name, list)) = names.into_iter().find_map(|name| Some((name, variable(name)?))) else {
        return Ok(Vec::new());
    };
    let parse = |pair: &str| {
        let (header, value) = pair.split_once('=')?;
        let value = Secret::new(&percent_decode_str(value).decode_utf8_lossy()).ok()?;
        Some((Header::try_from(header.trim().to_owned()).ok()?, value))
    };
    let headers: Option<Vec<_>> = list.split(',').filter(|pair| !pair.trim().is_empty()).map(parse).collect();
    headers.ok_or_else(|| format!("{name} is not a list of headers. Write it as name=value,name=value"))
}

fn traces_url(text: &str, is_base: bool) -> Option<Secret> {
    let mut url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    if is_base {
        let path = url.path().trim_end_matches('/');
        let path = format!("{}{TRACES_PATH}", path.strip_suffix(TRACES_PATH).unwrap_or(path));
        url.set_path(&path);
    }
    Secret::new(url.as_str()).ok()
}
