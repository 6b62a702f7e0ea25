//! Which environment variables a client may be given.

use std::collections::BTreeMap;

use super::Settings;

pub type Variables = BTreeMap<String, String>;

/// The variable in which users keep extra request headers. They can be secrets, so the gateway adds them.
pub const CUSTOM_HEADERS: &str = "ANTHROPIC_CUSTOM_HEADERS";

/// The `CLAUDE_CODE_USE_*` switches that are known to select no provider.
const FEATURE_SWITCHES: [&str; 3] = ["COWORK_PLUGINS", "NATIVE_FILE_SEARCH", "POWERSHELL_TOOL"];

/// Whether a variable carries a credential, or could send the client's calls around the gateway.
///
/// The CLI adds providers often, so a name with one of their prefixes is reserved unless it is known to be harmless.
pub fn is_reserved_variable(name: &str) -> bool {
    if let Some(switch) = name.strip_prefix("CLAUDE_CODE_USE_") {
        return !FEATURE_SWITCHES.contains(&switch);
    }
    if let Some(setting) = name.strip_prefix("ANTHROPIC_") {
        let is_harmless = matches!(setting, "BETAS" | "LOG" | "CUSTOM_HEADERS") || is_model_variable(name);
        return !is_harmless;
    }
    name.starts_with("CLAUDE_CODE_OAUTH_") || name == "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST"
}

/// Whether a variable chooses or describes a model, such as `ANTHROPIC_DEFAULT_HAIKU_MODEL`.
pub fn is_model_variable(name: &str) -> bool {
    let is_the_clis = name.starts_with("ANTHROPIC_") || name.starts_with("CLAUDE_CODE_");
    is_the_clis && name.split('_').any(|word| word == "MODEL") && !name.ends_with("_URL")
}

impl Settings {
    /// The variables that the variant gives its client, with the present values of those that it passes on.
    pub fn variables(&self) -> Variables {
        let passed = self.pass_env.iter().filter_map(|name| Some((name.clone(), std::env::var(name).ok()?)));
        passed.chain(self.env.clone()).collect()
    }

    /// The values of variables and MCP headers, each with a name, which a stored run must not hold. A value that
    /// appears in the stored settings anyway, such as in a prompt, is not treated as a secret.
    pub fn secrets(&self) -> Vec<(String, String)> {
        let mut values: Vec<_> = self.variables().into_iter().filter(|(name, _)| !is_model_variable(name)).collect();
        for (server, found) in &self.mcp {
            for (name, value) in found.env.iter().chain(&found.headers) {
                values.push((format!("{server}.{name}"), value.trim_start_matches("Bearer ").to_owned()));
            }
        }
        let stored = self.redacted().to_string();
        values.retain(|(_, value)| !stored.contains(value));
        values
    }
}
