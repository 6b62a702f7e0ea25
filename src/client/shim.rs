//! `AGENTFARE_CLAUDE`: a stand-in for the CLI, which a user's program gives to its SDK.
//!
//! It runs the real CLI with the variant applied, and copies the CLI's lines to the harness over a socket.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::process::{Child, Command};
use tokio::task::JoinSet;

use super::Launch;
use super::drive::feed;
use crate::backend::{Input, Inputs};
use crate::wire::line::{self, Line};

/// The variable that names the shim.
pub const VARIABLE: &str = "AGENTFARE_CLAUDE";
/// The hidden command that the shim's script runs.
pub const COMMAND: &str = "shim";
const PLAN: &str = "shim.json";
const SOCKET: &str = "lines";

/// What the shim is to do.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    /// The real CLI, if one was found.
    pub claude: Option<PathBuf>,
    pub launch: Launch,
    pub prompt_suffix: Option<String>,
    /// The index of the prompt that gets the suffix.
    pub task_turn: usize,
}

/// Writes the shim into `folder` and returns its path. Its lines go to `inputs` for as long as `tasks` lives.
pub fn install(
    plan: &Plan,
    agentfare: &Path,
    folder: &Path,
    inputs: &Inputs,
    tasks: &mut JoinSet<()>,
) -> Result<PathBuf> {
    std::fs::write(folder.join(PLAN), serde_json::to_vec(plan)?)?;
    let words = [agentfare.to_str(), Some(COMMAND), folder.to_str()].map(|word| word.context("a path is not UTF-8"));
    let script =
        format!("#!/bin/sh\nexec {} -- \"$@\"\n", shlex::try_join(words.into_iter().collect::<Result<Vec<_>>>()?)?);
    let path = folder.join("claude");
    std::fs::write(&path, script)
        .and_then(|()| std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o700)))?;
    let (listener, inputs) =
        (UnixListener::bind(folder.join(SOCKET)).context("cannot open the shim's socket")?, inputs.clone());
    tasks.spawn(async move {
        while let Ok((connection, _)) = listener.accept().await {
            tokio::spawn(listen(connection, inputs.clone()));
        }
    });
    Ok(path)
}

/// Passes a shim's lines on, acknowledging each, so that none is still on its way when the program acts on it.
async fn listen(connection: UnixStream, inputs: Inputs) {
    let mut connection = BufReader::new(connection);
    let mut text = Vec::new();
    let _ = inputs.send(Input::Observed);
    while connection.write_all(b".").await.is_ok()
        && connection.read_until(b'\n', &mut text).await.is_ok_and(|read| read > 0)
    {
        Line::parse(&text).into_iter().for_each(|line| drop(inputs.send(Input::Line(line))));
        text.clear();
    }
}

/// Runs as the shim that was installed in `folder`, with the arguments that the program meant for the CLI.
pub async fn run(folder: &Path, arguments: Vec<OsString>) -> Result<ExitStatus> {
    let plan: Plan = serde_json::from_slice(&std::fs::read(folder.join(PLAN)).context("the shim's trial is over")?)?;
    let claude =
        plan.claude.as_ref().context("the shim has no CLI to run: give agentfare --claude, or put `claude` on PATH")?;
    let mut command = Command::new(claude);
    command.envs(&plan.launch.environment).kill_on_drop(true);
    if arguments.iter().any(|argument| argument == "-v" || argument == "--version") {
        return Ok(command.args(arguments).status().await?);
    }
    let mut arguments: Vec<_> = arguments.iter().map(|argument| argument.to_string_lossy().into_owned()).collect();
    let streams = ["--input-format", "--output-format"]
        .map(|flag| value_of(&arguments, flag).is_some_and(|(_, format)| format == "stream-json"));
    apply(&plan.launch, &mut arguments)?;
    command.args(arguments);
    if streams != [true, true] {
        return Ok(command.status().await?);
    }
    let mut harness = UnixStream::connect(folder.join(SOCKET)).await.context("the shim's trial is over")?;
    harness.read_u8().await?;
    relay(&plan, command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?, harness).await
}

/// The arguments that give `flag`, and its value.
fn value_of(arguments: &[String], flag: &str) -> Option<(std::ops::Range<usize>, String)> {
    arguments.iter().enumerate().find_map(|(index, argument)| match argument.strip_prefix(flag)? {
        "" => Some((index..index + 2, arguments.get(index + 1)?.clone())),
        rest => Some((index..index + 1, rest.strip_prefix('=')?.to_owned())),
    })
}

/// Adds the variant's arguments. Where the program sets the same thing, the variant wins.
fn apply(launch: &Launch, arguments: &mut Vec<String>) -> Result<()> {
    let mut take = |flag: &str| value_of(arguments, flag).map(|(range, value)| (arguments.drain(range), value).1);
    for (ours, theirs) in [
        ("--tools=", "--tools"),
        ("--system-prompt-file=", "--system-prompt"),
        ("--append-system-prompt-file=", "--append-system-prompt"),
    ] {
        if launch.arguments.iter().any(|argument| argument.starts_with(ours)) {
            take(theirs);
        }
    }
    let mut settings = match take("--settings") {
        Some(inline) if inline.trim_start().starts_with('{') => serde_json::from_str(&inline)?,
        Some(path) => serde_json::from_str(&crate::wire::read_text(Path::new(&path))?)?,
        None => json!({}),
    };
    overlay(&mut settings, &launch.settings);
    let end = arguments.iter().position(|argument| argument == "--").unwrap_or(arguments.len());
    arguments.splice(end..end, launch.arguments.iter().cloned().chain([format!("--settings={settings}")]));
    Ok(())
}

