//! `serve`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use crate::desk::{Desk, ask, assemble, post, question, shell};
use crate::support::{Exits, NEW, agentfare, claude};
use crate::upstream::{MODEL, Reply, Upstream, says};

struct Server {
    process: Child,
    url: String,
}

impl Server {
    fn start(desk: &Desk, options: &[&str]) -> Self {
        let mut serve = agentfare();
        serve.arg("serve").arg(desk.run()).args(options).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = serve.spawn().unwrap();
        let url = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        Self { process, url }
    }

    fn client(&self, line: &str) -> Command {
        let mut client = Command::new("/bin/sh");
        client.env_clear().env("PATH", "/usr/bin:/bin").env("ANTHROPIC_BASE_URL", &self.url);
        client.env("ANTHROPIC_API_KEY", "any").args(["-c", line]);
        client
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

/// A recording of one question that was turned down and then answered.
fn recording() -> Desk {
    let upstream = Upstream::start(|asked| if asked.number == 0 { Reply::Error(529) } else { says("Twelve.") });
    let desk = Desk::new();
    upstream.record(&desk.run()).args(shell(&format!("{0}; {0}", ask("How many?")))).exits(0);
    desk
}

#[test]
fn each_recorded_call_is_answered_once_for_any_key() {
    let desk = recording();
    let server = Server::start(&desk, &[]);
    for answer in ["overloaded_error", "Twelve.", "serve with --repeat"] {
        server.client(&ask("How many?")).exits(0).says(answer);
    }
    server.client(&ask("Why?")).exits(0).says("the recording has no turn 1");
    server.client(&post("/v1/messages", "[")).exits(0).says("not a Messages request");
    let port = server.url.rsplit(':').next().unwrap();
    agentfare().arg("serve").arg(desk.run()).args(["--port", port]).exits(2).says("cannot listen on port");
}

#[test]
fn with_repeat_a_call_is_answered_to_many_at_once_streamed_or_not() {
    let server = Server::start(&recording(), &["--repeat"]);
    let client = |number: usize| server.client(&post("/v1/messages", &question("How many?", number < 8).to_string()));
    let clients: Vec<_> = (0..16).map(|number| client(number).stdout(Stdio::piped()).spawn().unwrap()).collect();
    for client in clients {
        let response = String::from_utf8(client.wait_with_output().unwrap().stdout).unwrap();
        assert_eq!(assemble(&response)["content"][0]["text"], "Twelve.");
    }
}

#[test]
fn the_cli_can_be_served_what_it_was_recorded_with() {
    let (desk, upstream) = (Desk::new(), Upstream::start(|_| says("Twelve.")));
    let arguments = format!("-p 'How many?' --model {MODEL} --permission-mode dontAsk < /dev/null");
    let (cli, mut record) = (claude(NEW), upstream.record(&desk.run()));
    record.env("HOME", desk.path("")).current_dir(desk.path("")).args(["--claude", NEW]);
    record.args(shell(&format!("$AGENTFARE_CLAUDE {arguments}"))).exits(0).says("Twelve.");

    let (server, elsewhere) = (Server::start(&desk, &[]), Desk::new());
    let mut client = server.client(&format!("\"$CLI\" {arguments}"));
    client.env("CLI", cli).env("HOME", elsewhere.path("")).env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    client.current_dir(elsewhere.path("")).exits(0).says("Twelve.");
}
