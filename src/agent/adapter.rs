//! The description of a built-in agent program, and how one is started and read from it.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde_json::Value;

use super::access::Access;
use super::files::{self, SetAside};
use super::proxy::Api;
use crate::event::{Exit, Failure, Reason, Usage};
use crate::process::{ChildResult, ChildSettings, Launcher};

/// In the child's temporary directory, as `{temp}/prompt.md` and `{temp}/record`.
const PROMPT_FILE: &str = "prompt.md";
const RECORD_FILE: &str = "record";

pub struct Adapter {
    /// Also the name of its executable.
    pub name: &'static str,
    pub install: &'static str,
    /// The APIs that it can use through the proxy.
    pub routes: &'static [Route],
    pub login_variables: &'static [&'static str],
    /// From the home directory.
    pub login_file: Option<&'static str>,
    pub always: Setup,
    pub proxied: Setup,
    pub logged_in: Setup,
    /// Instruction files that it does not read as it is started here. They go into the prompt.
    pub instructions: &'static [&'static str],
    /// Project files that it would obey or rewrite, with no switch against that. They are away while it runs.
    /// A name that ends in `/` stands for all the files under it.
    pub set_aside: &'static [&'static str],
    pub read: fn(&Transcript) -> ProgramReport,
}

/// Texts may hold `{model}`, `{effort}`, `{origin}` (the proxy's), `{usd_left}` (when unmetered) and `{temp}`. An entry that names a
/// value which this call lacks is left out.
pub struct Setup {
    /// Each entry is split at white space before values are put in.
    pub arguments: &'static [&'static str],
    pub env: &'static [(&'static str, &'static str)],
    /// Written into the child's home.
    pub files: &'static [(&'static str, &'static str)],
}

pub struct Route {
    pub api: Api,
    /// Where paraph looks for the real key. The child finds its token in the first.
    pub keys: &'static [&'static str],
    /// Where paraph looks for the provider. The child finds the proxy in each.
    pub base_urls: &'static [&'static str],
    /// For a program with several routes: how the names of this one's models begin.
    pub models: &'static [&'static str],
    pub default_model: Option<&'static str>,
}

pub struct Transcript {
    pub text: String,
    /// Its lines that are JSON.
    pub events: Vec<Value>,
    /// What it wrote to `{temp}/record`.
    pub record: String,
}

/// What a program says of its own call.
#[derive(Debug, Default)]
pub struct ProgramReport {
    pub answer: String,
    pub model: Option<String>,
    pub tokens: Option<Usage>,
    pub cost_usd: Option<f64>,
    pub error: Option<(Reason, String)>,
}

impl Setup {
    pub const NONE: Self = Self { arguments: &[], env: &[], files: &[] };
}

impl Route {
    pub const ANTHROPIC: Self =
        Self::of(Api::Anthropic, &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"], &["ANTHROPIC_BASE_URL"]);
    pub const OPENAI: Self = Self::of(Api::OpenAi, &["OPENAI_API_KEY"], &["OPENAI_BASE_URL", "OPENAI_API_BASE"]);
    pub const GEMINI: Self = Self::of(Api::Gemini, &["GEMINI_API_KEY"], &["GOOGLE_GEMINI_BASE_URL"]);
    pub const USUAL: [&Self; 3] = [&Self::ANTHROPIC, &Self::OPENAI, &Self::GEMINI];

    pub const fn of(api: Api, keys: &'static [&'static str], base_urls: &'static [&'static str]) -> Self {
        Self { api, keys, base_urls, models: &[""], default_model: None }
    }
}

