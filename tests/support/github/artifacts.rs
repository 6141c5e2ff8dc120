//! The artifact service and the blob store behind it. Unlike act's, it checks names, sizes and digests.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Request, State, refuse, reply};

#[derive(Clone, Default)]
pub struct Artifact {
    pub name: String,
    pub zip: Vec<u8>,
    /// Until then nobody sees it.
    pub finalized: bool,
    /// The backend ids of the attempt and of the job that uploaded it.
    run: String,
    job: String,
    blocks: BTreeMap<String, Vec<u8>>,
}

/// Each attempt of a workflow run has a backend id of its own.
pub fn runtime_token(run: &str, job: &str) -> String {
    let claims = json!({"scp": format!("Actions.GenericRead:0 Actions.Results:{run}:{job}")});
    format!("e30.{}.dummy", URL_SAFE_NO_PAD.encode(claims.to_string()))
}

pub fn serve(state: &mut State, request: &Request) -> Response {
    let last = request.path.rsplit('/').next().unwrap();
    if request.path.starts_with("/blobs/") {
        return blob(&mut state.artifacts[last.parse::<usize>().unwrap()], request);
    }
    let body = request.json();
    let (name, job) =
        (body["name"].as_str().unwrap_or_default(), body["workflow_job_run_backend_id"].as_str().unwrap());
    let run = body["workflow_run_backend_id"].as_str().unwrap();
    let is_own_job = request.header("authorization") == format!("Bearer {}", runtime_token(run, job));
    if !is_own_job && last != "GetSignedArtifactURL" {
        return refuse(401, "unauthenticated");
    }
    let index = state.artifacts.iter().position(|artifact| artifact.name == name);
    let url = |index: usize| format!("{}/blobs/{index}?sig=dummy-signature", state.url);
    match (last, index) {
        ("CreateArtifact", Some(_)) => {
            reply(409, json!({"code": "already_exists", "msg": "an artifact with this name exists"}))
        }
        ("CreateArtifact", None)
            if body["version"] == 4 && !name.contains(['"', ':', '<', '>', '|', '*', '?', '\\', '/']) =>
        {
            let url = url(state.artifacts.len());
            state.artifacts.push(Artifact {
                name: name.to_owned(),
                run: run.to_owned(),
                job: job.to_owned(),
                ..Artifact::default()
            });
            reply(200, json!({"ok": true, "signed_upload_url": url}))
        }
        ("FinalizeArtifact", Some(index)) if !state.artifacts[index].finalized => {
            let artifact = &mut state.artifacts[index];
            let (size, hash) = (artifact.zip.len().to_string(), hex::encode(Sha256::digest(&artifact.zip)));
            artifact.finalized = body["size"] == size && body["hash"] == format!("sha256:{hash}");
            reply(200, json!({"ok": artifact.finalized, "artifact_id": (900 + index).to_string()}))
        }
        ("ListArtifacts", _) => {
            let listed =
                state.artifacts.iter().zip(900..).filter(|(artifact, _)| artifact.finalized).map(|(artifact, id)| {
                    json!({
                        "name": artifact.name, "database_id": id.to_string(),
                        "workflow_run_backend_id": artifact.run, "workflow_job_run_backend_id": artifact.job,
                    })
                });
            reply(200, json!({"artifacts": listed.collect::<Vec<_>>()}))
        }
        ("GetSignedArtifactURL", Some(index))
            if state.artifacts[index].run == run && state.artifacts[index].job == job =>
        {
            reply(200, json!({"signed_url": url(index)}))
        }
        _ => refuse(400, "invalid_argument"),
    }
}

fn blob(artifact: &mut Artifact, request: &Request) -> Response {
    if !request.query.contains_key("sig") || !request.header("authorization").is_empty() {
        return refuse(403, "a signed URL takes no other credentials");
    }
    match (request.method.as_str(), request.query.get("comp").map(String::as_str)) {
        ("GET", None) => return artifact.zip.clone().into_response(),
        ("PUT", Some("block")) => drop(artifact.blocks.insert(request.query["blockid"].clone(), request.body.to_vec())),
        ("PUT", Some("blocklist")) => {
            let list = roxmltree::Document::parse(str::from_utf8(&request.body).unwrap()).unwrap();
            let ids = list.descendants().filter(|node| node.has_tag_name("Latest"));
            artifact.zip = ids.flat_map(|id| artifact.blocks[id.text().unwrap()].clone()).collect();
        }
        _ => return refuse(400, "not a request of the blob store"),
    }
    StatusCode::CREATED.into_response()
}
