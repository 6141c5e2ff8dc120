//! Finds the program that runs containers, and asks it about the image.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use crate::base::with_hint;
use crate::event::ContainerImage;
use crate::plan::ContainerEngine;
use crate::process::{Command, Halt, environment, find_program};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
/// An engine finds its settings, its daemon and its storage by these. It gets no other variable.
const ENGINE_VARIABLES: [&str; 9] =
    ["PATH", "HOME", "USER", "TMPDIR", "XDG_*", "DOCKER_*", "CONTAINER*", "STORAGE_*", "DBUS_SESSION_BUS_ADDRESS"];
/// The engines say these words of an image that they do not have.
const IMAGE_IS_MISSING: [&str; 3] = ["image not known", "no such image", "no such object"];

pub struct InstalledEngine {
    kind: ContainerEngine,
    program: String,
}

/// What an engine knows of an image.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Image {
    id: String,
    repo_digests: Option<Vec<String>>,
    config: Option<ImageConfig>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ImageConfig {
    env: Option<Vec<String>>,
}

impl InstalledEngine {
    /// Finds the first engine that has the image. Nothing is pulled: which image runs is the machine's owner's choice.
    pub fn with_image(name: &str, wanted: Option<ContainerEngine>, halt: &Halt) -> Result<(Self, Image)> {
        let kinds = wanted.map_or(vec![ContainerEngine::Podman, ContainerEngine::Docker], |kind| vec![kind]);
        let (mut refusals, mut working) = (Vec::new(), None);
        for &kind in &kinds {
            let Some(program) = find_program(&kind.to_string()) else { continue };
            let engine = Self { kind, program: program.display().to_string() };
            match engine.inspect(name, halt) {
                Ok(Some(image)) => return Ok((engine, image)),
                Ok(None) => working = working.or(Some(kind)),
                Err(error) => refusals.push(format!("{kind}: {error:#}")),
            }
        }
        halt.check()?;
        if let Some(kind) = working {
            bail!(with_hint(
                format!("the image {name} is not on this machine"),
                format!("run `{kind} pull {name}` first")
            ));
        }
        let names = kinds.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or ");
        let remedy = "or choose another `sandbox.backend` in the policy";
        if refusals.is_empty() {
            bail!(with_hint(format!("a container needs {names} on PATH"), format!("install {names}, {remedy}")));
        }
        bail!(with_hint(
            format!("no engine can look for the image {name} ({})", refusals.join("; ")),
            format!("start or install {names}, and pull the image; {remedy}")
        ))
    }

    /// Gives the start of a command of this engine.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let argv = std::iter::once(self.program.as_str()).chain(arguments.iter().copied());
        Command { env: environment::matching(&ENGINE_VARIABLES), ..Command::new(argv, Path::new("/")) }
    }

    /// Gives the options with which the files that a container writes belong to paraph's user.
    pub fn user_options(&self, halt: &Halt) -> Result<Vec<String>> {
        let (user, group) = (rustix::process::geteuid(), rustix::process::getegid());
        let as_user = format!("--user={}:{}", user.as_raw(), group.as_raw());
        Ok(match self.kind {
            ContainerEngine::Podman if user.is_root() => vec![as_user],
            ContainerEngine::Podman => vec![as_user, "--userns=keep-id".to_owned()],
            // A rootless daemon's user is root in its containers, and can be nobody else there.
            ContainerEngine::Docker
                if self.ask(&["info", "--format={{.SecurityOptions}}"], halt)?.contains("rootless") =>
            {
                vec!["--user=0:0".to_owned()]
            }
            ContainerEngine::Docker => vec![as_user, "--userns=host".to_owned()],
        })
    }

    /// Describes an image for the receipt.
    pub fn describe(&self, name: &str, image: &Image) -> ContainerImage {
        // podman leaves the name of the hash out.
        let id = format!("sha256:{}", image.id.trim_start_matches("sha256:"));
        let references = std::iter::once(name).chain(image.repo_digests.iter().flatten().map(String::as_str));
        let digest = references.filter_map(|reference| reference.split_once('@')).map(|(_, digest)| digest).next();
        let digest = digest.unwrap_or(&id).to_owned();
        ContainerImage { name: name.to_owned(), digest, id, engine: self.kind.to_string() }
    }

    fn inspect(&self, name: &str, halt: &Halt) -> Result<Option<Image>> {
        let says_missing = |error: &anyhow::Error| {
            IMAGE_IS_MISSING.iter().any(|words| error.to_string().to_lowercase().contains(words))
        };
        match self.ask(&["image", "inspect", name], halt) {
            Ok(answer) => Ok(serde_json::from_str::<Vec<Image>>(&answer).context("its answer is not an image")?.pop()),
            Err(error) if says_missing(&error) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn ask(&self, arguments: &[&str], halt: &Halt) -> Result<String> {
        let ran = Command { timeout: Some(ANSWER_TIMEOUT), ..self.command(arguments) }.run(halt, &|| false)?;
        ensure!(ran.exit.is_success(), "it {}: {}", ran.exit, String::from_utf8_lossy(&ran.stderr.head).trim());
        Ok(String::from_utf8_lossy(&ran.stdout.head).into_owned())
    }
}

impl Image {
    pub fn variables(&self) -> BTreeMap<String, String> {
        let written = self.config.iter().flat_map(|config| config.env.iter().flatten());
        written.filter_map(|text| text.split_once('=')).map(|(name, value)| (name.into(), value.into())).collect()
    }
}
