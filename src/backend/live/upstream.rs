//! The real API or a relay, and the only code that sends the real credential.

use std::net::IpAddr;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, header};
use bstr::ByteSlice;
use bytes::Bytes;
use reqwest::Url;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::{CREDENTIAL, Charges, SHORTEST_SECRET, Usage};
use crate::claude::Credential;
use crate::scenario::CUSTOM_HEADERS;
use crate::trial::Route;

pub const ANTHROPIC: &str = "https://api.anthropic.com";
const CONNECT_WAIT: Duration = Duration::from_secs(30);
/// Longer than the CLI's own 300 s, so that it is the client that gives up on a silent stream.
const READ_WAIT: Duration = Duration::from_secs(600);
const PROBE_WAIT: Duration = Duration::from_secs(60);
/// Headers that describe one connection or one body, and so are not passed on.
const HOP_BY_HOP: [&str; 8] = [
    "host",
    "connection",
    "keep-alive",
    "transfer-encoding",
    "content-length",
    "accept-encoding",
    "expect",
    "proxy-authorization",
];

pub struct Upstream {
    base: Url,
    /// It is the Anthropic API itself, and no relay.
    is_direct: bool,
    pub credential: Credential,
    header: (HeaderName, HeaderValue),
    /// The user's own headers, which go with every request and which no client is given.
    custom_headers: HeaderMap,
    client: reqwest::Client,
    /// The models that have passed the preflight check, which a sweep would otherwise repeat at every point.
    checked_models: Mutex<Vec<String>>,
}

/// What asking for a model showed.
pub enum Probe {
    /// Nothing says that the model is missing. The charges are what asking cost, under the name that it answered with.
    Usable(Charges),
    Missing(String),
}

