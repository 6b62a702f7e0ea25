//! The delay that the live gateway adds to a streamed event, with 20 streams open.
//!
//! This program is the upstream, which stamps each event with the time. It also runs itself as the client, in turn
//! straight at the upstream and under `agentfare record`.

use std::convert::Infallible;
use std::process::Command;
use std::time::{Duration, SystemTime};

use axum::body::Body;
use futures_util::{StreamExt, future, stream};
use serde_json::json;

const STREAMS: usize = 20;
const EVENTS: usize = 200;
const GAP: Duration = Duration::from_millis(20);
const ROUNDS: usize = 3;
const STAMP: &str = "sent at ";

fn microseconds() -> u128 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_micros()
}

async fn respond() -> impl axum::response::IntoResponse {
    let start = json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}});
    let deltas = stream::iter(0..EVENTS).then(async |_| {
        tokio::time::sleep(GAP).await;
        json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": format!("{STAMP}{} ", microseconds())}})
    });
    let events = stream::iter([start]).chain(deltas).map(|data| Ok::<_, Infallible>(format!("data: {data}\n\n")));
    ([("content-type", "text/event-stream")], Body::from_stream(events))
}

/// Prints each event's delay in microseconds.
async fn client(url: &str) {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    let key = std::env::var("ANTHROPIC_API_KEY").unwrap();
    let one = async |number: usize| {
        tokio::time::sleep(GAP * number as u32 / STREAMS as u32).await;
        let body = json!({"model": "claude-haiku-5-5", "stream": true, "messages": [{"role": "user", "content": number.to_string()}]}).to_string();
        let head = format!(
            "POST /v1/messages HTTP/1.1\r\nhost: a\r\nconnection: close\r\nx-api-key: {key}\r\ncontent-length: {}\r\n\r\n",
            body.len()
        );
        let mut socket = tokio::net::TcpStream::connect(url.trim_start_matches("http://")).await.unwrap();
        socket.write_all((head + &body).as_bytes()).await.unwrap();
        let (mut lines, mut delays) = (BufReader::new(socket).lines(), Vec::new());
        while let Some(line) = lines.next_line().await.unwrap() {
            let sent = line.split_once(STAMP).and_then(|(_, rest)| rest.split(' ').next()?.parse::<u128>().ok());
            delays.extend(sent.map(|sent| microseconds() - sent));
        }
        delays
    };
    future::join_all((0..STREAMS).map(one)).await.concat().iter().for_each(|delay| println!("{delay}"));
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    use axum::serve::ListenerExt;
    if std::env::args().any(|argument| argument == "--client") {
        return client(&std::env::var("ANTHROPIC_BASE_URL").unwrap()).await;
    }
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener.tap_io(|socket| socket.set_nodelay(true).unwrap()), axum::Router::new().fallback(respond))
            .into_future(),
    );

    let (own, runs) = (std::env::current_exe().unwrap(), tempfile::tempdir().unwrap());
    let mut delays = [Vec::new(), Vec::new()];
    for round in 0..ROUNDS {
        let mut recorded = Command::new(env!("CARGO_BIN_EXE_agentfare"));
        recorded
            .args(["record", "--upstream", &url, "--out"])
            .arg(runs.path().join(round.to_string()))
            .arg("--")
            .arg(&own);
        for (mut command, delays) in [Command::new(&own), recorded].into_iter().zip(&mut delays) {
            command.arg("--client").env_clear().env("ANTHROPIC_BASE_URL", &url).env("ANTHROPIC_API_KEY", "dummy");
            let output = tokio::process::Command::from(command).output().await.unwrap();
            delays.extend(String::from_utf8(output.stdout).unwrap().lines().map(|line| line.parse::<u32>().unwrap()));
        }
    }
    for (way, mut delays) in ["direct", "through the gateway"].into_iter().zip(delays) {
        assert_eq!(delays.len(), ROUNDS * STREAMS * EVENTS);
        delays.sort_unstable();
        println!(
            "{way}: median {} µs, 99th percentile {} µs",
            delays[delays.len() / 2],
            delays[delays.len() * 99 / 100]
        );
    }
}
