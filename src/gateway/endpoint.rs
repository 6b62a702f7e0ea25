//! Which part of the API a request is for. Only what is known to be metered or free may reach an upstream.

use axum::http::Method;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Endpoint {
    Messages,
    CountTokens,
    /// It costs nothing: the list of models, and the Files API.
    Free,
    /// It could cost money that the gateway cannot count.
    Unknown,
}

impl Endpoint {
    pub fn of(method: &Method, path: &str) -> Self {
        let segments: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
        // A path with dot segments or escapes could name one endpoint here and another upstream.
        let is_plain = |segment: &&str| {
            !segment.starts_with('.') && segment.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@".contains(c))
        };
        if !segments.iter().all(is_plain) {
            return Self::Unknown;
        }
        // A relay can have a prefix before the version, and some clients expect the version in the base URL.
        let resource = segments.iter().position(|segment| *segment == "v1").map_or(0, |version| version + 1);
        match (method.as_str(), &segments[resource..]) {
            ("POST", ["messages"]) => Self::Messages,
            ("POST", ["messages", "count_tokens"]) => Self::CountTokens,
            ("GET", ["models"] | ["models", _])
            | ("GET" | "POST", ["files"])
            | ("GET" | "DELETE", ["files", _])
            | ("GET", ["files", _, "content"]) => Self::Free,
            _ => Self::Unknown,
        }
    }
}
