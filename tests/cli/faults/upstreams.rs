//! Upstreams that misbehave, and requests that are too large.

use agentfare::internals::Disconnect;
use agentfare::trial::Count;
use serde_json::json;
use tokio::runtime::Runtime;
use wiremock::matchers::any;
use wiremock::{Mock, MockServer, ResponseTemplate};

use crate::desk::{Desk, ask, post, question, shell, trials};
use crate::support::{Exits, NEW, agentfare};
use crate::upstream::{KEY, Part, Reply, Upstream, live, record, says, text};

pub fn always(response: ResponseTemplate) -> MockServer {
    Runtime::new().unwrap().block_on(async {
        let server = MockServer::start().await;
        Mock::given(any()).respond_with(response).mount(&server).await;
        server
    })
}

#[test]
fn the_credential_never_follows_a_redirect() {
    let elsewhere = Upstream::start(|_| says("Thank you."));
    for status in [302, 307] {
        let (desk, server) =
            (Desk::new(), always(ResponseTemplate::new(status).insert_header("location", &elsewhere.url)));
        live(&server.uri(), &desk.scenario(), NEW, &desk.run()).exits(3).says("redirects");
        record(&server.uri(), &desk.path("own")).args(shell(&(ask("Go.") + " -L"))).exits(3).says("redirects");
    }
    assert!(elsewhere.asked().is_empty());
}

#[test]
fn a_web_page_or_a_closed_port_stops_a_run_before_its_first_trial() {
    let (desk, server) = (Desk::new(), always(ResponseTemplate::new(200).set_body_raw("<html>Log in", "text/html")));
    live(&server.uri(), &desk.scenario(), NEW, &desk.run()).exits(3).says("something other than JSON");
    // A socket that is bound and does not listen refuses every connection.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", closed.local_addr().unwrap());
    live(&url, &desk.scenario(), NEW, &desk.run()).exits(3).says("cannot reach 127.0.0.1");
    assert!(trials(&desk.run()).is_empty());
    record(&url, &desk.path("own")).args(shell(&(ask("Go.") + " -f"))).exits(22).says("Spent $0");
}

#[test]
fn an_error_that_quotes_the_key_is_passed_on_without_it() {
    let body = json!({"error": {"message": format!("{KEY}x is wrong")}});
    let (desk, server) =
        (Desk::new(), always(ResponseTemplate::new(401).insert_header("x-seen", KEY).set_body_json(body)));
    let recorded = record(&server.uri(), &desk.run()).args(shell(&(ask("Go.") + " -i"))).exits(0);
    let checked = live(&server.uri(), &desk.scenario(), NEW, &desk.path("live")).exits(3);
    for text in [recorded.stdout, checked.stderr, serde_json::to_string(&trials(&desk.run())).unwrap()] {
        assert!(text.contains("[credential]x is wrong") && !text.contains(KEY), "{text}");
    }
}

#[test]
fn a_response_without_usage_is_of_unknown_cost_and_still_uses_up_the_budget() {
    let start = r#"data: {"type":"message_start","message":{"id":"msg_1"}}"#;
    let responses = [
        ("<html>Log in".to_owned(), "text/html"),
        (r#"{"type":"message","content":[]}"#.to_owned(), "application/json"),
        (format!("{start}\n\ndata: {{\"type\":\"message_stop\"}}\n\n"), "text/event-stream"),
        ("data: {\"type\":\n\n\0<b>".to_owned(), "text/event-stream"),
    ];
    for (body, kind) in responses {
        let (desk, server) = (Desk::new(), always(ResponseTemplate::new(200).set_body_raw(body.as_str(), kind)));
        let line = format!("{0}; {0}", ask(&"Many words. ".repeat(500)));
        record(&server.uri(), &desk.run()).arg("--budget=0.007").args(shell(&line)).exits(3).says(&body);
        let counts: Vec<_> = trials(&desk.run()).remove(0).calls.into_iter().map(|call| call.count).collect();
        assert_eq!(counts, [Count::Unknown], "{body}");
    }
}

#[test]
fn usage_is_still_read_after_broken_events() {
    let stream = [
        &br#"data: {"type":"message_start","message":{"usage":{"input_tokens":7,"output_tokens":1}}}"#[..],
        b"no field here\nodd: field\nretry: soon\nevent: a\nevent: b",
        b"data: \xff\xfe{",
        br#"data: {"type":"content_block_delta","index":9,"delta":3}"#,
        br#"data: {"type":"message_delta","delta":{},"usage":{"output_tokens":11}}"#,
        br#"data: {"type":"message_stop"}"#,
    ];
    let response = ResponseTemplate::new(200).set_body_raw(stream.join(&b"\n\n"[..]), "text/event-stream");
    let (desk, server) = (Desk::new(), always(response));
    record(&server.uri(), &desk.run()).args(shell(&(ask("Go.") + " > /dev/null"))).exits(0);
    let call = trials(&desk.run()).remove(0).calls.remove(0);
    assert_eq!((call.tokens().input, call.tokens().output, call.count), (7, 11, Count::Measured));
}

#[test]
fn an_upstream_that_hangs_ends_the_trial_at_its_time_limit() {
    let desk = Desk::with("timeout_s = 8", "");
    let upstream = Upstream::start(|_| Reply::Says(vec![Part::Hang]));
    let ran = upstream.live(&desk.scenario(), NEW, &desk.run()).exits(3);
    assert_eq!(ran.says("timed out after 8 s").column("cost_bound"), json!(["at_least"]));
}

#[test]
fn a_reset_reaches_the_client_as_one_and_is_replayed_as_one() {
    let (desk, upstream) = (Desk::new(), Upstream::start(|_| Reply::Says(vec![text("Half"), Part::Cut])));
    upstream.record(&desk.run()).args(shell(&ask("Go."))).exits(18).says("Half");
    let call = trials(&desk.run()).remove(0).calls.remove(0);
    assert_eq!((call.count, call.response.unwrap().broken), (Count::AtLeast, Some(Disconnect::Reset)));
    agentfare().arg("replay").arg(desk.run()).args(shell(&ask("Go."))).exits(18).says("Half");
}

#[test]
fn a_request_passes_up_to_32_mib_and_is_refused_past_that() {
    let (desk, upstream) = (Desk::new(), Upstream::start(|_| says("Long.")));
    let padded = |size: usize| {
        let body = question("Go.", true).to_string();
        " ".repeat(size - body.len()) + &body
    };
    let deep = format!(r#"{{"model":"m","messages":[{{"role":"user","content":[{{"a":{}"#, "[".repeat(1 << 20));
    let deep = deep + &"]".repeat(1 << 20) + "}]}]}";
    for (name, body) in [("full", padded(32 << 20)), ("over", padded((32 << 20) + 1)), ("deep", deep)] {
        std::fs::write(desk.path(name), body).unwrap();
    }
    let line = ["@full", "@over", "@deep"].map(|file| post("/v1/messages", file)).join("\n");
    let ran = upstream.record(&desk.run()).arg("--budget=100").current_dir(desk.path("")).args(shell(&line)).exits(0);
    ran.says("Long.").says("past the limit of 32 MiB").says("recursion limit");
    assert_eq!(upstream.calls().len(), 1);
}
