//! A role as a Markdown file: front matter and a prompt, in the form of Claude Code's subagent files.

use std::path::Path;

use super::policy::{Policy, Role};
use super::problem::{Collector, Problem, Problems, suggest};
use super::values::Strings;
use super::yaml::YamlFile;

/// The directory of role files, relative to the project.
pub const ROLES_DIRECTORY: &str = ".paraph/roles";

const FENCE: &str = "---";
/// Front matter that comes later than this is taken for an example within the prompt.
const MOST_STRAY_LINES: usize = 6;
/// These fields of a subagent's file have no effect in a role.
const UNUSED_FIELDS: [&str; 6] = ["hooks", "mcpServers", "permissionMode", "skills", "maxTurns", "memory"];
/// Only Claude Code knows models by these names.
const CLAUDE_ALIASES: [&str; 4] = ["haiku", "sonnet", "opus", "fable"];
/// A role that lists its tools, and none of these, only reports.
const EDITING_TOOLS: [&str; 4] = ["Edit", "MultiEdit", "Write", "NotebookEdit"];
/// These and the editing tools are recognised in any letter case.
const OTHER_TOOLS: [&str; 6] = ["Read", "Grep", "Glob", "Bash", "WebFetch", "WebSearch"];

/// What only a role's file can say of it.
#[derive(Debug, Clone, Default)]
pub struct RoleDetails {
    /// The file's path from the repository's root.
    pub path: String,
    /// The `name` in its front matter, by which it is also found.
    pub alias: Option<String>,
    pub description: Option<String>,
    /// The tools of Claude Code that it may use. If there is none, it may use the usual ones.
    pub tools: Vec<String>,
    pub disallowed_tools: Vec<String>,
    pub unused_fields: Vec<&'static str>,
}

impl RoleDetails {
    pub fn only_reports(&self) -> bool {
        let edits = |tool: &String| EDITING_TOOLS.iter().any(|editing| tool.starts_with(editing));
        !self.tools.is_empty() && !self.tools.iter().any(edits)
    }
}

/// Tells whether a file under [`ROLES_DIRECTORY`] is a role.
pub fn is_role_file(path: &str) -> bool {
    let path = path.to_lowercase();
    path.ends_with(".md") && !path.ends_with("/readme.md")
}

impl Policy {
    /// Adds the roles of these files, each given by its path and its content. What `roles` sets comes first.
    pub fn add_role_files(&mut self, files: &[(String, Vec<u8>)]) -> Result<(), Problems> {
        for (path, bytes) in files {
            let source = YamlFile::new(path, bytes)?;
            let name = Path::new(path).file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
            if let Some(first) = self.roles.get(&name).map(|role| &role.details.path).filter(|path| !path.is_empty()) {
                let problem = source.on_line(1, format!("the role `{name}` is also in {first}"));
                return Err(problem.help("rename one of the two files").into());
            }
            let role = FrontMatter::split(&source)?.into_role(path, self)?;
            // The policy can speak of the role by its file's name, or by the name within the file.
            let alias = role.details.alias.clone().unwrap_or_default();
            let mut merged = role;
            for key in [&alias, &name] {
                let is_written =
                    |known: &str, role: &Role| known.eq_ignore_ascii_case(key) && role.details.path.is_empty();
                if let Some(index) = self.roles.iter().position(|(known, role)| is_written(known, role))
                    && let Some((_, written)) = self.roles.shift_remove_index(index)
                {
                    merged = written.over(merged);
                }
            }
            self.roles.insert(name, merged);
        }
        let default_cli = self.default_cli().to_owned();
        for role in self.roles.values_mut().filter(|role| role.model_is_from_file) {
            let is_claude = if role.cli.is_empty() { default_cli == "claude" } else { *role.cli == ["claude"] };
            if !is_claude && role.model.iter().any(|model| CLAUDE_ALIASES.contains(&model.as_str())) {
                role.model = Strings::default();
            }
        }
        Ok(())
    }
}

impl Role {
    /// Fills what the policy left open from the role's file. The policy's prompt is added to the file's.
    fn over(self, file: Self) -> Self {
        let either = |own: Strings, other: Strings| if own.is_empty() { other } else { own };
        let prompts: Vec<String> = file.prompt.into_iter().chain(self.prompt).collect();
        Self {
            model_is_from_file: self.model.is_empty() && file.model_is_from_file,
            cli: either(self.cli, file.cli),
            model: either(self.model, file.model),
            mcp: either(self.mcp, file.mcp),
            effort: self.effort.or(file.effort),
            prompt: Some(prompts.join("\n")),
            details: file.details,
        }
    }
}

/// A role file, cut into its fields and its prompt.
///
/// The front matter of published files is often no valid YAML, since their descriptions hold `: ` or go on for lines.
/// Claude Code takes such files, so each field is read by itself here.
struct FrontMatter<'a> {
    source: &'a YamlFile<'a>,
    fields: Vec<FrontField<'a>>,
    prompt: String,
}

struct FrontField<'a> {
    name: &'a str,
    /// All that follows the colon, with the indented lines and the items of a list below it.
    value: String,
    line: usize,
}

