//! The loopback server that a client takes for the API. It admits one client, and hands its requests to a backend.

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::endpoint::Endpoint;
use super::input::Input;
use super::request::{HttpExchange, MessageRequest, RequestClass, Sender};
use super::response::{ResponseHead, ResponseSender};
use crate::api::{MAX_REQUEST_BYTES, Reader};
use crate::claude::{Credential, CredentialKind};
use crate::trial::Route;

/// A credential that only one gateway accepts. It has the real one's prefix, since the CLI looks at that.
pub fn stand_in(kind: CredentialKind, route: Route) -> Credential {
    let prefix = if route == Route::Relay { "" } else { kind.anthropic_prefix() };
    Credential::new(kind, &format!("{prefix}agentfare-{}", uuid::Uuid::new_v4().simple()))
}

/// What a gateway does with the requests that it gets.
pub struct GatewayConfig {
    /// The only credential that it admits. `None` admits any.
    pub admits: Option<Credential>,
    pub reader: Reader,
    pub take: Box<dyn Fn(Input) + Send + Sync>,
}

/// A running server. Dropping it stops it.
pub struct Gateway {
    pub url: String,
    server: JoinHandle<()>,
}

impl Gateway {
    /// Listens on `port`, or on a free one if that is 0. `routes` are served beside the API.
    pub async fn start(port: u16, config: GatewayConfig, routes: Router) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .await
            .with_context(|| format!("cannot listen on port {port}"))?;
        let url = format!("http://{}", listener.local_addr()?);
        let config = Arc::new(config);
        let api = axum::handler::Handler::with_state(exchange, config.clone());
        let app = routes.fallback_service(api).layer(middleware::from_fn_with_state(config, admit));
        // Without this, a small event waits for the acknowledgement of the one before.
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        Ok(Self { url, server: tokio::spawn(async { drop(axum::serve(listener, app).await) }) })
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.server.abort();
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

async fn admit(State(config): State<Arc<GatewayConfig>>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let bearer = header(headers, header::AUTHORIZATION.as_str()).and_then(|value| value.strip_prefix("Bearer "));
    let presented = [header(headers, "x-api-key"), bearer];
    match &config.admits {
        // Older CLI versions see whether the server is there, with no credential.
        _ if request.method() == Method::HEAD => StatusCode::OK.into_response(),
        Some(credential) if !presented.contains(&Some(credential.secret())) => {
            let (response_sender, head) = ResponseSender::new();
            let variable = credential.kind.variable();
            response_sender.refuse(
                StatusCode::UNAUTHORIZED,
                &format!("use the stand-in credential that agentfare has put in {variable}"),
            );
            respond(head).await
        }
        _ => next.run(request).await,
    }
}

async fn exchange(State(config): State<Arc<GatewayConfig>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let (response_sender, head) = ResponseSender::new();
    let Ok(body) = axum::body::to_bytes(body, MAX_REQUEST_BYTES).await else {
        response_sender.refuse(
            StatusCode::PAYLOAD_TOO_LARGE,
            &format!("the request is past the limit of {} MiB", MAX_REQUEST_BYTES >> 20),
        );
        return respond(head).await;
    };
    let endpoint = Endpoint::of(&parts.method, parts.uri.path());
    match endpoint {
        Endpoint::Messages => match config.reader.read(&body) {
            Ok(request) => {
                let value_of = |name| header(&parts.headers, name).map(Into::into);
                let agent = value_of("x-claude-code-agent-id");
                let class = header(&parts.headers, "x-claude-code-request-class");
                let sender = Sender {
                    class: class.map(|class| RequestClass::of(class, agent.is_some())),
                    agent,
                    session: value_of("x-claude-code-session-id"),
                    parent: value_of("x-claude-code-parent-agent-id"),
                    agent_type: value_of("x-claude-code-agent-type"),
                };
                (config.take)(Input::Message(Box::new(MessageRequest {
                    sender,
                    request,
                    exchange: HttpExchange { parts, body, response_sender },
                })));
            }
            Err(error) => {
                response_sender.refuse(StatusCode::BAD_REQUEST, &format!("this is not a Messages request: {error}"))
            }
        },
        _ => {
            let counted = if endpoint == Endpoint::CountTokens { config.reader.read(&body).ok() } else { None };
            (config.take)(Input::Other(Box::new((HttpExchange { parts, body, response_sender }, counted))));
        }
    }
    respond(head).await
}

async fn respond(head: oneshot::Receiver<ResponseHead>) -> Response {
    let Ok(ResponseHead { status, headers, body }) = head.await else {
        let body = crate::api::emit::error_body("invalid_request_error", "agentfare: the trial is over");
        return (StatusCode::BAD_REQUEST, [(header::CONTENT_TYPE, "application/json")], body.to_string())
            .into_response();
    };
    let chunks = futures_util::stream::unfold(body, async |mut body| {
        let chunk = body.recv().await?;
        if chunk.is_err() {
            // The server writes what it has buffered only when the body makes it wait.
            tokio::task::yield_now().await;
        }
        Some((chunk, body))
    });
    (status, headers, Body::from_stream(chunks)).into_response()
}