impl Upstream {
    pub fn new(url: &str, credential: Credential) -> Result<Self> {
        let base = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base.context("the upstream must be a URL that begins with https:// or http://")?;
        ensure!(
            base.username().is_empty() && base.query().is_none(),
            "the upstream's URL cannot hold a user or a query"
        );
        let host = base.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        let mut client = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never())
            .connect_timeout(CONNECT_WAIT)
            .read_timeout(READ_WAIT);
        if is_local {
            client = client.no_proxy();
        }
        if base.scheme() == "http" {
            // Loading the system's certificates takes time, and plain HTTP has no use for them.
            client = client.tls_certs_only([]);
        }
        Ok(Self {
            is_direct: base.origin().ascii_serialization() == ANTHROPIC,
            base,
            header: credential.header()?,
            credential,
            custom_headers: HeaderMap::new(),
            client: client.build()?,
            checked_models: Mutex::default(),
        })
    }

    /// Adds the headers of `lines`, which are written as in `ANTHROPIC_CUSTOM_HEADERS`.
    pub fn with_headers(self, lines: &str) -> Result<Self> {
        Ok(Self { custom_headers: parse_headers(lines)?, ..self })
    }

    /// Takes the upstream for the Anthropic API itself, whatever its address, as the user has told the CLI to.
    pub fn assumed_direct(self, is_direct: bool) -> Self {
        Self { is_direct: self.is_direct || is_direct, ..self }
    }

    pub fn route(&self) -> Route {
        if self.is_direct {
            Route::Direct
        } else if self.credential.secret().starts_with(self.credential.kind.anthropic_prefix()) {
            Route::RelayWithAnthropicKey
        } else {
            Route::Relay
        }
    }

    pub fn has_served(&self, model: &str) -> bool {
        self.checked_models.lock().is_ok_and(|checked| checked.iter().any(|known| known == model))
    }

    pub fn note_served(&self, model: &str) {
        if let Ok(mut checked) = self.checked_models.lock() {
            checked.push(model.to_owned());
        }
    }

    pub fn host(&self) -> &str {
        self.base.host_str().unwrap_or_default()
    }

    /// Sends a client's request with the real credential in place of its stand-in.
    pub async fn send(
        &self,
        method: Method,
        target: &str,
        mut headers: HeaderMap,
        body: Bytes,
    ) -> reqwest::Result<reqwest::Response> {
        strip_hop_headers(&mut headers);
        headers.remove("x-api-key");
        headers.remove(header::AUTHORIZATION);
        headers.insert(self.header.0.clone(), self.header.1.clone());
        for (name, value) in &self.custom_headers {
            // This header is a list, and the client's own entries are needed too.
            if name == "anthropic-beta" {
                headers.append(name, value.clone());
            } else {
                headers.insert(name, value.clone());
            }
        }
        let url = format!("{}/{}", self.base.as_str().trim_end_matches('/'), target.trim_start_matches('/'));
        self.client.request(method, url).headers(headers).body(body).send().await
    }

    /// Takes the credential out of a body or a piece of one, since some errors quote it.
    pub fn scrub(&self, bytes: Bytes) -> Bytes {
        if self.credential.is_in(&bytes) { bytes.replace(self.credential.secret(), CREDENTIAL).into() } else { bytes }
    }

    /// The credential, and each word of a custom header that is long enough to be one.
    fn secrets(&self) -> impl Iterator<Item = &[u8]> {
        let words = self.custom_headers.values().flat_map(|value| value.as_bytes().split(u8::is_ascii_whitespace));
        words.chain([self.credential.secret().as_bytes()]).filter(|secret| secret.len() >= SHORTEST_SECRET)
    }

    pub fn holds_secret(&self, text: &[u8]) -> bool {
        self.secrets().any(|secret| text.contains_str(secret))
    }

    /// Takes the custom headers' values out too. They can be ordinary words, and only an error can quote them.
    pub fn scrub_error(&self, body: Bytes) -> Bytes {
        self.secrets().fold(body, |body, secret| body.replace(secret, CREDENTIAL).into())
    }

    /// Asks `model` for one token. Relays list models, and count tokens for them, that they do not serve.
    /// `variant_headers` are those that a variant gives its client. An error means that no model can be used.
    pub async fn probe(&self, model: &str, variant_headers: &str) -> Result<Probe> {
        let mut headers = parse_headers(variant_headers)?;
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        let body = json!({"model": model, "max_tokens": 1, "messages": [{"role": "user", "content": "Hi"}]});
        let exchange = async {
            let response = self.send(Method::POST, "v1/messages", headers, body.to_string().into()).await?;
            Ok::<_, reqwest::Error>((response.status(), response.bytes().await?))
        };
        let host = self.host();
        let answered =
            tokio::time::timeout(PROBE_WAIT, exchange).await.with_context(|| format!("{host} does not answer"))?;
        let (status, body) = answered.with_context(|| format!("cannot reach {host}"))?;
        ensure!(
            !status.is_redirection(),
            "{host} redirects, and the credential never follows: give --upstream the final address"
        );
        let is_busy = status.is_server_error() || matches!(status.as_u16(), 408 | 429);
        let body = if status.is_success() { self.scrub(body) } else { self.scrub_error(body) };
        let Ok(body) = serde_json::from_slice::<Value>(&body) else {
            ensure!(is_busy, "{host} answers {status} with something other than JSON: check --upstream");
            return Ok(Probe::Usable(Charges::new()));
        };
        let message = body["error"]["message"].as_str().map_or_else(|| body.to_string(), str::to_owned);
        // Relays report an empty account as a rate limit, which waiting does not cure.
        let is_about_money = ["credit", "balance", "billing", "budget"].iter().any(|word| message.contains(word));
        match status.as_u16() {
            200 if body["error"].is_null() => {
                let usage = Usage::deserialize(&body["usage"]).unwrap_or_default();
                Ok(Probe::Usable(usage.charges(body["model"].as_str().unwrap_or(model))))
            }
            404 => Ok(Probe::Missing(message)),
            400 | 403 | 422 | 500 | 503 if message.contains(model) => Ok(Probe::Missing(message)),
            401 => bail!("{host} does not accept {}: {message}", self.credential.kind.variable()),
            _ if is_busy && !is_about_money => Ok(Probe::Usable(Charges::new())),
            _ => bail!("{host} answers {status}: {message}"),
        }
    }
}

/// Reads lines of `Name: value`. An error never quotes one, since it could be a secret.
fn parse_headers(lines: &str) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (line, number) in lines.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
        let parsed = line.split_once(':').and_then(|(name, value)| {
            Some((HeaderName::try_from(name.trim()).ok()?, HeaderValue::try_from(value.trim()).ok()?))
        });
        let (name, mut value) =
            parsed.with_context(|| format!("line {number} of {CUSTOM_HEADERS} is not of the form `Name: value`"))?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    Ok(headers)
}

pub(super) fn strip_hop_headers(headers: &mut HeaderMap) {
    for name in HOP_BY_HOP {
        headers.remove(name);
    }
}
