//! Manifests and policies in other programs' hands.

use crate::support::{Output, Project};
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
