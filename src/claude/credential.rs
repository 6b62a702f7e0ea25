//! A credential for the API, and the variables that it comes from.

use anyhow::{Context, Result};
use axum::http::{HeaderName, HeaderValue, header};
use bstr::ByteSlice;

use crate::api::SHORTEST_SECRET;
use crate::scenario::Auth;

/// The kinds of credential, in the order in which the CLI prefers them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CredentialKind {
    Bearer,
    ApiKey,
    Subscription,
}

impl CredentialKind {
    pub const ALL: [Self; 3] = [Self::Bearer, Self::ApiKey, Self::Subscription];

    pub fn variable(self) -> &'static str {
        match self {
            Self::Bearer => "ANTHROPIC_AUTH_TOKEN",
            Self::ApiKey => "ANTHROPIC_API_KEY",
            Self::Subscription => "CLAUDE_CODE_OAUTH_TOKEN",
        }
    }

    /// How Anthropic's own credentials of this kind begin.
    pub fn anthropic_prefix(self) -> &'static str {
        if self == Self::Subscription { "sk-ant-oat" } else { "sk-ant-api" }
    }

    /// The kind that stands for `auth` where there is no real credential.
    pub fn of(auth: Option<Auth>) -> Self {
        if auth == Some(Auth::Subscription) { Self::Subscription } else { Self::ApiKey }
    }

    pub fn auth(self) -> Auth {
        if self == Self::Subscription { Auth::Subscription } else { Auth::ApiKey }
    }
}

#[derive(Clone)]
pub struct Credential {
    pub kind: CredentialKind,
    secret: String,
}

impl Credential {
    pub fn new(kind: CredentialKind, secret: &str) -> Self {
        Self { kind, secret: secret.trim().to_owned() }
    }

    /// The first credential in the usual variables that is of the kind `auth` asks for, if it asks.
    pub fn from_environment(auth: Option<Auth>) -> Result<Self> {
        let kinds = || CredentialKind::ALL.into_iter().filter(|kind| auth.is_none_or(|auth| kind.auth() == auth));
        let set = |kind: CredentialKind| {
            Some(Self::new(kind, &std::env::var(kind.variable()).ok()?)).filter(|found| !found.secret.is_empty())
        };
        kinds().find_map(set).with_context(|| {
            format!(
                "a live run needs a credential: set {}",
                kinds().map(CredentialKind::variable).collect::<Vec<_>>().join(" or ")
            )
        })
    }

    pub fn secret(&self) -> &str {
        &self.secret
    }

    /// Whether `text` quotes it.
    pub fn is_in(&self, text: impl AsRef<[u8]>) -> bool {
        self.secret.len() >= SHORTEST_SECRET && text.as_ref().contains_str(&self.secret)
    }

    pub fn header(&self) -> Result<(HeaderName, HeaderValue)> {
        let (name, value) = match self.kind {
            CredentialKind::ApiKey => (HeaderName::from_static("x-api-key"), self.secret.clone()),
            _ => (header::AUTHORIZATION, format!("Bearer {}", self.secret)),
        };
        let mut value = HeaderValue::try_from(value)
            .with_context(|| format!("{} is not valid in a header", self.kind.variable()))?;
        value.set_sensitive(true);
        Ok((name, value))
    }
}
