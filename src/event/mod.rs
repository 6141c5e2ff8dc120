//! What a run's log says, and the state that follows from it. The scheduler decides by events, and every view is drawn
//! from them.

mod carried;
mod fact;
mod gates;
mod ids;
mod isolation;
mod material;
mod node_record;
mod note;
mod order;
mod outcome;
mod run;
mod state;
mod steps;
mod turn;
mod waiver;
mod work;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use strum::VariantNames;

pub use carried::*;
pub use fact::Fact;
pub use gates::*;
pub use ids::*;
pub use isolation::*;
pub use material::*;
pub use node_record::*;
pub use note::{Note, RecordError, Recorder};
pub use order::Order;
pub use outcome::*;
pub use run::*;
pub use state::RunState;
pub use steps::*;
pub use turn::*;
pub use waiver::*;
pub use work::*;

/// One line of the log. The line names only the inner variant, in its member `event`.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Event {
    Order(Order),
    Fact(Fact),
    Note(Note),
    /// An event that a later release added.
    #[serde(skip_serializing)]
    Unknown,
}

/// An event with its time, as readers of the log get it.
#[derive(Debug, Clone)]
pub struct Entry {
    pub time: jiff::Timestamp,
    pub event: Event,
}

impl<'de> Deserialize<'de> for Entry {
    /// An event of an unknown name is passed over, but a known one that is malformed is an error.
    fn deserialize<D: Deserializer<'de>>(line: D) -> Result<Self, D::Error> {
        let line = Value::deserialize(line)?;
        let time = jiff::Timestamp::deserialize(&line["time"]).map_err(D::Error::custom)?;
        let name = line["event"].as_str().ok_or_else(|| D::Error::missing_field("event"))?;
        let event = if Order::VARIANTS.contains(&name) {
            Order::deserialize(line).map(Event::Order)
        } else if Fact::VARIANTS.contains(&name) {
            Fact::deserialize(line).map(Event::Fact)
        } else if Note::VARIANTS.contains(&name) {
            Note::deserialize(line).map(Event::Note)
        } else {
            Ok(Event::Unknown)
        };
        Ok(Self { time, event: event.map_err(D::Error::custom)? })
    }
}
