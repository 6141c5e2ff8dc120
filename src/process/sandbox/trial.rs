//! Shows that a sandbox works, by having a child try what it must not be able to do.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use strum::VariantArray;

use super::Sandbox;
use crate::base::with_hint;
use crate::plan::ChildKind;
use crate::process::{ChildSettings, Command, Halt, ProcessResult};

const TIMEOUT: Duration = Duration::from_secs(10);
const PRIVATE_TEXT: &str = "private\n";
/// This reads and changes the file `$1`, and connects to the port `$2`. It needs no program but the shell.
///
/// Not every shell can connect, but that of macOS can, and only there does a child share the machine's loopback.
const ATTEMPTS: &str = r#"exec 2>/dev/null
read -r line <"$1"; echo "$line"; echo changed >>"$1"
[ -z "$2" ] || true 3<>"/dev/tcp/127.0.0.1/$2"
exit 0"#;

impl Sandbox {
    /// Fails unless a child runs here, and is kept from a file and a port that it was not given.
    pub(super) fn try_out(&self, halt: &Halt) -> Result<()> {
        let file =
            tempfile::Builder::new().prefix("paraph-trial").tempfile().context("cannot make a temporary file")?;
        fs::write(&file, PRIVATE_TEXT)?;
        let path = file.path().canonicalize()?;
        let shares_loopback = self.firewall.is_some() && !self.has_namespaces();
        let listener = shares_loopback.then(|| TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).transpose()?;
        let port =
            listener.as_ref().map(TcpListener::local_addr).transpose()?.map(|address| address.port().to_string());

        let trial = succeeded(self.run_script(
            ATTEMPTS,
            &[&path.to_string_lossy(), &port.unwrap_or_default()],
            ChildKind::Command,
            halt,
        )?)?;

        if !self.paths.can_read(&path) {
            ensure!(trial.stdout.head != PRIVATE_TEXT.as_bytes(), "a trial could read a file outside");
            ensure!(fs::read_to_string(&path)? == PRIVATE_TEXT, "a trial could change a file outside");
        }
        if let Some(listener) = listener {
            listener.set_nonblocking(true)?;
            ensure!(listener.accept().is_err(), "a trial could reach a port outside");
        }
        Ok(())
    }

    /// Fails unless each kind of child can be given its local ports.
    pub(super) fn try_local_ports(&self, halt: &Halt) -> Result<()> {
        let Some(firewall) = &self.firewall else { return Ok(()) };
        for &kind in ChildKind::VARIANTS.iter().filter(|kind| firewall.hosts.for_kind(**kind).has_local_ports()) {
            self.run_script(":", &[], kind, halt).and_then(succeeded).with_context(|| {
                with_hint(
                    format!("the local ports in `{}` cannot be opened", firewall.hosts.setting_for(kind)),
                    "bubblewrap can open none below 1024, and `[::1]` needs IPv6; change the port, or `sandbox.backend`",
                )
            })?;
        }
        Ok(())
    }

    /// Runs a script of paraph's own as a child that has no directory.
    pub(super) fn run_script(
        &self,
        script: &str,
        arguments: &[&str],
        kind: ChildKind,
        halt: &Halt,
    ) -> Result<ProcessResult> {
        let child = ChildSettings { directory: "/".into(), kind, ..ChildSettings::default() };
        let mut command =
            Command::new(["/bin/sh", "-c", script, "sh"].iter().chain(arguments).copied(), &child.directory);
        command.timeout = Some(TIMEOUT);
        command.env = self.variables.for_home(&child.directory);
        let _gateway = self.confine(&mut command, &child)?;
        command.run(halt, &|| false)
    }
}

pub(super) fn succeeded(trial: ProcessResult) -> Result<ProcessResult> {
    ensure!(trial.exit.is_success(), "a trial {}: {}", trial.exit, String::from_utf8_lossy(&trial.stderr.head).trim());
    Ok(trial)
}
