//! The API for git's own objects, on the hosted repository. Real git works out every id.

use axum::response::Response;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::git::hosted;
use super::{State, refuse, reply};

pub fn serve(state: &State, method: &str, parts: &[&str], body: &Value) -> Option<Response> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let git = |arguments: &[&str], input: &[u8]| hosted(state, arguments, input);
    let store = |kind: &str, bytes: &[u8]| git(&["hash-object", "-w", "-t", kind, "--stdin"], bytes).unwrap();
    Some(match (method, parts) {
        ("POST", ["blobs"]) => {
            reply(201, json!({"sha": store("blob", &STANDARD.decode(text(&body["content"])).unwrap())}))
        }
        ("POST", ["trees"]) => {
            git(&["read-tree", &text(&body["base_tree"])], b"")?;
            let mut lines = String::new();
            for entry in body["tree"].as_array()? {
                let stored = entry["content"].as_str().map(|content| store("blob", content.as_bytes()));
                lines += &match stored.as_deref().or(entry["sha"].as_str()) {
                    Some(id) => format!("{} {id}\t{}\0", text(&entry["mode"]), text(&entry["path"])),
                    None => format!("0 {}\t{}\0", "0".repeat(40), text(&entry["path"])),
                };
            }
            git(&["update-index", "-z", "--index-info"], lines.as_bytes())?;
            reply(201, json!({"sha": git(&["write-tree"], b"")?}))
        }
        ("POST", ["commits"]) => {
            let is_signed = !state.token_is_personal && body["author"].is_null() && body["committer"].is_null();
            let commit = format!(
                "tree {}\nparent {}\nauthor github-actions[bot] <bot@example.com> 1767261600 +0000\n\
                 committer GitHub <noreply@example.com> 1767261600 +0000\n{}\n{}",
                text(&body["tree"]),
                text(&body["parents"][0]),
                if is_signed { "gpgsig dummy\n" } else { "" },
                text(&body["message"]),
            );
            reply(201, json!({"sha": store("commit", commit.as_bytes()), "verification": {"verified": is_signed}}))
        }
        ("POST", ["refs"]) => match git(&["update-ref", &text(&body["ref"]), &text(&body["sha"]), ""], b"") {
            Some(_) => reply(201, json!({})),
            None => refuse(422, "Reference already exists"),
        },
        ("PATCH", ["refs", ..]) => {
            let (name, commit) = (parts.join("/"), text(&body["sha"]));
            if body["force"] != true && git(&["merge-base", "--is-ancestor", &name, &commit], b"").is_none() {
                return Some(refuse(422, "Update is not a fast forward"));
            }
            git(&["update-ref", &name, &commit], b"")?;
            reply(200, json!({}))
        }
        _ => return None,
    })
}
