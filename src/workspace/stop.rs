//! The one error type that ends an attempt.

use crate::event::{Failure, RecordError};
use crate::process::Halted;

/// Why a piece of work did not get to its end.
#[derive(Debug)]
pub enum Stop {
    /// A check refused the work. The node fails or is tried again, and the run goes on.
    Refused(Failure),
    /// paraph itself could not do something.
    Error(anyhow::Error),
}

impl Stop {
    /// Gives the failure to record for the node, or else the error that ends the whole run.
    ///
    /// A child can break its own worktree in many ways, so most errors only fail its node. The run ends when it has
    /// been halted, or when its evidence cannot be written.
    pub fn into_failure(self) -> anyhow::Result<Failure> {
        match self {
            Self::Refused(failure) => Ok(failure),
            Self::Error(error) if error.is::<Halted>() || error.is::<RecordError>() => Err(error),
            Self::Error(error) => Ok(Failure::could_not_run(&error)),
        }
    }
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Refused(failure)
    }
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Self {
        Self::Error(error)
    }
}

impl From<RecordError> for Stop {
    fn from(error: RecordError) -> Self {
        Self::Error(error.into())
    }
}

impl From<std::io::Error> for Stop {
    fn from(error: std::io::Error) -> Self {
        Self::Error(error.into())
    }
}
