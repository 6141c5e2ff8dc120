//! What a child's home holds of the user's version managers. The interop suite runs the managers themselves.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::Project;

fn write_script(project: &Project, path: &str, text: &str) {
    let script = project.write(path, format!("#!/bin/sh\n{text}\n"));
    fs::set_permissions(script, PermissionsExt::from_mode(0o755)).unwrap();
}

fn output_of(project: &Project, command: &str) -> String {
    project.run(&[&format!("id: look, command: '{command}'")], &[], 0).output("look")
}

#[test]
fn each_managers_shim_finds_the_users_tools_wherever_they_are_kept() {
    let places = [
        ("ASDF_DATA_DIR", ".asdf", None),
        ("VOLTA_HOME", ".volta", None),
        ("NODENV_ROOT", ".nodenv", None),
        ("NVM_DIR", ".config/nvm", Some(("NVM_DIR", ".config/nvm"))),
        ("MISE_DATA_DIR", "data/mise", Some(("XDG_DATA_HOME", "data"))),
    ];
    for (variable, directory, moved_by) in places {
        let mut project = Project::new();
        let home = project.env["HOME"].clone();
        write_script(
            &project,
            &format!("../home/{directory}/shims/tool"),
            &format!("exec ${variable}/installs/tool/1/run"),
        );
        write_script(&project, &format!("../home/{directory}/installs/tool/1/run"), "echo found");
        project.set_env("PATH", format!("{home}/{directory}/shims:{}", project.env["PATH"]));
        if let Some((name, place)) = moved_by {
            project.set_env(name, format!("{home}/{place}"));
        }

        assert_eq!(output_of(&project, "tool"), "found\n", "{variable}");
    }
}

#[test]
fn a_child_installs_beside_the_users_versions_and_cannot_change_them() {
    let project = Project::new();
    let users = project.write("../home/.asdf/installs/tool/1/run", "the user's\n");
    symlink("./1", project.root.join("home/.asdf/installs/tool/latest")).unwrap();
    project.write("../home/.tool-versions", "tool 1\n");
    let install = "cd $ASDF_DATA_DIR/installs/tool; mkdir 2; echo spoilt > 1/run; ls; cat latest/run ~/.tool-versions";

    assert_eq!(output_of(&project, install), "1\n2\nlatest\nthe user's\ntool 1\n");

    assert_eq!(fs::read_to_string(users).unwrap(), "the user's\n");
    assert!(!project.root.join("home/.asdf/installs/tool/2").exists());
}

#[test]
fn of_mises_global_settings_a_child_gets_the_versions_and_no_credential() {
    let project = Project::new();
    project.write("../home/.local/share/mise/installs/tool/1/run", "");
    let settings =
        "\u{feff}[tools]\r\ntool = '1'\r\n[env]\r\nKEY = 'hunter2'\r\n[settings]\r\nsops.age_key = 'hunter2'\r\n";
    project.write("../home/.config/mise/config.toml", settings);
    project.write("../home/.config/mise/conf.d/more.toml", "[tools]\nother = '2'\ntool = '0'\n");
    project.write("../home/.config/mise/age.txt", "hunter2");

    let seen = output_of(&project, "cat ~/.config/mise/*");

    assert!(seen.contains("other = \"2\"\ntool = \"1\"\n") && !seen.contains("hunter2"), "{seen}");
}

#[test]
fn a_variable_that_names_the_whole_home_gives_a_child_none_of_it() {
    let mut project = Project::new();
    project.write("../home/.netrc", "hunter2");
    project.set_env("NVM_DIR", project.env["HOME"].clone());

    assert_eq!(output_of(&project, "find ~ -name .netrc; echo $NVM_DIR"), "\n");
}

#[test]
fn what_a_gate_installs_lasts_beside_the_users_versions_which_do_not() {
    // With no sandbox the caches are copied into the home, and with one they lie under it.
    for backend in ["none", "auto"] {
        let project = Project::new();
        project.write("../home/.cache/node/corepack/v1/pnpm/9/program", "the user's\n");
        let install = "cd $COREPACK_HOME/v1/pnpm; ls; cat */program; mkdir -p 10; echo cached > 10/program";
        project.policy(&format!("sandbox: {{backend: {backend}}}\ngates: {{tests: {{command: '{install}'}}}}"), &[]);
        let seen_by_the_gate = || {
            project.paraph(&["run", "--trust"]).exits(0);
            project.paraph(&["show", "--log", "tests"]).exits(0).stdout
        };
        assert_eq!(seen_by_the_gate(), "9\nthe user's\n");
        assert_eq!(seen_by_the_gate(), "10\n9\ncached\nthe user's\n");

        fs::rename(
            project.root.join("home/.cache/node/corepack/v1/pnpm/9"),
            project.root.join("home/.cache/node/corepack/v1/pnpm/10"),
        )
        .unwrap();
        project.policy(&format!("sandbox: {{backend: {backend}}}\ngates: {{tests: {{command: 'cd $COREPACK_HOME/v1/pnpm; ls; cat */program'}}}}"), &[]);
        assert_eq!(seen_by_the_gate(), "10\nthe user's\n");
    }
}
