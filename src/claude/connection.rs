//! The variables that send any Anthropic client to a gateway.

use indexmap::IndexSet;

use super::credential::{Credential, CredentialKind};
use crate::scenario::Variables;
use crate::trial::Route;

/// Makes the CLI send to any address what it would send to the Anthropic API.
pub const FIRST_PARTY: &str = "_CLAUDE_CODE_ASSUME_FIRST_PARTY_BASE_URL";

const NO_PROXY: [&str; 2] = ["NO_PROXY", "no_proxy"];

#[derive(Clone, Debug)]
pub struct Connection {
    pub url: String,
    /// The stand-in credential.
    pub secret: String,
    /// For any client.
    pub environment: Variables,
    /// For the CLI, on top of those.
    pub cli_environment: Variables,
}

impl Connection {
    /// `variables` are those that the client has otherwise.
    pub fn new(url: &str, stand_in: &Credential, route: Route, variables: &Variables) -> Self {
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
        let cli_environment = if route == Route::Direct { direct(stand_in) } else { Variables::new() };
        Self { url: url.to_owned(), secret: stand_in.secret().to_owned(), environment: owned(&pairs), cli_environment }
    }
}

fn owned(pairs: &[(&str, &str)]) -> Variables {
    pairs.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect()
}

/// A CLI that takes the gateway for the API would also ask the real one for its organisation's policy, and wait 18 s
/// for that when offline. It does not ask for a bearer token, nor for a plan other than Team or Enterprise, and it
/// sends the same messages.
fn direct(stand_in: &Credential) -> Variables {
    match stand_in.kind {
        CredentialKind::Subscription => owned(&[(FIRST_PARTY, "1"), ("CLAUDE_CODE_SUBSCRIPTION_TYPE", "other")]),
        CredentialKind::ApiKey | CredentialKind::Bearer => owned(&[
            (FIRST_PARTY, "1"),
            (CredentialKind::ApiKey.variable(), ""),
            (CredentialKind::Bearer.variable(), stand_in.secret()),
        ]),
    }
}

/// The user's own list with the gateway's address added. Programs differ in which spelling they read, so the lists of
/// both are merged.
fn no_proxy(variables: &Variables) -> String {
    let lists = NO_PROXY.iter().filter_map(|name| variables.get(*name));
    let own = lists.flat_map(|list| list.split(',')).map(str::trim).filter(|host| !host.is_empty());
    let hosts: IndexSet<_> = own.chain(["127.0.0.1"]).collect();
    // A star means every host only where it stands alone.
    if hosts.contains("*") { "*".to_owned() } else { Vec::from_iter(hosts).join(",") }
}
