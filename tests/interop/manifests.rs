//! Manifests and policies in other programs' hands.

use serde_json::{Value, json};

use crate::support::{Output, Project, assert_contains};
use crate::tool;

#[test]
fn every_manifest_that_bernstein_ships_loads_with_its_digest() {
    let project = Project::empty();
    let list = "import pathlib, bernstein\n\
        from bernstein.core.workflows.workflow_runner import spec_digest\n\
        from bernstein.core.workflows.workflow_spec import load_workflow_spec\n\
        for path in pathlib.Path(bernstein.__file__).parent.glob('_default_templates/workflows/*.yaml'):\n \
         print(spec_digest(load_workflow_spec(path)), path)";
    let listed = Output::of(project.command(tool("bernstein/bin/python")).args(["-c", list])).exits(0).stdout;
    assert_eq!(listed.lines().count(), 6);
    for (digest, path) in listed.lines().map(|line| line.split_once(' ').unwrap()) {
        assert_eq!(project.paraph(&["plan", path, "--json"]).exits(0).json()["spec_digest"], digest, "{path}");
    }
}

#[test]
fn an_editors_validator_accepts_the_examples_and_refuses_a_slip() {
    let check = "import json, pathlib, sys, jsonschema, yaml\n\
        for kind, pattern in [('manifest', 'examples/manifests/*'), ('manifest', 'src/cli/init/templates/*'), ('policy', 'examples/policies/*')]:\n \
         validator = jsonschema.Draft7Validator(json.load(open(f'schemas/{kind}.json')))\n \
         documents = [yaml.safe_load(path.read_text()) for path in pathlib.Path().glob(pattern)]\n \
         assert documents and not validator.is_valid({**documents[0], 'slip': 1})\n \
         for document in documents: validator.validate(document)";
    // Bernstein's environment has both libraries.
    Output::of(
        Project::empty()
            .command(tool("bernstein/bin/python"))
            .args(["-c", check])
            .current_dir(env!("CARGO_MANIFEST_DIR")),
    )
    .exits(0);
}

#[test]
fn every_plan_that_bernstein_ships_keeps_the_steps_order_and_signals_that_bernstein_reads_in_it() {
    let project = Project::empty();
    let list = "import json, pathlib, bernstein\n\
        from bernstein.core.planning.plan_loader import load_plan_from_yaml\n\
        paths = pathlib.Path(bernstein.__file__).parent.glob('_default_templates/plans/*.yaml')\n\
        read = lambda task: dict(title=task.title, description=task.description.strip(), role=task.role, \
            after=task.depends_on, files=task.owned_files, signals=[signal.value for signal in task.completion_signals])\n\
        print(json.dumps({str(path): [read(task) for task in load_plan_from_yaml(path)] for path in paths}))";
    let plans = Output::of(project.command(tool("bernstein/bin/python")).args(["-c", list])).exits(0).json();
    assert_eq!(plans.as_object().unwrap().len(), 5);
    let (mut signals, mut omissions) = (0, String::new());
    for (index, (path, steps)) in plans.as_object().unwrap().iter().enumerate() {
        let saved = format!("manifest-{index}.yaml");
        let plan = project.paraph(&["plan", path, "--json", "--output", &saved]).exits(0).json();
        let (nodes, steps) = (plan["nodes"].as_array().unwrap(), steps.as_array().unwrap());
        assert_eq!(nodes.len(), steps.len(), "{path}");
        let id_of = |title: &Value| &nodes[steps.iter().position(|step| step["title"] == *title).unwrap()]["id"];
        for (node, step) in nodes.iter().zip(steps) {
            let after: Vec<_> = step["after"].as_array().unwrap().iter().map(id_of).collect();
            assert_eq!((&node["depends_on"], &node["agent"]["role"]), (&json!(after), &step["role"]), "{path}");
            for text in step["files"].as_array().unwrap().iter().chain([&step["title"], &step["description"]]) {
                assert_contains(node["agent"]["prompt"].as_str().unwrap(), text.as_str().unwrap());
            }
            for signal in step["signals"].as_array().unwrap() {
                assert_contains(node["done_when"].as_str().unwrap(), signal.as_str().unwrap());
                signals += 1;
            }
        }
        omissions += &plan["not_carried_over"].to_string();
        assert_eq!(project.paraph(&["plan", &saved, "--json"]).exits(0).json()["spec_digest"], plan["spec_digest"]);
    }
    assert_eq!(signals, 15);
    assert_contains(&omissions, "`max_agents`");
    assert_contains(&omissions, "`.github/workflows/ci.yml`, which no change may touch");
    assert!(!omissions.contains("unknown field"), "{omissions}");
}
