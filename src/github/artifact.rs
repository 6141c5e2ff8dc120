//! Uploads and downloads the artifacts of the current workflow run.
//!
//! Their service is not part of the REST API, so this follows GitHub's own client.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use reqwest::{StatusCode, Url};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;
use zip::write::SimpleFileOptions;

use super::api::GitHubApi;
use super::download;
use super::retry::{ApiError, Retry};
use crate::process::variable;

const SERVICE: &str = "/twirp/github.actions.results.api.v1.ArtifactService/";
const BLOCK_BYTES: u64 = 8 << 20;
const BLOCK_TIMEOUT: Duration = Duration::from_secs(120);
/// How many names are tried for one artifact.
const MOST_NAMES: u32 = 6;
/// A file of this size or more is written with the 64-bit fields of the zip format.
const LARGE_FILE_BYTES: u64 = 1 << 31;

/// A connection to the artifact service.
pub struct Artifacts<'a> {
    api: &'a GitHubApi,
    retry: Retry,
    service: Url,
    token: String,
    ids: BackendIds,
}

/// The ids by which the service knows one attempt of a workflow run, and one job in it.
#[derive(Clone)]
struct BackendIds {
    run: String,
    job: String,
}

/// What the service is told of an uploaded zip file, so that it can check it.
struct UploadedZip {
    size: usize,
    hash: String,
}

#[derive(Clone)]
pub struct Artifact {
    pub name: String,
    pub id: String,
    /// Who uploaded it. After "Re-run failed jobs", both ids can differ from this job's.
    uploader: BackendIds,
}

impl<'a> Artifacts<'a> {
    pub fn connect(api: &'a GitHubApi) -> Result<Self> {
        let (url, token) = variable("ACTIONS_RESULTS_URL")
            .zip(variable("ACTIONS_RUNTIME_TOKEN"))
            .context("this job has no artifact service (a `run:` step gets none, nor does GitHub Enterprise Server)")?;
        let ids = backend_ids(&token).context("ACTIONS_RUNTIME_TOKEN does not name this run and job")?;
        let service = Url::parse(&url).and_then(|url| url.join(SERVICE)).context("ACTIONS_RESULTS_URL is not a URL")?;
        Ok(Self { api, retry: Retry::default(), service, token, ids })
    }

    /// Uploads a directory as a zip file. The artifact's name gets a number at its end if `name` is taken.
    pub fn upload(&self, directory: &Path, name: &str) -> Result<Artifact> {
        let archive = zip(directory).with_context(|| format!("cannot zip {}", directory.display()))?;
        self.upload_zip(archive, name)
    }

    pub fn upload_zip(&self, archive: File, name: &str) -> Result<Artifact> {
        let (name, url) = self.create(name)?;
        let uploaded = self.put_blocks(archive, &url)?;
        let id = self.finalize(&name, &uploaded)?;
        ensure!(!id.is_empty(), "the service did not accept it");
        Ok(Artifact { name, id, uploader: self.ids.clone() })
    }

