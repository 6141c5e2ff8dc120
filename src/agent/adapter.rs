//! The description of a built-in agent program: what it needs, how to start it for a call, and how to read its output.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::report::{ProgramReport, Transcript};
use super::route::Route;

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
    /// The instruction files that the program does not read as it is started here. They go into the prompt.
    pub instructions: &'static [&'static str],
    /// The project files that the program would obey or rewrite, with no switch against that. They are away while
    /// it runs. A name that ends in `/` stands for all the files under it.
    pub set_aside: &'static [&'static str],
    /// This function says how to start the program for one call.
    pub launch: fn(&Call) -> Launch,
    /// This function reads what the program said of a call.
    pub read: fn(&Transcript) -> ProgramReport,
}

/// What an adapter is told about one call of its program. The prompt is on stdin, and in [`Call::prompt_file`].
pub struct Call<'a> {
    pub model: Option<&'a str>,
    pub effort: Option<&'a str>,
    pub connection: Connection<'a>,
    /// The dollars that the run may still spend.
    pub usd_left: f64,
    /// The child's temporary directory.
    pub temp: &'a Path,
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
