//! The protobuf encoding of OTLP.
//!
//! The field numbers are those of `opentelemetry/proto/trace/v1/trace.proto` and `common/v1/common.proto`.

use jiff::Timestamp;
use serde_json::Value;

use super::{Attributes, KIND_INTERNAL, SCOPE_NAME, STATUS_ERROR, Trace, TraceSpan};

// These are protobuf's wire types, which fill the low bits of a field's tag.
const VARINT: u8 = 0;
const FIXED_64: u8 = 1;
const LENGTH_DELIMITED: u8 = 2;
const WIRE_TYPE_BITS: u8 = 3;

/// Encodes some of a trace's spans as an `ExportTraceServiceRequest`.
pub fn request(trace: &Trace, spans: &[TraceSpan]) -> Vec<u8> {
    let resource = ProtobufMessage::default().attributes(1, &trace.resource);
    let scope = ProtobufMessage::default().bytes(1, SCOPE_NAME);
    let mut scope_spans = ProtobufMessage::default().bytes(1, scope.0);
    for one in spans {
        scope_spans = scope_spans.bytes(2, span(trace, one).0);
    }
    let resource_spans = ProtobufMessage::default().bytes(1, resource.0).bytes(2, scope_spans.0);
    ProtobufMessage::default().bytes(1, resource_spans.0).0
}

fn span(trace: &Trace, TraceSpan { id, parent, content }: &TraceSpan) -> ProtobufMessage {
    let nanoseconds = |time: Timestamp| u64::try_from(time.as_nanosecond()).unwrap_or(0);
    let status = match &content.error {
        Some(error) => ProtobufMessage::default().bytes(2, error).integer(3, STATUS_ERROR.into()),
        None => ProtobufMessage::default(),
    };
    let mut span = ProtobufMessage::default().bytes(1, trace.id).bytes(2, id);
    if let Some(parent) = parent {
        span = span.bytes(4, parent);
    }
    span.bytes(5, &content.name)
        .integer(6, KIND_INTERNAL.into())
        .fixed_64(7, nanoseconds(content.start))
        .fixed_64(8, nanoseconds(content.end))
        .attributes(9, &content.attributes)
        .bytes(15, status.0)
}

fn any_value(value: &Value) -> ProtobufMessage {
    let message = ProtobufMessage::default();
    if let Some(boolean) = value.as_bool() {
        message.integer(2, boolean.into())
    } else if let Some(integer) = value.as_u64() {
        message.integer(3, integer)
    } else if let Some(double) = value.as_f64() {
        message.fixed_64(4, double.to_bits())
    } else {
        message.bytes(1, value.as_str().unwrap_or_default())
    }
}

/// An encoded message, to which each method appends a field. A field's number must be below 16, to fit in one byte.
#[derive(Default)]
struct ProtobufMessage(Vec<u8>);

impl ProtobufMessage {
    fn integer(mut self, field: u8, value: u64) -> Self {
        self.push_tag(field, VARINT);
        self.push_varint(value);
        self
    }

    fn fixed_64(mut self, field: u8, value: u64) -> Self {
        self.push_tag(field, FIXED_64);
        self.0.extend(value.to_le_bytes());
        self
    }

    /// Appends a string, some bytes or another message, all of which are encoded alike.
    fn bytes(mut self, field: u8, bytes: impl AsRef<[u8]>) -> Self {
        self.push_tag(field, LENGTH_DELIMITED);
        self.push_varint(bytes.as_ref().len() as u64);
        self.0.extend(bytes.as_ref());
        self
    }

    /// Appends a `KeyValue` for each attribute.
    fn attributes(mut self, field: u8, attributes: &Attributes) -> Self {
        for (key, value) in attributes {
            let pair = Self::default().bytes(1, key).bytes(2, any_value(value).0);
            self = self.bytes(field, pair.0);
        }
        self
    }

    fn push_tag(&mut self, field: u8, wire_type: u8) {
        self.0.push(field << WIRE_TYPE_BITS | wire_type);
    }

    /// Appends a number, seven bits to a byte. The high bit of a byte says that another follows.
    fn push_varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }
}
