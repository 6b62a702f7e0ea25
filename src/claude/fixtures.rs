//! Fixture tools, served over real MCP. This is the only module that knows `rmcp`.

use std::sync::Arc;

use axum::Router;
use indexmap::IndexMap;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio::sync::oneshot;

use super::event::{ClientEvent, ClientEvents};
use crate::scenario::{Fixture, Settings};

/// Where the CLI says which `tool_use` block a call is for.
const TOOL_USE_ID: &str = "claudecode/toolUseId";

#[derive(Clone)]
struct Server {
    tools: Arc<IndexMap<String, Fixture>>,
    events: ClientEvents,
}

/// A route under `/mcp` for each fixture server. A tool answers when the session releases it.
pub fn fixture_routes(settings: &Settings, events: &ClientEvents) -> Router {
    settings.mcp.iter().filter(|(_, server)| !server.is_real()).fold(Router::new(), |routes, (name, server)| {
        let server = Server { tools: Arc::new(server.tools.clone()), events: events.clone() };
        let config = StreamableHttpServerConfig::default().with_legacy_session_mode(false).with_json_response(true);
        let service =
            StreamableHttpService::new(move || Ok(server.clone()), Arc::new(NeverSessionManager::default()), config);
        routes.route_service(&format!("/mcp/{name}"), service)
    })
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tool = |(name, fixture): (&String, &Fixture)| {
            Tool::new(name.clone(), fixture.description.clone(), fixture.schema())
                .annotate(ToolAnnotations::new().read_only(fixture.read_only))
        };
        Ok(ListToolsResult::with_all_items(self.tools.iter().map(tool).collect()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let fixture =
            self.tools.get(call.name.as_ref()).ok_or_else(|| ErrorData::invalid_params("no such tool", None))?;
        if let Some(id) = context.meta.get(TOOL_USE_ID).and_then(|id| id.as_str()) {
            let (release, released) = oneshot::channel();
            (self.events)(ClientEvent::Fixture { id: id.into(), release });
            // Releasing is dropping the sender.
            let _ = released.await;
        }
        let answer = fixture.answer(&call.arguments.unwrap_or_default());
        let content = vec![ContentBlock::text(answer.text.text())];
        Ok(if answer.is_error { CallToolResult::error(content) } else { CallToolResult::success(content) }.into())
    }
}
