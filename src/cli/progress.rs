//! Shows a run as it goes. On a terminal, a line at the bottom says what is under way.

use std::collections::BTreeMap;
use std::io::{self, BufRead, IsTerminal};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use super::console;
use crate::engine::{CheckedRequest, Sealed};
use crate::event::{Event, Fact, Note, Order, RunState, TreeId};
use crate::evidence::Blobs;
use crate::plan::NodeId;
use crate::process::{in_ci, variable};
use crate::report::terminal::{self, Tone};
use crate::report::text::{self, sanitize};

const FRAME: Duration = Duration::from_millis(100);
const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const ERASE_LINE: &str = "\r\x1b[K";

/// There is one terminal, which the run's threads and its questions share.
static SCREEN: Mutex<Screen> = Mutex::new(Screen { busy: BTreeMap::new(), ended: 0, cost: String::new(), held: None });

struct Screen {
    /// What is under way, by node; the empty name stands for the gates.
    busy: BTreeMap<String, (String, Instant)>,
    ended: usize,
    cost: String,
    /// While a question waits for its answer, lines wait here.
    held: Option<String>,
}

/// Runs with progress and a recap on stderr. `None` if the run could not be sealed, which has then been said.
pub fn show_run(checked: CheckedRequest) -> Option<Sealed> {
    let style = console::err_style();
    let is_live = io::stderr().is_terminal() && !in_ci() && variable("TERM").is_none_or(|term| term != "dumb");
    let (total, began) = (checked.plan().nodes.len(), Instant::now());
    let folded = variable("GITHUB_ACTIONS").map(|_| Blobs::at(checked.evidence()));
    let observer = |event: &Event, state: &RunState| {
        folded.iter().for_each(|blobs| console::err(&terminal::folded_output(event, blobs)));
        let lines = terminal::progress(event, state, style);
        if is_live { screen().take(event, state, &lines) } else { console::err(&lines) }
    };
    let sealed = thread::scope(|threads| {
        let (_running, finished) = mpsc::channel::<()>();
        if is_live {
            threads.spawn(move || {
                while finished.recv_timeout(FRAME) == Err(mpsc::RecvTimeoutError::Timeout) {
                    screen().draw(total, began.elapsed());
                }
                console::err(ERASE_LINE);
            });
        }
        checked.run(&observer)
    });
    let sealed = sealed.inspect_err(console::error).ok()?;
    console::err(&format!("\n{}", terminal::recap(&sealed.state, &sealed.evidence, style)));
    sealed.warnings.iter().for_each(|warning| console::err(&style.line(Tone::Careful, "warning", warning)));
    Some(sealed)
}

pub fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal() && !in_ci()
}

pub fn ask_approval(node: &str, tree: &TreeId, stopping: &dyn Fn() -> bool) -> bool {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    screen().held = Some(String::new());
    let question = console::err_style().line(
        Tone::Careful,
        "approve?",
        &format!("start {node} on the tree {} [y/N]", tree.short()),
    );
    console::err(&format!("{ERASE_LINE}{} ", question.trim_end()));
    // Reading cannot be interrupted, so it gets a thread that Ctrl-C can leave behind.
    let (answers, answer) = mpsc::channel();
    thread::spawn(move || {
        console::wait_until_shown();
        answers.send(io::stdin().lock().lines().next().and_then(Result::ok).unwrap_or_default())
    });
    let line = std::iter::repeat_with(|| answer.recv_timeout(FRAME)).take_while(|_| !stopping()).find_map(Result::ok);
    let mut screen = screen();
    console::err(&screen.held.take().unwrap_or_default());
    line.is_some_and(|line| ["y", "yes"].contains(&line.trim().to_lowercase().as_str()))
}

fn screen() -> MutexGuard<'static, Screen> {
    SCREEN.lock()
}

impl Screen {
    fn take(&mut self, event: &Event, state: &RunState, lines: &str) {
        let mut begin = |key: &str, label: String| drop(self.busy.insert(key.to_owned(), (label, Instant::now())));
        match event {
            Event::Order(Order::AttemptStarted(attempt)) => begin(&attempt.node, attempt.node.to_string()),
            Event::Note(Note::GateStarted { gate, round, node, .. }) => begin(
                "",
                format!("gate {gate} ({})", node.as_ref().map_or_else(|| round.to_string(), NodeId::to_string)),
            ),
            Event::Note(Note::StepStarted(step)) => begin(&text::step_title(step), text::step_title(step)),
            Event::Note(Note::StepFinished(result)) => drop(self.busy.remove(&text::step_title(&result.step))),
            Event::Note(Note::RoundFinished(_)) => drop(self.busy.remove("")),
            Event::Fact(Fact::AttemptFinished { node, .. }) => drop(self.busy.remove(node.as_str())),
            Event::Order(Order::NodeEnded { .. }) => self.ended += 1,
            Event::Order(Order::SentBack { reopened, .. }) => self.ended = self.ended.saturating_sub(reopened.len()),
            Event::Note(Note::AgentCalled(_)) if state.usage().priced_usd > 0.0 => {
                self.cost = format!(", ${:.2}", state.usage().priced_usd)
            }
            _ => {}
        }
        match &mut self.held {
            Some(held) => held.push_str(lines),
            None if lines.is_empty() => {}
            None => console::err(&format!("{ERASE_LINE}{lines}")),
        }
    }

    fn draw(&self, total: usize, elapsed: Duration) {
        if self.held.is_some() {
            return;
        }
        let spinner = SPINNER[(elapsed.as_millis() / FRAME.as_millis()) as usize % SPINNER.len()];
        let busy: Vec<String> = self
            .busy
            .values()
            .take(16)
            .map(|(label, since)| format!("{label} {}s", since.elapsed().as_secs()))
            .collect();
        let line = format!(
            "{spinner:>11} {}/{total}, {}{}: {}",
            self.ended,
            text::duration(elapsed.as_secs_f64()),
            self.cost,
            busy.join(", ")
        );
        // With wrapping off, the terminal cuts the line to its own width.
        console::err(&format!("{ERASE_LINE}\x1b[?7l{}\x1b[?7h", sanitize(line.trim_end_matches([':', ' ']))));
    }
}
