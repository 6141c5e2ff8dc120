//! The JSON encoding of OTLP, in which ids are hex and 64-bit integers are strings.

use serde_json::{Value, json};

use super::{Attributes, KIND_INTERNAL, SCOPE_NAME, STATUS_ERROR, Trace, TraceSpan};

/// Encodes some of a trace's spans as an `ExportTraceServiceRequest`.
pub fn request(trace: &Trace, spans: &[TraceSpan]) -> Vec<u8> {
    let spans: Value = spans.iter().map(|one| span(trace, one)).collect();
    let request = json!({"resourceSpans": [{
        "resource": {"attributes": attributes(&trace.resource)},
        "scopeSpans": [{"scope": {"name": SCOPE_NAME}, "spans": spans}],
    }]});
    request.to_string().into_bytes()
}

fn span(trace: &Trace, TraceSpan { id, parent, content }: &TraceSpan) -> Value {
    let status = match &content.error {
        Some(error) => json!({"code": STATUS_ERROR, "message": error}),
        None => json!({}),
    };
    json!({
        "traceId": hex::encode(trace.id),
        "spanId": hex::encode(id),
        "parentSpanId": parent.map(hex::encode).unwrap_or_default(),
        "name": content.name,
        "kind": KIND_INTERNAL,
        "startTimeUnixNano": content.start.as_nanosecond().to_string(),
        "endTimeUnixNano": content.end.as_nanosecond().to_string(),
        "attributes": attributes(&content.attributes),
        "status": status,
    })
}

fn attributes(attributes: &Attributes) -> Value {
    attributes.iter().map(|(key, value)| json!({"key": key, "value": any_value(value)})).collect()
}

fn any_value(value: &Value) -> Value {
    match value {
        Value::Bool(_) => json!({"boolValue": value}),
        Value::Number(number) if number.is_u64() => json!({"intValue": number.to_string()}),
        Value::Number(_) => json!({"doubleValue": value}),
        _ => json!({"stringValue": value}),
    }
}
