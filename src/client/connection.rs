//! The variables that send any Anthropic client to a gateway.

use indexmap::IndexSet;

use crate::backend::Credential;
use crate::scenario::Variables;

const NO_PROXY: [&str; 2] = ["NO_PROXY", "no_proxy"];

#[derive(Clone, Debug)]
pub struct Connection {
    pub url: String,
    /// The stand-in credential.
    pub secret: String,
    pub environment: Variables,
}

impl Connection {
    /// `variables` are those that the client has otherwise.
    pub fn new(url: &str, stand_in: &Credential, variables: &Variables) -> Self {
        let no_proxy = no_proxy(variables);
        let pairs = [
            ("ANTHROPIC_BASE_URL", url),
            (stand_in.kind.variable(), stand_in.secret()),
            // Settings files otherwise beat the environment, and could name another address or provider.
            ("CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST", "1"),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            ("CLAUDE_CODE_GATEWAY_HINT_HEADERS", "1"),
            (NO_PROXY[0], &no_proxy),
            (NO_PROXY[1], &no_proxy),
        ];
        let environment = pairs.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        Self { url: url.to_owned(), secret: stand_in.secret().to_owned(), environment }
    }
}

/// The user's own list with the gateway's address added. Programs differ in which spelling they read, so both get both.
fn no_proxy(variables: &Variables) -> String {
    let lists = NO_PROXY.iter().filter_map(|name| variables.get(*name));
    let own = lists.flat_map(|list| list.split(',')).map(str::trim).filter(|host| !host.is_empty());
    let hosts: IndexSet<_> = own.chain(["127.0.0.1"]).collect();
    // A star means every host only where it stands alone.
    if hosts.contains("*") { "*".to_owned() } else { Vec::from_iter(hosts).join(",") }
}