impl Adapter {
    pub fn routes_for(&self, model: Option<&str>) -> impl Iterator<Item = &'static Route> {
        let serves =
            move |route: &&Route| model.is_none_or(|model| route.models.iter().any(|start| model.starts_with(start)));
        self.routes.iter().filter(serves)
    }

    pub fn how_to_authenticate(&self) -> String {
        let keys = self.routes.iter().filter_map(|route| route.keys.first());
        let names: Vec<&str> = keys.chain(self.login_variables).copied().collect();
        let login = self.login_file.map(|_| format!(", or log in with `{}`", self.name));
        format!("set {}{}", names.join(" or "), login.unwrap_or_default())
    }

    /// Asks the program, away from the project.
    pub fn version(&self, launcher: &Launcher, beside: &ChildSettings, timeout: Duration) -> Option<String> {
        let (home, temp) = (beside.home.clone(), beside.temp.clone());
        let writable = vec![home.clone(), temp.clone()];
        let mut settings = ChildSettings { directory: temp.clone(), home, temp, writable, ..ChildSettings::default() };
        self.always
            .env
            .iter()
            .filter(|(_, text)| !text.contains('{'))
            .for_each(|(name, text)| settings.set(name, text));
        let argv = vec![self.name.to_owned(), "--version".to_owned()];
        let ran = launcher.run(argv, Vec::new(), &settings, timeout.min(Duration::from_secs(30)), &|| false).ok()?;
        let text = String::from_utf8_lossy(&ran.stdout);
        let mut words = text.lines().next()?.split(' ').map(|word| word.trim_matches(['v', '.']));
        words
            .find(|word| word.starts_with(|first: char| first.is_ascii_digit()) && word.contains('.'))
            .map(str::to_owned)
    }

    pub fn run(
        &self,
        mut settings: ChildSettings,
        prompt: &str,
        access: &Access,
        values: &[(&str, Option<String>)],
        start: impl Fn(Vec<String>, &ChildSettings) -> Result<ChildResult>,
    ) -> Result<(ChildResult, ProgramReport)> {
        let values = [values, &[("temp", Some(settings.temp.display().to_string()))]].concat();
        let mut argv = vec![self.name.to_owned()];
        let extra = match access {
            Access::Proxied { .. } => &self.proxied,
            Access::Login { .. } => &self.logged_in,
            Access::Unaided => &Setup::NONE,
        };
        for setup in [&self.always, extra] {
            let words =
                |entry: &&str| entry.split_whitespace().map(|word| fill(word, &values)).collect::<Option<Vec<_>>>();
            argv.extend(setup.arguments.iter().filter_map(words).flatten());
            settings
                .env
                .extend(setup.env.iter().filter_map(|(name, text)| Some((name.to_string(), fill(text, &values)?))));
            for (path, text) in setup.files.iter().filter_map(|(path, text)| Some((path, fill(text, &values)?))) {
                files::write(&settings.home, Path::new(path), text.as_bytes())?;
            }
        }
        files::write(&settings.temp, Path::new(PROMPT_FILE), prompt.as_bytes())?;
        files::remove(&settings.temp, Path::new(RECORD_FILE))?;
        let login = match access {
            Access::Login { file: Some((path, content)), .. } => Some((Path::new(path), content)),
            _ => None,
        };
        login.map_or(Ok(()), |(path, content)| files::write(&settings.home, path, content))?;
        let aside = SetAside::take(&settings, self.set_aside)?;

        let ran = start(argv, &settings);
        login.map_or(Ok(()), |(path, _)| files::remove(&settings.home, path))?;
        aside.put_back()?;
        let ran = ran?;

        let text = String::from_utf8_lossy(&ran.unmasked_stdout).into_owned();
        let events = text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        let record = files::read_within(&settings.temp, &settings.temp.join(RECORD_FILE)).unwrap_or_default();
        Ok((ran, (self.read)(&Transcript { text, events, record })))
    }
}

fn fill(text: &str, values: &[(&str, Option<String>)]) -> Option<String> {
    let mut named =
        values.iter().map(|(name, value)| (format!("{{{name}}}"), value)).filter(|(mark, _)| text.contains(mark));
    named.try_fold(text.to_owned(), |text, (mark, value)| Some(text.replace(&mark, value.as_ref()?)))
}

impl Transcript {
    pub fn all(&self, kind: &str) -> impl DoubleEndedIterator<Item = &Value> {
        self.events.iter().filter(move |event| event["type"] == kind)
    }

    /// `Null` if there is none.
    pub fn last(&self, kind: &str) -> &Value {
        self.all(kind).next_back().unwrap_or(&Value::Null)
    }
}

impl ProgramReport {
    /// An error that a program reported, told apart by what it says.
    pub fn error(message: &str) -> Option<(Reason, String)> {
        let lower = message.to_lowercase();
        let signs = ["authenticat", "unauthorized", "invalid api key", "api key not valid", "not logged in"];
        let is_auth = signs.iter().any(|sign| lower.contains(sign))
            || lower.split(|letter: char| !letter.is_alphanumeric()).any(|word| word == "401");
        Some((if is_auth { Reason::Auth } else { Reason::Exit }, message.to_owned()))
    }

    /// `price` is asked when the program names no cost.
    pub fn usage(&self, price: impl Fn(Usage) -> Usage) -> Usage {
        match (self.tokens, self.cost_usd.filter(|cost| *cost >= 0.0)) {
            (tokens, Some(priced_usd)) => Usage { priced_usd, ..tokens.unwrap_or_default() },
            (Some(tokens), None) => price(tokens),
            (None, None) => Usage::unknown(),
        }
    }

    /// An error counts whatever the exit code was.
    pub fn failure(&self, cli: &str, ran: &ChildResult) -> Option<Failure> {
        let Some((reason, message)) = self.error.as_ref().filter(|_| ran.exit != Exit::TimedOut) else {
            return ran.failure(&format!("`{cli}`"), Reason::Exit);
        };
        let failure = Failure::new(*reason, format!("`{cli}` failed: {}", one_line(message)));
        Some(failure.with_hint(ran.hint.clone()))
    }
}

pub fn one_line(text: &str) -> String {
    text[..text.floor_char_boundary(500)].split_whitespace().collect::<Vec<_>>().join(" ")
}
