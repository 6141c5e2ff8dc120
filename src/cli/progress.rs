//! Shows a run as it goes, and asks for approvals. On a terminal, a live line at the bottom says what is under way, and
//! a line below it says what each agent is doing.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::console;
use crate::engine::CheckedRequest;
use crate::event::{Activity, ActivityChange, Caller, Event, Fact, Note, Order, RunState, TreeId, Usage};
use crate::evidence::Blobs;
use crate::process::{in_ci, variable};
use crate::report::terminal::{self, Tone};
use crate::report::text::{self, sanitize};
use crate::seal::Sealed;

/// The time between two drawings of the live line.
const FRAME: Duration = Duration::from_millis(100);
const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const ACTIVITIES_SHOWN: usize = 16;
const CALLS_SHOWN: usize = 8;
/// This erases from the start of the cursor's line to the end of the screen.
const ERASE_LIVE_LINES: &str = "\r\x1b[J";
const WRAPPING_OFF: &str = "\x1b[?7l";
const WRAPPING_ON: &str = "\x1b[?7h";
/// The gates share one entry of the live line. This key is no node's id, and sorts first.
const GATES_KEY: &str = "";

/// There is one terminal, which the run's threads and its questions share.
static SCREEN: Mutex<Screen> = Mutex::new(Screen {
    is_live: false,
    under_way: BTreeMap::new(),
    calls: Vec::new(),
    nodes_ended: 0,
    cost_usd: 0.0,
    held_lines: None,
});

/// What the live line says, and what is waiting to be printed above it.
struct Screen {
    /// The live lines are being drawn.
    is_live: bool,
    /// What is running, by a node's id, a step's title or [`GATES_KEY`].
    under_way: BTreeMap<String, LiveEntry>,
    /// The agents' calls that are under way, oldest first.
    calls: Vec<LiveCall>,
    nodes_ended: usize,
    /// The cost of the finished calls whose price is known.
    cost_usd: f64,
    /// While a question waits for its answer, new lines are kept here and the live line is not drawn.
    held_lines: Option<String>,
}

struct LiveEntry {
    label: String,
    since: Instant,
}

struct LiveCall {
    caller: Caller,
    title: String,
    latest_tool: String,
    usage: Usage,
}

/// Shows what an agent is doing: in its live line or, where there is none, in a line of its own.
pub fn show_activity(activity: &Activity) {
    let mut screen = SCREEN.lock();
    if screen.is_live {
        screen.take_activity(activity);
    } else {
        console::err(&terminal::activity_line(activity, console::err_style()));
    }
}

/// Carries out a run, with its progress and its recap on stderr.
///
/// If the run could not be sealed, this prints the error and returns `None`.
pub fn show_run(checked: CheckedRequest) -> Option<Sealed> {
    let style = console::err_style();
    let has_live_line = io::stderr().is_terminal() && !in_ci() && !console::is_dumb_terminal();
    let (node_count, began) = (checked.plan().nodes.len(), checked.request().began);
    let in_github_actions = variable("GITHUB_ACTIONS").is_some();
    let blobs = Blobs::at(checked.evidence());
    let observer = |event: &Event, state: &RunState| {
        if in_github_actions {
            console::err(&terminal::folded_output(event, &blobs));
        }
        let lines = terminal::progress(event, state, &blobs, style);
        if has_live_line {
            let mut screen = SCREEN.lock();
            screen.update(event, state);
            screen.print(&lines);
        } else {
            console::err(&(lines + &terminal::phase_line(event, style)));
        }
    };
    SCREEN.lock().is_live = has_live_line;
    let outcome = thread::scope(|threads| {
        // The sender is dropped when the run returns or panics, which ends the drawing.
        let (_running, run_ended) = mpsc::channel();
        if has_live_line {
            threads.spawn(move || draw_until(&run_ended, node_count));
        }
        checked.run(&observer)
    });
    let sealed = outcome.inspect_err(console::error).ok()?;
    console::err(&format!("\n{}", terminal::recap(&sealed.state, &sealed.evidence, Some(began.elapsed()), style)));
    for warning in &sealed.warnings {
        console::err_line(Tone::Careful, "warning", warning);
    }
    Some(sealed)
}

fn draw_until(run_ended: &Receiver<()>, node_count: usize) {
    let began = Instant::now();
    while run_ended.recv_timeout(FRAME) == Err(RecvTimeoutError::Timeout) {
        SCREEN.lock().draw(node_count, began.elapsed());
    }
    console::err(ERASE_LIVE_LINES);
}

/// Tells whether there is a person at a terminal who could answer a question.
pub fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal() && !in_ci()
}

/// Asks whether a node may start on a tree. Any answer but yes is a no, and so is a run that is stopping.
pub fn ask_approval(node: &str, tree: &TreeId, is_stopping: &dyn Fn() -> bool) -> bool {
    static ONE_QUESTION_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _asking = ONE_QUESTION_AT_A_TIME.lock();

    SCREEN.lock().held_lines = Some(String::new());
    let question = format!("start {node} on the tree {} [y/N]", tree.short());
    let line = console::err_style().line(Tone::Careful, "approve?", &question);
    console::err(&format!("{ERASE_LIVE_LINES}{} ", line.trim_end()));
    let answer = read_answer(is_stopping).unwrap_or_default();

    let mut screen = SCREEN.lock();
    console::err(&screen.held_lines.take().unwrap_or_default());
    matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}