impl<'a> FrontMatter<'a> {
    fn split(source: &'a YamlFile<'a>) -> Result<Self, Problems> {
        let mut lines = source.text().lines().zip(1..).skip_while(|(line, _)| line.trim().is_empty()).peekable();
        let mut fields: Vec<FrontField> = Vec::new();
        if let Some((_, opening)) = lines.next_if(|(line, _)| line.trim_end() == FENCE) {
            let first = lines.peek().map_or("", |(text, _)| text);
            let indentation = &first[..first.len() - first.trim_start().len()];
            loop {
                let Some((text, line)) = lines.next() else {
                    let problem = source.on_line(opening, "the front matter has no end".to_owned());
                    return Err(problem.help("put a line `---` between it and the prompt").into());
                };
                if text.trim_end() == FENCE {
                    break;
                }
                let text = text.strip_prefix(indentation).unwrap_or(text);
                if let Some(field) = fields.last_mut().filter(|_| text.starts_with([' ', '\t', '-'])) {
                    field.value += &format!("\n{text}");
                } else if let Some((name, value)) = text.split_once(':') {
                    fields.push(FrontField {
                        name: name.trim_end().trim_matches(['"', '\'']),
                        value: value.to_owned(),
                        line,
                    });
                }
            }
        }
        let lines: Vec<(&str, usize)> = lines.collect();
        let starts_front_matter = |pair: &&[(&str, usize)]| {
            pair[0].0.trim_end() == FENCE
                && ["name:", "description:", "tools:"].iter().any(|field| pair[1].0.starts_with(field))
        };
        // Below a comment or a title it would be a part of the prompt, and its limits on tools would be lost.
        if let Some(pair) =
            lines.windows(2).take(MOST_STRAY_LINES).find(starts_front_matter).filter(|_| fields.is_empty())
        {
            let problem = source.on_line(pair[0].1, "the front matter is not at the top of the file".to_owned());
            return Err(problem.help("move what stands above it into the prompt").into());
        }
        let prompt = lines.into_iter().map(|(line, _)| line).collect::<Vec<_>>().join("\n").trim().to_owned();
        Ok(Self { source, fields, prompt })
    }

    fn into_role(self, path: &str, policy: &Policy) -> Result<Role, Problems> {
        let (cli, mcp) = (self.list("cli")?, self.list("mcp")?);
        let mut found = Collector::default();
        for name in &cli {
            found.require(policy.cli_names().any(|known| known == name), || {
                self.problem("cli", format!("unknown agent program `{name}`")).help(suggest(name, policy.cli_names()))
            });
        }
        for name in &mcp {
            policy.check_mcp_name(name, &mut found, |message| self.problem("mcp", message));
        }
        found.finish()?;

        let mut model = self.list("model")?;
        model.retain(|model| !model.eq_ignore_ascii_case("inherit"));
        let mut tools = self.tools("tools")?;
        if tools.iter().any(|tool| tool == "*" || tool.eq_ignore_ascii_case("all")) {
            tools.clear();
        } else if self.field("tools").is_some_and(|field| field.value.trim_start().starts_with('[')) && tools.is_empty()
        {
            tools.push("Read".to_owned());
        }
        let details = RoleDetails {
            path: path.to_owned(),
            alias: self.text("name"),
            description: self.text("description"),
            tools,
            disallowed_tools: self.tools("disallowedTools")?,
            unused_fields: UNUSED_FIELDS.into_iter().filter(|name| self.field(name).is_some()).collect(),
        };
        Ok(Role {
            cli: Strings::Many(cli),
            model: Strings::Many(model),
            mcp: Strings::Many(mcp),
            effort: self.text("effort"),
            prompt: Some(self.prompt),
            model_is_from_file: true,
            details,
        })
    }

    fn field(&self, name: &str) -> Option<&FrontField<'a>> {
        self.fields.iter().find(|field| field.name.eq_ignore_ascii_case(name))
    }

    /// Reads a field as YAML text or, if it is none, takes it as it is written.
    fn text(&self, name: &str) -> Option<String> {
        let written = &self.field(name)?.value;
        let text: String = serde_yaml::from_str(written).unwrap_or_else(|_| written.clone());
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    /// Reads a field that is a YAML list, or names with commas between them.
    fn list(&self, name: &str) -> Result<Vec<String>, Problems> {
        let Some(field) = self.field(name).filter(|field| !field.value.trim().is_empty()) else {
            return Ok(Vec::new());
        };
        let written = if field.value.trim() == "*" { "'*'" } else { &field.value };
        match serde_yaml::from_str(written) {
            Ok(Strings::Many(names)) => Ok(names),
            Ok(Strings::One(names)) => Ok(split_outside_parentheses(&names, ',')),
            Err(_) => {
                Err(self.problem(name, format!("`{name}` is no list of names")).help("write it as `a, b`").into())
            }
        }
    }

    /// Reads a list of tools, which may also have spaces between them.
    fn tools(&self, name: &str) -> Result<Vec<String>, Problems> {
        let spelled = |tool: String| {
            let known = EDITING_TOOLS.into_iter().chain(OTHER_TOOLS).find(|known| known.eq_ignore_ascii_case(&tool));
            known.map_or(tool, str::to_owned)
        };
        Ok(self.list(name)?.iter().flat_map(|tools| split_outside_parentheses(tools, ' ')).map(spelled).collect())
    }

    fn problem(&self, name: &str, message: String) -> Problem {
        self.source.on_line(self.field(name).map_or(1, |field| field.line), message)
    }
}

/// Splits a text so that `Agent(a, b)` stays whole.
fn split_outside_parentheses(text: &str, separator: char) -> Vec<String> {
    let mut depth = 0_u32;
    let parts = text.split(|character| {
        match character {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        character == separator && depth == 0
    });
    parts.map(str::trim).filter(|part| !part.is_empty()).map(str::to_owned).collect()
}
