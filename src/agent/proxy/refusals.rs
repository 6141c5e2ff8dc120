//! Tells the errors of a provider that another try cannot cure: a refused key, and an empty account.

use http::StatusCode;
use serde_json::Value;

use crate::agent::budget::says_account_is_empty;
use crate::agent::report::one_line;
use crate::event::{Failure, Reason};
use crate::plan::Api;

/// Providers give an error one of these types or codes when the key is at fault.
const KEY_FAULTS: [&str; 4] = ["authentication_error", "invalid_api_key", "UNAUTHENTICATED", "PERMISSION_DENIED"];

/// Describes the failure of the whole call, if an error means that. An error inside a stream has no `status`.
pub fn lasting_failure(api: Api, status: Option<StatusCode>, body: &Value) -> Option<Failure> {
    // Gemini puts the error of a stream in a list.
    let body = body.get(0).unwrap_or(body);
    let error = body.get("error").filter(|error| !error.is_null()).unwrap_or(body);
    let said = error["message"].as_str().or(error.as_str()).map_or_else(|| error.to_string(), str::to_owned);
    let labels = ["type", "code", "status"].map(|key| error[key].as_str().unwrap_or_default());
    let status = status.map(|status| u64::from(status.as_u16())).or(error["code"].as_u64());
    let describe = |what: &str| match status {
        Some(status) => format!("the model provider {what} ({status}): {}", one_line(&said)),
        None => format!("the model provider {what}: {}", one_line(&said)),
    };

    if status == Some(402) || says_account_is_empty(&said) || labels.into_iter().any(says_account_is_empty) {
        let hint = "add credit or raise the limit at the provider, and resume the run".to_owned();
        return Some(Failure::new(Reason::Budget, describe("says that the account is empty")).with_hint(Some(hint)));
    }
    let is_key_refused = match (api, status) {
        (_, Some(401)) | (Api::Gemini, Some(403)) => true,
        // Gemini answers a wrong key with 400.
        (_, Some(400)) if body.to_string().contains("API_KEY_INVALID") => true,
        _ => labels.iter().any(|label| KEY_FAULTS.contains(label)),
    };
    is_key_refused.then(|| Failure::new(Reason::Auth, describe("refused the key")))
}
