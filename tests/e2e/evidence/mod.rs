//! Evidence: reading it, damaging it, lying in it, and getting it back after a crash.

mod anchors;
mod archives;
mod bernstein;
mod causes;
mod crashes;
mod frozen;
mod keys;
mod library;
mod lies;
mod report;
mod showing;
mod standards;
mod tampering;

use std::fs;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use sha2::Sha256;

use crate::support::evidence::*;
use crate::support::{Project, Run, TESTS_GATE};