    /// Sends a file block by block, and then the list that joins the blocks into one blob.
    fn put_blocks(&self, mut archive: File, url: &Url) -> Result<UploadedZip> {
        let mut hash = Sha256::new();
        let mut size = 0;
        let mut list = String::new();
        loop {
            let mut block = Vec::new();
            if (&mut archive).take(BLOCK_BYTES).read_to_end(&mut block)? == 0 {
                break;
            }
            // The ids of one blob's blocks must be equally long.
            let id = STANDARD.encode(format!("{size:018}"));
            self.put(url, &[("comp", "block"), ("blockid", &id)], &block)?;
            hash.update(&block);
            size += block.len();
            list += &format!("<Latest>{id}</Latest>");
        }
        let list = format!(r#"<?xml version="1.0" encoding="utf-8"?><BlockList>{list}</BlockList>"#);
        self.put(url, &[("comp", "blocklist")], list.as_bytes())?;
        Ok(UploadedZip { size, hash: format!("sha256:{}", hex::encode(hash.finalize())) })
    }

    /// Makes an uploaded artifact visible, and returns its id.
    fn finalize(&self, name: &str, uploaded: &UploadedZip) -> Result<String, ApiError> {
        let send = || {
            let request = json!({"name": name, "size": uploaded.size.to_string(), "hash": uploaded.hash});
            Ok(field(&self.call("FinalizeArtifact", request)?, "artifact_id", "artifactId"))
        };
        let look = || Ok(self.list_once()?.into_iter().find(|found| found.name == name).map(|found| found.id));
        self.retry.once(send, look)
    }

    /// Reserves a name, and returns it with the address to upload to.
    ///
    /// A lost reply leaves its name taken, by an artifact that nobody will see. Then the next name is tried.
    fn create(&self, wanted: &str) -> Result<(String, Url)> {
        let mut number = 1;
        loop {
            let name = if number == 1 { wanted.to_owned() } else { format!("{wanted}-{number}") };
            match self.retry.repeat(|| self.call("CreateArtifact", json!({"name": name, "version": 4}))) {
                Err(error) if error.has_status(StatusCode::CONFLICT) && number < MOST_NAMES => number += 1,
                reply => {
                    let url = field(&reply?, "signed_upload_url", "signedUploadUrl");
                    return Ok((name, url.parse().context("the service gave no address to upload to")?));
                }
            }
        }
    }

    pub fn list(&self) -> Result<Vec<Artifact>, ApiError> {
        self.retry.repeat(|| self.list_once())
    }

    fn list_once(&self) -> Result<Vec<Artifact>, ApiError> {
        let describe = |item: &Value| Artifact {
            name: field(item, "name", "name"),
            id: field(item, "database_id", "databaseId"),
            uploader: BackendIds {
                run: field(item, "workflow_run_backend_id", "workflowRunBackendId"),
                job: field(item, "workflow_job_run_backend_id", "workflowJobRunBackendId"),
            },
        };
        let reply = self.call("ListArtifacts", json!({}))?;
        Ok(reply["artifacts"].as_array().into_iter().flatten().map(describe).collect())
    }

    pub fn download(&self, artifact: &Artifact, to: &Path) -> Result<()> {
        let BackendIds { run, job } = &artifact.uploader;
        let request =
            json!({"name": artifact.name, "workflow_run_backend_id": run, "workflow_job_run_backend_id": job});
        let reply = self.retry.repeat(|| self.call("GetSignedArtifactURL", request.clone()))?;
        let url: Url =
            field(&reply, "signed_url", "signedUrl").parse().context("the service gave no address for it")?;
        Ok(self.retry.repeat(|| download::from_signed_address(self.api, &url, to))?)
    }

    /// Calls a method of the service once. The call is about this run and this job, unless `body` names others.
    fn call(&self, method: &str, mut body: Value) -> Result<Value, ApiError> {
        for (name, id) in [("workflow_run_backend_id", &self.ids.run), ("workflow_job_run_backend_id", &self.ids.job)] {
            if body[name].as_str().is_none_or(str::is_empty) {
                body[name] = json!(id);
            }
        }
        let request = self.api.http.post(format!("{}{method}", self.service)).bearer_auth(&self.token).json(&body);
        self.api.runtime.block_on(self.api.send_raw(request)?.json()).map_err(|error| ApiError::no_reply(&error))
    }

    fn put(&self, url: &Url, query: &[(&str, &str)], bytes: &[u8]) -> Result<(), ApiError> {
        let mut url = url.clone();
        url.query_pairs_mut().extend_pairs(query);
        let request = || self.api.http.put(url.clone()).timeout(BLOCK_TIMEOUT).body(bytes.to_vec());
        self.retry.repeat(|| self.api.send_raw(request()))?;
        Ok(())
    }
}

/// Reads the ids from the token's `Actions.Results:<run>:<job>` scope.
fn backend_ids(token: &str) -> Option<BackendIds> {
    let claims = URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    let claims: Value = serde_json::from_slice(&claims).ok()?;
    let scope = claims["scp"].as_str()?.split(' ').find_map(|scope| scope.strip_prefix("Actions.Results:"))?;
    let (run, job) = scope.split_once(':')?;
    Some(BackendIds { run: run.to_owned(), job: job.to_owned() })
}

/// Reads a field of a reply as text. Protobuf's JSON allows both spellings of a name, and an id as text or as a number.
fn field(reply: &Value, snake_case: &str, camel_case: &str) -> String {
    match reply.get(snake_case).or(reply.get(camel_case)) {
        Some(Value::String(text)) => text.clone(),
        Some(Value::Number(number)) => number.to_string(),
        _ => String::new(),
    }
}

fn zip(directory: &Path) -> Result<File> {
    let mut archive = zip::ZipWriter::new(tempfile::tempfile()?);
    for entry in WalkDir::new(directory).sort_by_file_name() {
        let entry = entry?;
        if entry.file_type().is_file() {
            let options = SimpleFileOptions::default().large_file(entry.metadata()?.len() >= LARGE_FILE_BYTES);
            archive.start_file(entry.path().strip_prefix(directory)?.display(), options)?;
            io::copy(&mut File::open(entry.path())?, &mut archive)?;
        }
    }
    let mut file = archive.finish()?;
    file.rewind()?;
    Ok(file)
}
