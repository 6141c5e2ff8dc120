//! The main events of a signed log, each as a sentence. This only tells what the verifier has already checked.

use paraph_verify::account::Mood;
use serde::Serialize;
use serde_json::Value;

const MAX_MOMENTS: usize = 500;

#[derive(Serialize)]
pub struct Timeline {
    moments: Vec<Moment>,
    /// How many moments come after those that are listed.
    left_out: usize,
}

#[derive(Serialize)]
struct Moment {
    /// The time by the signer's clock, in RFC 3339.
    time: String,
    mood: Mood,
    text: String,
}

impl Timeline {
    pub fn of(log: &[String]) -> Self {
        let mut told = log.iter().filter_map(|line| {
            let event: Value = serde_json::from_str(line).ok()?;
            let (mood, text) = tell(&event)?;
            Some(Moment { time: shown(&event["time"]), mood, text })
        });
        Self { moments: told.by_ref().take(MAX_MOMENTS).collect(), left_out: told.count() }
    }
}

fn tell(event: &Value) -> Option<(Mood, String)> {
    // A node may be called `never` or `all`, so its name is quoted.
    let node = format!("“{}”", shown(&event["node"]));
    let why = shown(&event["failure"]["message"]);
    Some(match event["event"].as_str()? {
        "run_started" => (Mood::Plain, "The run started".to_owned()),
        "attempt_started" if !event["inherited"].is_null() => {
            (Mood::Plain, format!("{node} took over the work of an earlier run"))
        }
        "attempt_started" => (Mood::Plain, format!("{node} began attempt {}", event["attempt"])),
        "approval_answered" => (Mood::Good, format!("{} approved {node}", event["by"].as_str()?)),
        "refused" => (Mood::Bad, format!("{node} was refused: {why}")),
        "sent_back" => (Mood::Careful, format!("{node} was sent back: {why}")),
        "round_finished" => tell_round(event)?,
        "node_ended" => (mood_of(&event["status"]), format!("{node} ended: {}", shown(&event["status"]))),
        "landed" => (Mood::Good, format!("The result landed as {}", shown(&event["commit"]))),
        "run_finished" => (mood_of(&event["status"]), format!("The run ended: {}", shown(&event["status"]))),
        "sealed_late" => (Mood::Bad, "The run was sealed after it had been killed".to_owned()),
        _ => return None,
    })
}

fn tell_round(round: &Value) -> Option<(Mood, String)> {
    let gates = round["gates"].as_array().filter(|gates| !gates.is_empty())?;
    let tree = match (round["round"].as_str()?, round["node"].as_str()) {
        ("baseline", _) => "the start tree".to_owned(),
        ("result", _) => "the result".to_owned(),
        ("candidate", Some(node)) => format!("the change of “{node}”"),
        _ => format!("the tree {:.12}", shown(&round["tree"])),
    };
    let said: Vec<_> =
        gates.iter().map(|gate| format!("{} {}", shown(&gate["gate"]), shown(&gate["status"]))).collect();
    let mood = if gates.iter().all(|gate| gate["status"] == "passed") { Mood::Good } else { Mood::Bad };
    Some((mood, format!("Gates on {tree}: {}", said.join(", "))))
}

/// Colours the status of a node or of the run.
fn mood_of(status: &Value) -> Mood {
    match status.as_str() {
        Some("succeeded" | "passed") => Mood::Good,
        Some("failed" | "interrupted") => Mood::Bad,
        Some("skipped") => Mood::Plain,
        _ => Mood::Careful,
    }
}

fn shown(member: &Value) -> String {
    member.as_str().unwrap_or_default().to_owned()
}
