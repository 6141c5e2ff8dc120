//! The description of a built-in agent program: what it needs, how to start it for a call, and how to read its output.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::mcp::GrantedServer;
use super::report::{ProgramReport, Transcript};
use super::route::Route;
use crate::event::Turn;

/// Everything that paraph knows about one built-in agent program.
pub struct Adapter {
    /// The program's name in a policy, which is also the name of its executable.
    pub name: &'static str,
    /// The command that installs the program.
    pub install: &'static str,
    /// The APIs that the program can use through the proxy, in order of preference.
    pub routes: &'static [Route],
    /// The variables that can hold a subscription's token.
    pub login_variables: &'static [&'static str],
    /// The path of the program's stored login, from the home directory.
    pub login_file: Option<&'static str>,
    /// The variables that the program gets whenever it starts, also when it is only asked for its version.
    pub fixed_env: &'static [(&'static str, &'static str)],
    pub files: RepositoryFiles,
    pub deniable: Deniable,
    pub takes_mcp_servers: bool,
    /// This function says how to start the program for one call.
    pub launch: fn(&Call) -> Launch,
    /// This function reads what the program said of a call.
    pub read: fn(&Transcript) -> ProgramReport,
    /// This function reads what the program says and does in one line of its stdout.
    pub turns: fn(&str) -> Vec<Turn>,
}

/// What becomes of the repository's settings for a program. Each name is looked for from the repository's root down to
/// the project, and one that ends in `/` stands for all the files under it.
pub struct RepositoryFiles {
    /// The instruction files that the program does not read as it is started here. They go into the prompt.
    pub instructions: &'static [&'static str],
    /// The program reads instructions or skills from its worktree, so the team's version of those is put there.
    pub reads_guidance: bool,
    /// The directories that the program also looks for in its home. It gets the team's there.
    pub copied_to_home: &'static [&'static str],
    /// The files that the program would obey or rewrite, with no switch against that. They are away while it runs.
    pub set_aside: &'static [&'static str],
    /// The files that the program would obey, but for the way in which it is started.
    pub switched_off: &'static [&'static str],
    pub deny_lists: &'static [DenyList],
    /// The program gets those lists as [`Call::denied`].
    pub is_told_deny_lists: bool,
}

/// The place of a list of forbidden tools in a JSON file of settings.
pub struct DenyList {
    pub file: &'static str,
    pub section: &'static str,
    pub member: &'static str,
}

/// The tools that a program can be kept from using.
#[derive(Clone, Copy, PartialEq)]
pub enum Deniable {
    AnyTool,
    McpTools,
    NoTool,
}

impl RepositoryFiles {
    pub const NONE: Self = Self {
        instructions: &[],
        reads_guidance: false,
        copied_to_home: &[],
        set_aside: &[],
        switched_off: &[],
        deny_lists: &[],
        is_told_deny_lists: false,
    };
}

impl DenyList {
    pub const CLAUDE: Self = Self { file: ".claude/settings.json", section: "permissions", member: "deny" };
    /// Nobody is there to ask, so a tool that needs a person's consent is forbidden too.
    pub const CLAUDE_ASK: Self = Self { member: "ask", ..Self::CLAUDE };
    pub const GEMINI: Self = Self { file: ".gemini/settings.json", section: "tools", member: "exclude" };
    pub const QWEN: Self = Self { file: ".qwen/settings.json", section: "permissions", member: "deny" };
    pub const QWEN_ASK: Self = Self { member: "ask", ..Self::QWEN };
    pub const OLDER_QWEN: Self = Self { file: ".qwen/settings.json", section: "tools", member: "exclude" };
}

/// What an adapter is told about one call of its program. The prompt is on stdin, and in [`Call::prompt_file`].
pub struct Call<'a> {
    pub model: Option<&'a str>,
    pub effort: Option<&'a str>,
    pub connection: Connection<'a>,
    /// The dollars that the run may still spend.
    pub usd_left: f64,
    /// The child's home, as the child sees it.
    pub home: &'a Path,
    /// The child's temporary directory.
    pub temp: &'a Path,
    /// The only tools of Claude Code that the role may use. If there is none, it may use the usual ones.
    pub tools: &'a [String],
    /// The tools that the program may not use.
    pub denied: &'a [String],
    pub servers: &'a [GrantedServer],
    /// A file that lists `servers` in the form of `.mcp.json`, if there is any.
    pub servers_file: Option<&'a Path>,
}

/// How the program reaches its model in one call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Connection<'a> {
    /// The program talks to paraph's proxy, whose `origin` is like `http://127.0.0.1:4000`.
    Proxy { origin: &'a str },
    /// The program uses the user's subscription.
    Login,
    /// The program has only the secrets that the policy grants it.
    Unaided,
}

/// How to start a program for one call.
#[derive(Default)]
pub struct Launch {
    /// The arguments that follow the program's name.
    pub arguments: Vec<String>,
    /// The variables to set besides the adapter's `fixed_env`.
    pub env: BTreeMap<&'static str, String>,
    /// The text of each file to write, by its path from the child's home directory.
    pub home_files: BTreeMap<&'static str, String>,
}

impl Adapter {
    /// Says how the user can give this program credentials.
    pub fn how_to_authenticate(&self) -> String {
        let keys = self.routes.iter().filter_map(|route| route.key_variables.first());
        let names: Vec<&str> = keys.chain(self.login_variables).copied().collect();
        let set_one = format!("set {}", names.join(" or "));
        match self.login_file {
            Some(_) => format!("{set_one}, or log in with `{}`", self.name),
            None => set_one,
        }
    }
}

impl Call<'_> {
    /// Returns the path of a file that holds the prompt.
    pub fn prompt_file(&self) -> PathBuf {
        self.temp.join("prompt.md")
    }

    /// Returns the path of a file that the program may write. The adapter gets it back as [`Transcript::record`].
    pub fn record_file(&self) -> PathBuf {
        self.temp.join("record")
    }
}

impl Launch {
    /// Adds arguments.
    pub fn add(&mut self, arguments: &[&str]) {
        self.arguments.extend(arguments.iter().map(ToString::to_string));
    }

    /// Adds an option with its value, or nothing if there is no value.
    pub fn add_optional(&mut self, option: &str, value: Option<&str>) {
        if let Some(value) = value {
            self.add(&[option, value]);
        }
    }

    /// Adds an option once for each value.
    pub fn add_each(&mut self, option: &str, values: impl IntoIterator<Item = impl AsRef<str>>) {
        self.arguments.extend(values.into_iter().map(|value| format!("{option}={}", value.as_ref())));
    }

    /// Adds an option whose value is a path.
    pub fn add_path(&mut self, option: &str, path: &Path) {
        self.add(&[option, &path.to_string_lossy()]);
    }

    /// Sets a variable.
    pub fn set(&mut self, name: &'static str, value: impl Into<String>) {
        self.env.insert(name, value.into());
    }

    /// Asks for a file in the child's home directory.
    pub fn write_in_home(&mut self, path: &'static str, text: impl Into<String>) {
        self.home_files.insert(path, text.into());
    }
}
