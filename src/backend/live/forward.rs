//! Passing one exchange to the upstream and back, bytes unchanged and as they arrive.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode, header};

use super::upstream::{Upstream, strip_hop_headers};
use crate::api::emit;
use crate::gateway::{HttpExchange, ResponseSender, UpstreamEvent};
use crate::trial::Disconnect;

/// The headers that are stored with a response. Others can name the account.
const RETRY_HEADERS: [&str; 3] = ["retry-after", "retry-after-ms", "x-should-retry"];

pub(super) async fn forward(upstream: Arc<Upstream>, exchange: HttpExchange, report: impl Fn(UpstreamEvent)) {
    let HttpExchange { parts, body, mut response_sender } = exchange;
    let target = parts.uri.path_and_query().map_or("", |target| target.as_str());
    let sent = tokio::select! {
        sent = upstream.send(parts.method, target, parts.headers, body) => sent,
        () = response_sender.abandoned() => return report(UpstreamEvent::End(Some(Disconnect::Abandoned))),
    };
    let mut response = match sent {
        Ok(response) if response.status().is_redirection() => {
            report(UpstreamEvent::Redirect);
            return response_sender
                .refuse(StatusCode::BAD_REQUEST, "the upstream redirects, and the credential never follows");
        }
        Ok(response) => response,
        Err(error) => return fail(&upstream, error, response_sender, report),
    };
    let harmless = response.headers().iter().filter(|(_, value)| !upstream.holds_secret(value.as_bytes()));
    let mut headers: HeaderMap = harmless.map(|(name, value)| (name.clone(), value.clone())).collect();
    let status = response.status();
    strip_hop_headers(&mut headers);
    let streams =
        headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
    if !streams || !status.is_success() {
        let body = match response.bytes().await {
            Ok(body) if status.is_success() => upstream.scrub(body),
            Ok(body) => upstream.scrub_error(body),
            Err(error) => return fail(&upstream, error, response_sender, report),
        };
        report(UpstreamEvent::Whole { status: status.as_u16(), headers: stored(&headers), body: body.clone() });
        response_sender.begin(status, headers);
        return response_sender.send(body);
    }
    response_sender.begin(status, headers);
    loop {
        let chunk = tokio::select! {
            chunk = response.chunk() => chunk,
            () = response_sender.abandoned() => return report(UpstreamEvent::End(Some(Disconnect::Abandoned))),
        };
        match chunk {
            Ok(Some(bytes)) => {
                let bytes = upstream.scrub(bytes);
                report(UpstreamEvent::Chunk(bytes.clone()));
                response_sender.send(bytes);
            }
            Ok(None) => return report(UpstreamEvent::End(None)),
            Err(error) => return fail(&upstream, error, response_sender, report),
        }
    }
}

fn fail(
    upstream: &Upstream,
    error: reqwest::Error,
    mut response_sender: ResponseSender,
    report: impl Fn(UpstreamEvent),
) {
    if error.is_connect() {
        // Nothing reached the upstream, so nothing is billed.
        let cause = anyhow::Error::new(error.without_url());
        let body = emit::error_body("api_error", &format!("agentfare: cannot reach {}: {cause:#}", upstream.host()));
        report(UpstreamEvent::Whole {
            status: StatusCode::BAD_GATEWAY.as_u16(),
            headers: BTreeMap::new(),
            body: body.to_string().into(),
        });
        return response_sender.json(StatusCode::BAD_GATEWAY, &body);
    }
    report(UpstreamEvent::End(Some(Disconnect::Reset)));
    response_sender.begin(StatusCode::OK, HeaderMap::new());
    response_sender.reset();
}

fn stored(headers: &HeaderMap) -> BTreeMap<String, String> {
    RETRY_HEADERS
        .into_iter()
        .filter_map(|name| Some((name.to_owned(), headers.get(name)?.to_str().ok()?.to_owned())))
        .collect()
}
