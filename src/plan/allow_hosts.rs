//! The policy's `sandbox.allow_hosts`: one list for every child, or a list for each kind.

use std::borrow::Cow;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};
use strum::VariantArray;

use super::hosts::{AllowedHost, HostList, presets};
use super::problem::{Collector, suggest};
use super::values::Strings;
use super::yaml::YamlFile;

/// Each local port is a listener in every child's network.
const MOST_LOCAL_PORTS: usize = 64;
const MOST_ENTRIES: usize = 1000;

/// What a child is, as far as the hosts that it may reach depend on that. It is shown as the key of its list.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, strum::Display, VariantArray)]
pub enum ChildKind {
    #[strum(to_string = "setup")]
    Setup,
    #[strum(to_string = "gates")]
    Gate,
    #[strum(to_string = "agents")]
    Agent,
    /// A command of the manifest: a node's own, or its `when`, `until` or `done_when`.
    #[default]
    #[strum(to_string = "commands")]
    Command,
}

#[derive(Debug, Clone, Default)]
pub struct AllowHosts {
    lists: WrittenLists,
    /// It was written as one list, and not as a map.
    is_one_list: bool,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "HostLists")]
struct WrittenLists {
    /// Hosts for every child, beside those of its own list.
    all: Strings,
    setup: Strings,
    gates: Strings,
    agents: Strings,
    /// Hosts for command nodes, `when`, `until` and `done_when`.
    commands: Strings,
}

impl AllowHosts {
    /// Lists the hosts of one kind of child, with each preset's hosts in its place.
    pub fn for_kind(&self, kind: ChildKind) -> HostList {
        let mut hosts = Vec::new();
        for entry in self.lists.all.iter().chain(self.own_list(kind).iter()) {
            for host in hosts_in(entry).unwrap_or_default() {
                if !hosts.contains(&host) {
                    hosts.push(host);
                }
            }
        }
        HostList(hosts)
    }

    /// Names the setting in which a host for this kind of child belongs.
    pub fn setting_for(&self, kind: ChildKind) -> String {
        if self.is_one_list { "sandbox.allow_hosts".to_owned() } else { format!("sandbox.allow_hosts.{kind}") }
    }

    /// Lists the entries of all the lists, as they were written.
    pub fn entries(&self) -> impl Iterator<Item = &String> {
        ChildKind::VARIANTS.iter().flat_map(|kind| self.own_list(*kind).iter()).chain(self.lists.all.iter())
    }

    /// Warns of each entry that names `localhost`, since it allows nothing by itself.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.entries().filter(|entry| AllowedHost::parse(entry).is_ok_and(|host| host.is_localhost())).map(|entry| {
            let address = entry.to_lowercase().replace("localhost", "127.0.0.1");
            format!(
                "`{entry}` in `sandbox.allow_hosts` opens nothing, since it names a private address; write `{address}`"
            )
        })
    }

    pub(super) fn one_list(all: Strings) -> Self {
        Self { lists: WrittenLists { all, ..WrittenLists::default() }, is_one_list: true }
    }

    fn own_list(&self, kind: ChildKind) -> &Strings {
        match kind {
            ChildKind::Setup => &self.lists.setup,
            ChildKind::Gate => &self.lists.gates,
            ChildKind::Agent => &self.lists.agents,
            ChildKind::Command => &self.lists.commands,
        }
    }

    pub(super) fn check(&self, source: &YamlFile, found: &mut Collector) {
        let kinds = ChildKind::VARIANTS.iter();
        let shared = (if self.is_one_list { String::new() } else { "all/".to_owned() }, &self.lists.all);
        let mut local_ports = 0;
        for (key, list) in kinds.map(|kind| (format!("{kind}/"), self.own_list(*kind))).chain([shared]) {
            for (position, entry) in list.iter().enumerate() {
                match hosts_in(entry) {
                    Ok(hosts) => local_ports += HostList(hosts).local_ports().count(),
                    Err(help) => found.require(false, || {
                        let message = format!("`{entry}` is neither a host nor a preset");
                        source.problem(&format!("sandbox/allow_hosts/{key}{position}"), message).help(help)
                    }),
                }
            }
        }
        found.require(self.entries().count() <= MOST_ENTRIES && local_ports <= MOST_LOCAL_PORTS, || {
            source
                .problem("sandbox/allow_hosts", "too many hosts")
                .help(format!("list at most {MOST_ENTRIES}, with at most {MOST_LOCAL_PORTS} local ports among them"))
        });
    }
}

/// Reads a host or a preset. A single word is never a host, so that a preset with a typing error is noticed.
fn hosts_in(entry: &str) -> Result<Vec<AllowedHost>, String> {
    if let Some(hosts) = presets::hosts_of(entry) {
        return Ok(hosts.iter().flat_map(|host| AllowedHost::parse(host)).collect());
    }
    let host = AllowedHost::parse(entry)?;
    if entry.contains(['.', ':']) {
        Ok(vec![host])
    } else if host.is_localhost() {
        Err("write the address and the port, such as `127.0.0.1:5432`".to_owned())
    } else {
        Err(format!("{} (a host of one word needs its port, as in `{host}:443`)", suggest(entry, presets::names())))
    }
}

/// Reads the field. With all its lines commented out it allows nothing, and not everything.
pub(super) fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<AllowHosts>, D::Error> {
    deserializer.deserialize_any(AllowHosts::default()).map(Some)
}

impl<'de> Visitor<'de> for AllowHosts {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a list of hosts, or a map of such lists")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        Ok(Self::one_list(Strings::One(text.to_owned())))
    }

    fn visit_unit<E: de::Error>(self) -> Result<Self, E> {
        Ok(Self::one_list(Strings::default()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self, A::Error> {
        Ok(Self::one_list(Strings::Many(Vec::deserialize(SeqAccessDeserializer::new(items))?)))
    }

    fn visit_map<A: MapAccess<'de>>(self, lists: A) -> Result<Self, A::Error> {
        Ok(Self { lists: WrittenLists::deserialize(MapAccessDeserializer::new(lists))?, is_one_list: false })
    }
}

impl JsonSchema for AllowHosts {
    fn schema_name() -> Cow<'static, str> {
        "AllowHosts".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [generator.subschema_for::<Strings>(), generator.subschema_for::<WrittenLists>()]})
    }
}
