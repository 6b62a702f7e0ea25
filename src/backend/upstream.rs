//! The real API or a relay, and the only code that sends the real credential.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use bstr::ByteSlice;
use bytes::Bytes;
use reqwest::Url;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Credential, CredentialKind};
use crate::wire::{CREDENTIAL, Charges, Usage};

pub const ANTHROPIC: &str = "https://api.anthropic.com";
const CONNECT_WAIT: Duration = Duration::from_secs(30);
/// Longer than the CLI's own 300 s, so that it is the client that gives up on a silent stream.
const READ_WAIT: Duration = Duration::from_secs(600);
const PROBE_WAIT: Duration = Duration::from_secs(60);
/// Headers that describe one connection or one body, and so are not passed on.
const OF_ONE_HOP: [&str; 8] = [
    "host",
    "connection",
    "keep-alive",
    "transfer-encoding",
    "content-length",
    "accept-encoding",
    "expect",
    "proxy-authorization",
];

#[derive(Clone)]
pub struct Upstream {
    base: Url,
    pub credential: Credential,
    header: (HeaderName, HeaderValue),
    client: reqwest::Client,
}

/// Marks an error as the upstream's and not the user's.
#[derive(Debug)]
pub struct Unreachable;

impl std::fmt::Display for Unreachable {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("the upstream cannot be used")
    }
}

/// What asking for a model showed.
pub enum Probe {
    /// Nothing says that the model is missing. The charges are what asking cost.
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
        Ok(Self { base, header: credential.header()?, credential, client: client.build()? })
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
        let url = format!("{}/{}", self.base.as_str().trim_end_matches('/'), target.trim_start_matches('/'));
        self.client.request(method, url).headers(headers).body(body).send().await
    }

    /// Takes the credential out of a body or a piece of one, since some errors quote it.
    pub fn scrub(&self, bytes: Bytes) -> Bytes {
        if self.credential.is_in(&bytes) { bytes.replace(self.credential.secret(), CREDENTIAL).into() } else { bytes }
    }

    /// Asks `model` for one token. Relays list models, and count tokens for them, that they do not serve.
    pub async fn probe(&self, model: &str) -> Result<Probe> {
        let beta =
            (self.credential.kind == CredentialKind::Subscription).then_some(("anthropic-beta", "oauth-2025-04-20"));
        let headers =
            [("content-type", "application/json"), ("anthropic-version", "2023-06-01")].into_iter().chain(beta);
        let headers =
            headers.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value))).collect();
        let body = json!({"model": model, "max_tokens": 1, "messages": [{"role": "user", "content": "Hi"}]});
        let exchange = async {
            let response = self.send(Method::POST, "v1/messages", headers, body.to_string().into()).await?;
            Ok::<_, reqwest::Error>((response.status(), self.scrub(response.bytes().await?)))
        };
        let host = self.host();
        let answered =
            tokio::time::timeout(PROBE_WAIT, exchange).await.with_context(|| format!("{host} does not answer"))?;
        let (status, body) = answered.with_context(|| format!("cannot reach {host}"))?;
        ensure!(
            !status.is_redirection(),
            "{host} redirects, and the credential never follows: give --upstream the final address"
        );
        let Ok(body) = serde_json::from_slice::<Value>(&body) else {
            ensure!(
                status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS,
                "{host} answers {status} with something other than JSON: check --upstream"
            );
            return Ok(Probe::Usable(Charges::new()));
        };
        let message = body["error"]["message"].as_str().map_or_else(|| body.to_string(), str::to_owned);
        match status.as_u16() {
            200 => Ok(Probe::Usable(
                Usage::deserialize(&body["usage"]).map(|usage| usage.charges(model)).unwrap_or_default(),
            )),
            404 => Ok(Probe::Missing(message)),
            400 | 403 | 422 | 500 | 503 if message.contains(model) => Ok(Probe::Missing(message)),
            401 => bail!("{host} does not accept {}: {message}", self.credential.kind.variable()),
            _ => Ok(Probe::Usable(Charges::new())),
        }
    }
}

pub(super) fn strip_hop_headers(headers: &mut HeaderMap) {
    OF_ONE_HOP.into_iter().for_each(|name| drop(headers.remove(name)));
}
