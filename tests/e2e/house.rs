//! Keeps the layout, the manual and the examples true. `PARAPH_BLESS=1 cargo test` rewrites the generated files.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::Project;

/// A module may import only from rows below its own.
const LAYERS: [&[&str]; 12] = [
    &["cli"],
    &["github"],
    &["engine"],
    &["seal", "ledger"],
    &["report"],
    &["agent", "gate", "evidence"],
    &["workspace"],
    &["git"],
    &["process"],
    &["schedule"],
    &["event"],
    &["plan", "base"],
];

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn files(directory: &str, ending: &str) -> Vec<(PathBuf, String)> {
    let paths = walkdir::WalkDir::new(root().join(directory)).into_iter().map(|entry| entry.unwrap().into_path());
    let found: Vec<_> = paths
        .filter(|path| path.extension().is_some_and(|found| found == ending))
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect();
    assert!(!found.is_empty(), "{directory} has no .{ending} file");
    found
}

fn pages() -> Vec<(PathBuf, String)> {
    [files("docs", "md"), files("README.md", "md")].concat()
}

#[track_caller]
fn assert_generated(path: &str, content: &str) {
    if std::env::var_os("PARAPH_BLESS").is_some() {
        fs::write(root().join(path), content).unwrap();
    }
    assert!(
        fs::read_to_string(root().join(path)).unwrap() == content,
        "{path} is out of date; run `PARAPH_BLESS=1 cargo test`"
    );
}

#[test]
fn imports_run_one_way() {
    let row = |module: &str| {
        LAYERS.iter().position(|row| row.contains(&module)).unwrap_or_else(|| panic!("`{module}` has no layer"))
    };
    let import = Regex::new(r"\bcrate::(\w+|\{)").unwrap();
    let climb = Regex::new(r"\b(?:super::)+").unwrap();
    for module in
        fs::read_dir(root().join("src")).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir())
    {
        let module = module.file_name().unwrap().to_str().unwrap();
        for (path, text) in files(&format!("src/{module}"), "rs") {
            // With enough `super`s, a path would leave its folder without naming the crate.
            let folders = path.strip_prefix(root().join("src")).unwrap().components().count() - 1;
            let depth = folders - usize::from(path.ends_with("mod.rs"));
            let source = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            for found in climb.find_iter(source) {
                assert!(found.as_str().matches("super").count() <= depth, "{} leaves its folder", path.display());
            }
            for used in import.captures_iter(&text).map(|found| found[1].to_owned()) {
                assert!(used == module || row(&used) > row(module), "{} imports {used}", path.display());
            }
        }
    }
}

#[test]
fn plan_event_and_schedule_do_no_io_and_read_no_clock() {
    let impure = Regex::new(r"std::(fs|io|env|net|process|thread)|Instant|SystemTime|::now\(|getrandom").unwrap();
    for (path, text) in ["src/plan", "src/event", "src/schedule"].iter().flat_map(|directory| files(directory, "rs")) {
        assert_eq!(impure.find(&text).map(|found| found.as_str()), None, "{}", path.display());
    }
}

#[test]
fn no_two_types_share_a_name() {
    let definition = Regex::new(r"(?m)^(?:pub(?:\(\w+\))? )?(?:struct|enum|trait|type) (\w+)").unwrap();
    let mut places = std::collections::BTreeMap::<String, Vec<PathBuf>>::new();
    for (path, text) in
        ["src", "paraph-verify/src", "paraph-verify-cli/src"].iter().flat_map(|folder| files(folder, "rs"))
    {
        // This file stands in for another on systems without Landlock, so it repeats that one's names.
        if !path.ends_with("no_jail.rs") {
            for found in definition.captures_iter(&text) {
                places.entry(found[1].to_owned()).or_default().push(path.clone());
            }
        }
    }
    places.retain(|_, paths| paths.len() > 1);
    assert!(places.is_empty(), "{places:#?}");
}