fn overlay(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.iter().for_each(|(key, value)| overlay(base.entry(key).or_insert(Value::Null), value))
        }
        (base, over) => *base = over.clone(),
    }
}

/// Stands between the program and the CLI. The CLI's input stays open until it is idle, whenever the program
/// closes its own, since result messages are otherwise held back.
async fn relay(plan: &Plan, mut cli: Child, mut harness: UnixStream) -> Result<ExitStatus> {
    let (stdin, stdout) = cli.stdin.take().zip(cli.stdout.take()).context("the CLI has no pipes")?;
    let (mut from_program, mut from_cli) =
        (BufReader::new(tokio::io::stdin()).split(b'\n'), BufReader::new(stdout).split(b'\n'));
    let (mut to_cli, mut to_program) = (Some(feed(stdin)), tokio::io::stdout());
    let mut adapter = Adapter { plan, prompts: 0, initialized: false, forwards_subagents: false };
    let (mut program_is_done, mut busy) = (false, false);
    loop {
        let send = |line: Value| to_cli.iter().for_each(|cli| drop(cli.send(line.clone())));
        tokio::select! {
            text = from_program.next_segment(), if !program_is_done => match text? {
                Some(text) => {
                    let lines = serde_json::from_slice(&text).map(|line| adapter.inward(line)).unwrap_or_default();
                    busy |= lines.iter().any(|line| line["type"] == "user");
                    lines.into_iter().for_each(send);
                }
                None => program_is_done = true,
            },
            text = from_cli.next_segment() => {
                let Some(mut text) = text? else { return Ok(cli.wait().await?) };
                text.push(b'\n');
                let value: Value = serde_json::from_slice(&text).unwrap_or_default();
                let line = Line::of(&value);
                if line.is_some() {
                    harness.write_all(&text).await?;
                    harness.read_u8().await?;
                }
                busy &= line != Some(Line::Idle);
                match line {
                    Some(Line::Hook { request, .. }) => send(line::hook_reply(&request)),
                    Some(Line::Asked { request }) if program_is_done => send(line::refusal(&request)),
                    _ if adapter.hides(&value) => {}
                    _ => to_program.write_all(&text).await.and(to_program.flush().await)?,
                }
            }
        }
        to_cli.take_if(|_| program_is_done && !busy);
    }
}

/// Applies the variant to what the program sends, and keeps from the program what only the harness asked for.
struct Adapter<'a> {
    plan: &'a Plan,
    prompts: usize,
    initialized: bool,
    forwards_subagents: bool,
}

impl Adapter<'_> {
    fn inward(&mut self, mut line: Value) -> Vec<Value> {
        let mut lines = Vec::new();
        if line["request"]["subtype"] == "initialize" {
            self.initialize(&mut line["request"]);
        } else if line["type"] == "user" {
            if !self.initialized {
                let mut request = json!({"subtype": "initialize"});
                self.initialize(&mut request);
                lines.push(line::control_request(request));
            }
            if let Some(suffix) = self.plan.prompt_suffix.as_ref().filter(|_| self.prompts == self.plan.task_turn) {
                match line.pointer_mut("/message/content") {
                    Some(Value::String(text)) => *text = format!("{text} {suffix}"),
                    Some(Value::Array(blocks)) => blocks.push(json!({"type": "text", "text": suffix})),
                    _ => {}
                }
            }
            self.prompts += 1;
        }
        lines.push(line);
        lines
    }

    fn initialize(&mut self, request: &mut Value) {
        (self.initialized, self.forwards_subagents) = (true, request["forwardSubagentText"] == true);
        // The TypeScript SDK sends its prompts here, where they would beat the variant's flags.
        for (flag, field) in
            [("--system-prompt-file=", "systemPrompt"), ("--append-system-prompt-file=", "appendSystemPrompt")]
        {
            if self.plan.launch.arguments.iter().any(|argument| argument.starts_with(flag)) {
                request.as_object_mut().map(|fields| fields.shift_remove(field));
            }
        }
        overlay(request, &self.plan.launch.initialize.clone().into());
        line::observe(request);
    }

    fn hides(&self, line: &Value) -> bool {
        let only_words = || {
            line["message"]["content"]
                .as_array()
                .is_some_and(|blocks| blocks.iter().all(|block| block["type"] != "tool_use"))
        };
        let subagent_speaks = line["type"] == "assistant" && line["parent_tool_use_id"].is_string() && only_words();
        line::answers_own_request(line) || (subagent_speaks && !self.forwards_subagents)
    }
}