/// Reads one line from the terminal, unless the run starts to stop first.
fn read_answer(is_stopping: &dyn Fn() -> bool) -> Option<String> {
    // Reading cannot be interrupted, so it gets a thread that Ctrl-C can leave behind.
    let (sender, answers) = mpsc::channel();
    thread::spawn(move || {
        console::wait_until_shown();
        let line = io::stdin().lines().next().and_then(Result::ok);
        sender.send(line.unwrap_or_default())
    });
    loop {
        let received = answers.recv_timeout(FRAME);
        if is_stopping() {
            return None;
        }
        if received != Err(RecvTimeoutError::Timeout) {
            return received.ok();
        }
    }
}

impl Screen {
    fn update(&mut self, event: &Event, state: &RunState) {
        match event {
            Event::Order(Order::AttemptStarted(attempt)) => self.begin(&attempt.node, &attempt.node),
            Event::Fact(Fact::AttemptFinished { node, .. }) => self.end(node),
            Event::Note(Note::GateStarted { gate, round, node, .. }) => {
                self.begin(GATES_KEY, &text::gate_title(gate, *round, node.as_ref()));
            }
            Event::Note(Note::RoundFinished(_)) => self.end(GATES_KEY),
            Event::Note(Note::StepStarted(step)) => {
                let title = text::step_title(step);
                self.begin(&title, &title);
            }
            Event::Note(Note::StepFinished(result)) => self.end(&text::step_title(&result.step)),
            Event::Order(Order::NodeEnded { .. }) => self.nodes_ended += 1,
            Event::Order(Order::SentBack { reopened, .. }) => {
                self.nodes_ended = self.nodes_ended.saturating_sub(reopened.len());
            }
            Event::Note(Note::AgentCalled(_)) => self.cost_usd = state.usage().priced_usd,
            _ => {}
        }
    }

    fn take_activity(&mut self, Activity { call, change, usage }: &Activity) {
        if let ActivityChange::Started = change {
            let (caller, title) = (call.caller.clone(), terminal::call_title(call));
            self.calls.push(LiveCall { caller, title, latest_tool: String::new(), usage: *usage });
        }
        let Some(position) = self.calls.iter().position(|live| live.caller == call.caller) else { return };
        self.calls[position].usage = *usage;
        match change {
            ActivityChange::ToolCall { tool, input } => {
                self.calls[position].latest_tool = terminal::tool_headline(tool, input);
            }
            ActivityChange::Ended => drop(self.calls.remove(position)),
            ActivityChange::Started | ActivityChange::Spent => {}
        }
    }

    fn begin(&mut self, key: &str, label: &str) {
        self.under_way.insert(key.to_owned(), LiveEntry { label: label.to_owned(), since: Instant::now() });
    }

    fn end(&mut self, key: &str) {
        self.under_way.remove(key);
    }

    /// Prints lines in place of the live line, which the next frame draws again below them.
    fn print(&mut self, lines: &str) {
        if let Some(held) = &mut self.held_lines {
            held.push_str(lines);
        } else if !lines.is_empty() {
            console::err(&format!("{ERASE_LIVE_LINES}{lines}"));
        }
    }

    fn draw(&self, node_count: usize, elapsed: Duration) {
        if self.held_lines.is_some() {
            return;
        }
        let frame_number = (elapsed.as_millis() / FRAME.as_millis()) as usize;
        let spinner = SPINNER[frame_number % SPINNER.len()];
        let time = text::duration(elapsed.as_secs_f64());
        let mut line = format!("{spinner:>11} {}/{node_count}, {time}", self.nodes_ended);
        let cost_usd = self.cost_usd + self.calls.iter().map(|call| call.usage.priced_usd).sum::<f64>();
        if cost_usd > 0.0 {
            line += &format!(", {}", text::dollars(cost_usd));
        }
        for (index, entry) in self.under_way.values().take(ACTIVITIES_SHOWN).enumerate() {
            let separator = if index == 0 { ':' } else { ',' };
            line += &format!("{separator} {} {}s", entry.label, entry.since.elapsed().as_secs());
        }
        let mut lines = sanitize(&line);
        let calls = &self.calls[..self.calls.len().min(CALLS_SHOWN)];
        for call in calls {
            let cost = if call.usage.tokens() > 0 { format!(", {}", text::money(call.usage)) } else { String::new() };
            let tool = if call.latest_tool.is_empty() { String::new() } else { format!(": {}", call.latest_tool) };
            let text = format!("{}{cost}{tool}", call.title);
            lines += &format!(
                "\n{}",
                console::err_style().line(Tone::Plain, terminal::phase(&call.caller), &text).trim_end()
            );
        }
        // The cursor goes back to the first of the lines, from where they are erased.
        if !calls.is_empty() {
            lines += &format!("\x1b[{}A", calls.len());
        }
        // With wrapping off, the terminal cuts each line to its own width.
        console::err(&format!("{ERASE_LIVE_LINES}{WRAPPING_OFF}{lines}{WRAPPING_ON}"));
    }
}
