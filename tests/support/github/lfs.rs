//! The batch API of Git LFS, with its basic transfers.

use axum::http::Method;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::{Request, State, git, refuse, reply};

pub fn serve(state: &mut State, request: &Request, action: &str) -> Response {
    if request.header("authorization") != git::credentials() {
        return refuse(401, "Bad credentials");
    }
    if let Some(oid) = action.strip_prefix("files/") {
        if request.method == Method::PUT {
            state.lfs_files.insert(oid.to_owned(), request.body.to_vec());
        }
        return state.lfs_files[oid].clone().into_response();
    }
    if action != "objects/batch" {
        return refuse(404, "Not Found");
    }
    let batch = request.json();
    let operation = batch["operation"].as_str().unwrap();
    let mut objects: Vec<Value> = batch["objects"].as_array().unwrap().clone();
    for object in &mut objects {
        let oid = object["oid"].as_str().unwrap().to_owned();
        let href = format!("{}{}", state.url, request.path.replace(action, &format!("files/{oid}")));
        match (operation, state.lfs_files.contains_key(&oid)) {
            ("download", false) => object["error"] = json!({"code": 404, "message": "Object does not exist"}),
            ("upload", true) => {}
            _ => object["actions"] = json!({operation: {"href": href}}),
        }
    }
    reply(200, json!({"objects": objects}))
}