#[test]
fn the_verifier_opens_no_file_and_reads_no_environment_or_clock() {
    let impure = Regex::new(r"std::(fs|path|env|net|process|thread|\{)|Instant|SystemTime|::now\(").unwrap();
    for (path, text) in files("paraph-verify/src", "rs") {
        assert_eq!(impure.find(&text).map(|found| found.as_str()), None, "{}", path.display());
    }
}

#[test]
fn the_command_reference_is_what_help_prints() {
    let project = Project::empty();
    let help = project.paraph(&["--help"]).exits(0).stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands = listed
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next())
        .filter(|name| *name != "help");
    let section =
        |name: &str| format!("\n### paraph {name}\n\n```text\n{}```\n", project.paraph(&[name, "-h"]).exits(0).stdout);
    let page = fs::read_to_string(root().join("docs/commands.md")).unwrap();
    let written = page.split_inclusive("## Reference\n").next().unwrap();
    assert_generated("docs/commands.md", &format!("{written}{}", commands.map(section).collect::<String>()));
}

#[test]
fn the_schemas_are_current_and_the_manual_describes_every_field() {
    let project = Project::empty();
    let described_in =
        [("manifest", &["manifest"][..]), ("policy", &["policy", "agents", "cost", "roles", "sandbox", "tests"])];
    let example = Regex::new(r"(?s)```.*?```").unwrap();
    for (name, pages) in described_in {
        // Only code within the prose or a table counts, since an example explains nothing.
        let text: String = pages.iter().map(|page| files(&format!("docs/{page}.md"), "md").remove(0).1).collect();
        let manual = example.replace_all(&text, "");
        let schema = project.paraph(&["schema", name]).exits(0);
        assert_generated(&format!("schemas/{name}.json"), &schema.stdout);
        let schema = schema.json();
        let objects = schema["definitions"].as_object().unwrap().values().chain([&schema]);
        for field in objects.filter_map(|object| object["properties"].as_object()).flat_map(|fields| fields.keys()) {
            assert!(
                Regex::new(&format!(r"`(\w+\.)*{field}(: [^`]*)?`")).unwrap().is_match(&manual),
                "the manual does not name `{field}`"
            );
        }
    }
}

#[test]
fn every_manifest_and_policy_in_the_manual_and_the_examples_loads() {
    let block = Regex::new(r"(?s)```yaml\n(.*?)```").unwrap();
    let is_workflow = Regex::new(r"(?m)^\s*(on|jobs|steps|- uses|with|permissions|runs-on):").unwrap();
    let in_pages = pages()
        .into_iter()
        .flat_map(|(_, text)| block.captures_iter(&text).map(|found| found[1].to_owned()).collect::<Vec<_>>());
    let examples = [files("examples/manifests", "yaml"), files("examples/policies", "yaml")].concat();
    let project = Project::empty();
    for text in in_pages.chain(examples.into_iter().map(|(_, text)| text)).filter(|text| !is_workflow.is_match(text)) {
        let is_manifest = text.lines().any(|line| line == "nodes:");
        project.write(".paraph/policy.yaml", if is_manifest { "" } else { &text });
        project.write("job.yaml", if is_manifest { &text } else { "{name: job, nodes: [{id: a, command: b}]}" });
        let planned = project.paraph(&["plan", "job.yaml"]);
        assert_eq!(planned.code, 0, "{text}\n{}", planned.stderr);
    }
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let link = Regex::new(r"\]\(([^)#:]*)(?:#([^)]*))?\)").unwrap();
    for (page, text) in pages() {
        for found in link.captures_iter(&text) {
            let target = if found[1].is_empty() { page.clone() } else { page.parent().unwrap().join(&found[1]) };
            assert!(target.exists(), "{} links to {}", page.display(), &found[1]);
            if let Some(anchor) = found.get(2) {
                let slug = |heading: &str| {
                    heading
                        .trim_start_matches('#')
                        .trim()
                        .to_lowercase()
                        .replace(' ', "-")
                        .replace(['`', ',', ':', '.', '\''], "")
                };
                let has_heading = fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && slug(line) == anchor.as_str());
                assert!(has_heading, "{} links to {}", page.display(), &found[0]);
            }
        }
    }
}
