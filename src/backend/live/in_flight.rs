//! One call that has been sent: records its response, and counts its cost against the budget as it arrives.

use std::time::Duration;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::Value;

use super::budget::Reservation;
use crate::api::{Assembler, Charges, Progress, Size, Usage};
use crate::gateway::Recorder;
use crate::trial::{Call, Count, Disconnect, Ending, Response};

/// How much of a body that is not JSON is stored, in characters.
const PAGE_EXCERPT: usize = 500;

pub(super) struct InFlight {
    /// Its index in the trial.
    call: usize,
    assembler: Assembler,
    reservation: Reservation,
    /// The time that the response has spent in thinking blocks, as of `counted_ms`.
    thought: Duration,
    counted_ms: u64,
}

impl InFlight {
    pub fn new(call: usize, reservation: Reservation, now_ms: u64) -> Self {
        Self { call, assembler: Assembler::default(), reservation, thought: Duration::ZERO, counted_ms: now_ms }
    }

    pub fn is_thinking(&self) -> bool {
        self.assembler.is_thinking()
    }

    /// Updates the budget with the output so far.
    pub fn count_output(&mut self, now_ms: u64) {
        if self.is_thinking() {
            self.thought += Duration::from_millis(now_ms - self.counted_ms);
        }
        self.counted_ms = now_ms;
        let (size, bytes) = self.assembler.streamed();
        self.reservation.output_so_far(self.reservation.estimate().output(size, bytes, self.thought));
    }

    /// Records the next bytes of the stream. Returns whether they complete it.
    pub fn record_chunk(&mut self, recorder: &mut Recorder, bytes: Bytes, now_ms: u64) -> bool {
        // The time up to now belongs to the block that was open before this chunk.
        self.count_output(now_ms);
        let progress = self.assembler.push(bytes);
        if progress.contains(&Progress::Begun)
            && let Some(charge) = bill(&self.assembler.message(), &recorder.trial.calls[self.call], false).0.first()
        {
            self.reservation.input_counted(charge);
        }
        self.count_output(now_ms);
        let has_ended = progress.contains(&Progress::Ended);
        record_progress(recorder, self.call, progress, now_ms);
        has_ended
    }

    pub fn end_stream(self, recorder: &mut Recorder, broken: Option<Disconnect>, now_ms: u64) -> Result<(), Ending> {
        let (progress, assembled) = self.assembler.finish();
        record_progress(recorder, self.call, progress, now_ms);
        for block in assembled.unfinished {
            recorder.add_block(self.call, block, true, now_ms);
        }
        let cut = !assembled.stopped;
        let response = Response {
            status: 200,
            message: assembled.message,
            error: assembled.error,
            cut,
            broken: broken.filter(|_| cut),
            ..Response::default()
        };
        close(recorder, self.call, self.reservation, response, assembled.counted, now_ms)
    }

    /// Ends the call with a response that is not a stream.
    pub fn end_with_body(
        self,
        recorder: &mut Recorder,
        mut response: Response,
        body: &[u8],
        now_ms: u64,
    ) -> Result<(), Ending> {
        let Self { call, mut reservation, .. } = self;
        recorder.trial.calls[call].begun_ms = Some(now_ms);
        let excerpt = |_| String::from_utf8_lossy(body).chars().take(PAGE_EXCERPT).collect::<String>().into();
        response.message = serde_json::from_slice(body).unwrap_or_else(excerpt);
        let content = response.message.as_object_mut().and_then(|message| message.shift_remove("content"));
        for block in content.iter().filter_map(Value::as_array).flatten() {
            recorder.add_block(call, block.clone(), false, now_ms);
        }
        if let Some(charge) = bill(&response.message, &recorder.trial.calls[call], true).0.first() {
            reservation.input_counted(charge);
        }
        let text = content.map(|content| content.to_string()).unwrap_or_default();
        let output = reservation.estimate().output(Size::of(&text), text.len() as u64, Duration::ZERO);
        reservation.output_so_far(output);
        close(recorder, call, reservation, response, true, now_ms)
    }
}

fn record_progress(recorder: &mut Recorder, call: usize, progress: Vec<Progress>, now_ms: u64) {
    for step in progress {
        match step {
            Progress::Begun => recorder.trial.calls[call].begun_ms = Some(now_ms),
            Progress::Block(block) => {
                recorder.add_block(call, block, false, now_ms);
            }
            Progress::Ended => {}
        }
    }
}

/// Settles the call's reservation and records its end. `is_final` says that the response's usage is its last.
fn close(
    recorder: &mut Recorder,
    call: usize,
    mut reservation: Reservation,
    response: Response,
    is_final: bool,
    now_ms: u64,
) -> Result<(), Ending> {
    let (charges, count) = match response.status {
        300.. => (Charges::new(), Count::Measured),
        _ => bill(&response.message, &recorder.trial.calls[call], is_final),
    };
    // An upstream does not notice that a call without a stream is abandoned, and may bill all that it was allowed.
    if response.cut && !reservation.estimate().streams {
        reservation.output_so_far(reservation.estimate().max_tokens);
    }
    reservation.settle(&charges, count == Count::Measured);
    recorder.close(call, response, (charges, count), now_ms)
}

/// What `message` says that it is billed for, and how far that can be trusted.
fn bill(message: &Value, call: &Call, is_final: bool) -> (Charges, Count) {
    let model = message["model"].as_str().unwrap_or(&call.model);
    let content = call.response.iter().flat_map(|response| &response.content).map(|stored| &stored.block);
    match Usage::deserialize(&message["usage"]).ok().filter(Usage::has_input) {
        Some(usage) if is_final && usage.is_complete() => (usage.billed(model, message, content), Count::Measured),
        Some(usage) => (usage.charges(model), Count::AtLeast),
        None => (Charges::new(), Count::Unknown),
    }
}
