//! What a trial's client talks to: its gateway, and the session behind that.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;

use tokio::process::Command;

use tokio::task::JoinSet;

use super::{Backend, Options};
use crate::api::{Placeholders, Reader};
use crate::backend::{Live, Mock, Replay};
use crate::claude::{Connection, Credential, CredentialKind, FIRST_PARTY, fixture_routes};
use crate::gateway::{Gateway, GatewayConfig, Input, Inputs, Received, Recorder, Session, stand_in};
use crate::scenario::{CUSTOM_HEADERS, Settings, Variables};
use crate::trial::{Ending, Route, Store, Trial, TrialSettings};

pub(super) struct TrialGateway<'a> {
    options: &'a Options,
    pub gateway: Gateway,
    pub stand_in: Credential,
    route: Route,
    pub inputs: Inputs,
    received: Received,
    locals: Placeholders,
    pub tasks: JoinSet<()>,
    /// The client is a command of `record` or `replay`, which runs in the user's folder and not in a sandbox.
    pub is_user_command: bool,
}

impl<'a> TrialGateway<'a> {
    pub async fn new(
        options: &'a Options,
        settings: &Settings,
        recorded: Option<&Trial>,
        mut locals: Placeholders,
    ) -> Result<Self> {
        let (kind, route) = match (&options.backend, recorded) {
            (Backend::Live(upstream, _), _) => {
                locals.add_secret(upstream.credential.secret());
                (upstream.credential.kind, upstream.route())
            }
            (_, Some(recorded)) => {
                (CredentialKind::of(settings.auth.or(recorded.settings.auth)), recorded.route.unwrap_or(Route::Relay))
            }
            _ => (CredentialKind::of(settings.auth), Route::Direct),
        };
        let stand_in = stand_in(kind, route);
        locals.add_secret(stand_in.secret());
        let (inputs, received) = Inputs::channel();
        let routes: Router = fixture_routes(settings, &inputs.of_client());
        let to_session = inputs.clone();
        let reader = Reader::new(locals.clone(), settings.watched());
        let config = GatewayConfig {
            admits: Some(stand_in.clone()),
            reader,
            take: Box::new(move |input| to_session.send(input)),
        };
        let gateway = Gateway::start(0, config, routes).await?;
        Ok(Self {
            options,
            gateway,
            stand_in,
            route,
            inputs,
            received,
            locals,
            tasks: JoinSet::new(),
            is_user_command: false,
        })
    }

    /// How a client that would otherwise have these `variables` reaches the gateway.
    pub fn connection(&self, variables: &Variables) -> Connection {
        Connection::new(&self.gateway.url, &self.stand_in, self.route, variables)
    }

    /// Sets the variables that a CLI needs if the user's program starts it without the shim: the model variables of the
    /// settings files, and whether the upstream is Anthropic's. Returns the replaced values, which the shim restores.
    pub fn prepare_program(
        &self,
        program: &mut Command,
        from_settings: Variables,
        recorded: Option<&Trial>,
    ) -> BTreeMap<String, Option<String>> {
        // Such a CLI then asks the real API for its organisation's policy, so a scripted trial goes without.
        let is_measured =
            matches!(self.options.backend, Backend::Live(..)) || recorded.is_some_and(|trial| trial.started.is_some());
        if self.route == Route::Direct && is_measured {
            program.env(FIRST_PARTY, "1");
        }
        let value = |name: &String| {
            let (_, value) = program.as_std().get_envs().find(|(known, _)| *known == name.as_str())?;
            Some(value?.to_string_lossy().into_owned())
        };
        let replaced = from_settings.keys().map(|name| (name.clone(), value(name))).collect();
        program.envs(from_settings);
        replaced
    }

    /// Removes every variable that holds the real credential or the user's custom headers from a client's environment.
    pub fn withhold_credential(&self, client: &mut Command) {
        let Backend::Live(upstream, _) = &self.options.backend else { return };
        let headers = std::env::var_os(CUSTOM_HEADERS).filter(|headers| !headers.is_empty());
        let is_secret =
            |value: &OsStr| upstream.credential.is_in(value.as_encoded_bytes()) || headers.as_deref() == Some(value);
        let variables = client.as_std().get_envs().filter(|(_, value)| value.is_some_and(is_secret));
        for name in variables.map(|(name, _)| name.to_owned()).collect::<Vec<_>>() {
            client.env_remove(name);
        }
    }

    /// The session for `trial`, journalled in `store` under its slot.
    pub fn session(
        &self,
        settings: &'a Settings,
        recorded: Option<&'a Trial>,
        mut trial: Trial,
        store: Option<(&Arc<Store>, u64)>,
    ) -> Result<Session<'a>> {
        trial.settings = TrialSettings { auth: Some(self.stand_in.kind.auth()), ..TrialSettings::of(settings) };
        trial.route = Some(self.route);
        let backend: Box<dyn crate::gateway::Responder> = match (&self.options.backend, recorded) {
            (Backend::Live(upstream, budget), _) => {
                trial.started = Some(jiff::Timestamp::now());
                Box::new(Live::new(upstream.clone(), budget.clone(), self.inputs.clone(), self.is_user_command))
            }
            (_, Some(recorded)) => {
                Box::new(Replay::new(recorded, self.is_user_command && !self.options.allow_changed_prompts))
            }
            _ => Box::new(Mock::new(
                settings,
                settings.script.as_ref().context("the scenario has no [script]")?,
                &self.options.prices,
            )),
        };
        let journal = store.map(|(store, slot)| store.journal(slot, &trial)).transpose()?;
        let texts = store.filter(|_| self.options.keep_requests).map(|(store, _)| store.clone());
        Ok(Session::new(Recorder::new(trial, self.locals.clone(), journal, texts), backend))
    }

    /// Runs `session` until it ends. `client` runs concurrently, and returns an ending if the client fails.
    pub async fn run_session(
        &mut self,
        session: &mut Session<'_>,
        limit: Option<Duration>,
        client: impl Future<Output = Option<Ending>>,
    ) {
        let watch = async {
            let ending = tokio::select! {
                biased;
                () = self.options.interrupt.raised() => Some(Ending::Interrupted),
                ending = client => ending,
            };
            self.inputs.send(Input::Over(ending));
            std::future::pending::<()>().await;
        };
        tokio::select! {
            () = session.run(&mut self.received, limit) => {}
            () = watch => {}
        }
    }
}
