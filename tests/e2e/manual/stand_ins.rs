//! Replaces what differs from run to run with text of the same form, so that a page can show it.

use std::path::Path;

use regex::{Captures, Regex};
use sha2::{Digest, Sha256};

const HOME_ON_PAGE: &str = "/home/you";
const KEY_ON_PAGE: &str = "SHA256:q3Jm0c8Zr1vXo7TnK2bYw5dLh9sEuA4gFiP6xRjVeCM";
const RUN_ID_DIGITS: usize = 12;
/// Ids that start with the same digits, as many as this, are longer and shorter forms of one id.
const FEWEST_DIGITS: usize = 8;

pub struct StandIns {
    home: String,
    /// The real ids of the runs, in the order in which they appeared. Runs are counted apart from other ids, since a
    /// page's commands name them, and another id in some output must not renumber them.
    runs: Vec<String>,
    /// The first digits of every other id, in the same order.
    other_ids: Vec<String>,
}

impl StandIns {
    pub fn new(home: &Path) -> Self {
        Self { home: home.display().to_string(), runs: Vec::new(), other_ids: Vec::new() }
    }

    /// Rewrites what a command printed. An id gets the same stand-in wherever it appears.
    pub fn for_page(&mut self, printed: &str) -> String {
        let text = printed.replace(&self.home, HOME_ON_PAGE);
        let text = Regex::new("SHA256:[A-Za-z0-9+/]{43}").unwrap().replace_all(&text, KEY_ON_PAGE);
        let id = Regex::new(&format!(r"\b[0-9a-f]{{{FEWEST_DIGITS},64}}\b")).unwrap();
        let text = id.replace_all(&text, |found: &Captures| match &found[0] {
            // Git writes this for a file that does not exist.
            zeros if zeros.bytes().all(|digit| digit == b'0') => zeros.to_owned(),
            run if run.len() == RUN_ID_DIGITS => run_on_page(number_in(&mut self.runs, run)),
            other => made_up_id("other", number_in(&mut self.other_ids, &other[..FEWEST_DIGITS]), other.len()),
        });
        // An editor would take the spaces off the end of a page's lines.
        text.lines().map(|line| format!("{}\n", line.trim_end())).collect()
    }

    /// Puts the real ids of runs into a command of the page.
    pub fn to_real(&self, command: &str) -> String {
        let mut command = command.to_owned();
        for (number, run) in self.runs.iter().enumerate() {
            command = command.replace(&run_on_page(number), run);
        }
        command
    }
}

/// Masks what a page shows as it once was, and what is therefore left out of a comparison.
pub fn without_times_and_backend(text: &str) -> String {
    let varying = [
        // A time in a column is padded to a fixed width, so its padding varies with it.
        r" +(\d+\.\ds|\d+m \d\ds)\b",
        r"\d{4}-(W\d\d|\d\d-\d\d)([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?",
        r"(landlock|bubblewrap|seatbelt)( \(.*\))?",
    ];
    Regex::new(&varying.join("|")).unwrap().replace_all(text, "…").into_owned()
}

/// Finds the position of an id among those that were seen, and adds the id if it is new.
fn number_in(seen: &mut Vec<String>, id: &str) -> usize {
    seen.iter().position(|known| known == id).unwrap_or_else(|| {
        seen.push(id.to_owned());
        seen.len() - 1
    })
}

fn run_on_page(number: usize) -> String {
    made_up_id("run", number, RUN_ID_DIGITS)
}

fn made_up_id(kind: &str, number: usize, digits: usize) -> String {
    hex::encode(Sha256::digest(format!("{kind} {number}")))[..digits].to_owned()
}
