//! Driving the CLI over stream-json, as the SDK does: prompt after prompt, each read until the CLI is idle.

use std::fs::File;
use std::io::Write;
use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::mpsc;

use super::event::{ClientEvent, ClientEvents};
use super::pause::PauseFilter;
use super::prompt_hook::HeldPrompt;
use super::stream_json;
use super::stream_json::Line;
use crate::scenario::Turn;

/// How long the CLI may take to print its first line.
const START_WAIT: Duration = Duration::from_secs(30);

/// Writes lines to a CLI from a task of its own, so that reading never waits for writing. Dropping it closes the pipe.
pub(super) fn feed(mut stdin: impl AsyncWrite + Send + Unpin + 'static) -> mpsc::UnboundedSender<Value> {
    let (lines, mut queued) = mpsc::unbounded_channel::<Value>();
    tokio::spawn(async move {
        while let Some(line) = queued.recv().await
            && stdin.write_all(format!("{line}\n").as_bytes()).await.is_ok()
        {}
    });
    lines
}

/// Reports a line to the session, and answers agentfare's own hook through `to_cli`.
pub(super) fn report(line: Line, events: &ClientEvents, to_cli: &mpsc::UnboundedSender<Value>) {
    let reply = if let Line::Hook { request, .. } = &line { Some(stream_json::hook_reply(request)) } else { None };

    events(match line {
        Line::Prompted { request, session, is_pause } => {
            ClientEvent::Prompt(HeldPrompt { session, request, is_pause, cli: to_cli.downgrade() })
        }
        line => ClientEvent::Line(line),
    });
    if let Some(reply) = reply {
        let _ = to_cli.send(reply);
    }
}

/// Runs the conversation. Returns what went wrong, if the CLI did not get to its end.
/// The gaps between turns really pass only `in_real_time`. `log` gets every line that the CLI prints.
pub async fn drive(
    (stdin, stdout): (ChildStdin, ChildStdout),
    mut initialize: Value,
    turns: &[Turn],
    in_real_time: bool,
    events: &ClientEvents,
    mut log: Option<File>,
) -> Result<(), String> {
    let (to_cli, mut pause_filter) = (feed(stdin), PauseFilter::default());
    let send = |line| drop(to_cli.send(line));
    initialize["subtype"] = "initialize".into();
    stream_json::observe(&mut initialize);
    send(stream_json::control_request(initialize));

    let mut stdout = BufReader::new(stdout);
    let waited = tokio::time::timeout(START_WAIT, stdout.fill_buf());
    let mut text = Vec::new();
    if let Some(first) = turns.first() {
        send(stream_json::user_message(&first.text.text()));
    }
    waited
        .await
        .map_err(|_| format!("printed nothing for {} s", START_WAIT.as_secs()))?
        .map_err(|error| error.to_string())?;
    let mut later = turns.iter().skip(1);
    // The CLI can say that it is idle before it has taken up a prompt.
    let mut answered = false;
    loop {
        text.clear();
        if stdout.read_until(b'\n', &mut text).await.map_err(|error| error.to_string())? == 0 {
            return Err("ended before it was done".to_owned());
        }
        let value = serde_json::from_slice(&text).unwrap_or_default();
        if pause_filter.matches(&value) {
            continue;
        }
        if let Some(log) = &mut log {
            log.write_all(&text).map_err(|error| format!("cannot be logged: {error}"))?;
        }
        let Some(line) = Line::of(&value) else { continue };
        match &line {
            Line::Asked { request } => send(stream_json::refusal(request)),
            Line::Rejected(why) => return Err(format!("refused its configuration: {why}")),
            Line::Idle if std::mem::take(&mut answered) => {
                let Some(turn) = later.next() else { return Ok(()) };
                if in_real_time {
                    tokio::time::sleep(Duration::from_millis(turn.idle_ms)).await;
                }
                events(ClientEvent::Paused(turn.idle_ms));
                send(stream_json::user_message(&turn.text.text()));
            }
            _ => {
                answered |= matches!(line, Line::Result(_));
                report(line, events, &to_cli);
            }
        }
    }
}
