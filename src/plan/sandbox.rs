//! The policy's `sandbox`: where children run, and what they can reach from there.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::allow_hosts::{self, AllowHosts};
use super::problem::Collector;
use super::values::{self, Strings};
use super::yaml::YamlFile;

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxSettings {
    pub backend: Backend,
    /// The image in which the backend `container` runs every child. It must be on the machine already.
    pub image: Option<String>,
    /// The program that runs containers. By default it is the first of the two that has the image.
    pub engine: Option<ContainerEngine>,
    /// More paths that children may read.
    pub read: Strings,
    /// More paths that children may read and write.
    pub write: Strings,
    /// Under Landlock or Seatbelt, let children connect to any Unix socket, the host's included.
    #[serde(deserialize_with = "values::switch")]
    pub unix_sockets: bool,
    network: Option<Network>,
    /// With this, children reach only the model and these hosts. It can also be a map with a list for each kind of child.
    #[serde(deserialize_with = "allow_hosts::read")]
    allow_hosts: Option<AllowHosts>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Network {
    /// Children reach whatever the machine does.
    Open,
    /// Agents reach the model proxy, and no child reaches anything that is not in `allow_hosts`.
    Proxy,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Backend {
    #[default]
    Auto,
    Bubblewrap,
    Container,
    Landlock,
    Seatbelt,
    None,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ContainerEngine {
    Podman,
    Docker,
}

impl SandboxSettings {
    /// Gives the hosts that children may reach, unless they may reach all.
    pub fn allowed_hosts(&self) -> Option<AllowHosts> {
        let none = || (self.network == Some(Network::Proxy)).then(|| AllowHosts::one_list(Strings::default()));
        self.allow_hosts.clone().or_else(none)
    }

    /// Names the setting that keeps children from the open network, if one does.
    pub fn network_setting(&self) -> Option<&'static str> {
        match (&self.allow_hosts, self.network) {
            (Some(_), _) => Some("`sandbox.allow_hosts`"),
            (None, Some(Network::Proxy)) => Some("`sandbox.network: proxy`"),
            (None, _) => None,
        }
    }

    pub fn cuts_network(&self) -> bool {
        self.network_setting().is_some()
    }

    /// Tells whether `auto` tries bubblewrap first. A policy with `network: proxy` may count on all that it enforces.
    pub fn prefers_bubblewrap(&self) -> bool {
        self.network == Some(Network::Proxy)
    }

    pub(super) fn check(&self, source: &YamlFile, found: &mut Collector) {
        let at = |field: &str, message: &str| source.problem(&format!("sandbox/{field}"), message);
        found.require(self.backend != Backend::None || !self.cuts_network(), || {
            at("backend", "without a sandbox, nothing can keep children from the network")
                .help("remove `backend: none`")
        });
        if let Some(hosts) = &self.allow_hosts {
            hosts.check(source, found);
            found.require(self.network != Some(Network::Open), || {
                at("network", "the network cannot be open, since `allow_hosts` limits it").help("remove one of the two")
            });
            found.require(!self.unix_sockets, || {
                at("unix_sockets", "the machine's sockets, such as Docker's, would lead around `allow_hosts`")
                    .help("remove it; to open one socket, name it in `sandbox.write`")
            });
        }

        let is_container = self.backend == Backend::Container;
        found.require(self.image.is_some() || !is_container, || {
            at("backend", "a container needs an image").help("add one, such as `image: registry.example.com/ci:1`")
        });
        for (field, is_set) in [("image", self.image.is_some()), ("engine", self.engine.is_some())] {
            found.require(is_container || !is_set, || {
                at(field, &format!("`{field}` has no effect without a container")).help("add `backend: container`")
            });
        }
        found.require(self.image.as_deref().is_none_or(is_image_name), || {
            at("image", "this is not the name of an image").help("write it as for `docker pull`")
        });
    }
}

fn is_image_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(|character| character.is_ascii_alphanumeric() || "._-/:@".contains(character))
}
