//! RFC 3161 timestamps: the request, and the parts of a response that say who vouched for which digest, and when.

use std::time::Duration;

use der::asn1::{AnyRef, ObjectIdentifier, OctetStringRef};
use der::{Decode, Reader, SliceReader};
use jiff::Timestamp;
use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{CertificateDer, UnixTime};
use sha2::{Digest as _, Sha256, Sha384, Sha512};
use webpki::{ALL_VERIFICATION_ALGS, EndEntityCert, KeyUsage};

use crate::key::tidy_pem;
use crate::{Digest, ParseError, Refusal};

const MAX_CERTIFICATES: usize = 16;

const SHA256: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.16.840.1.101.3.4.2.1");
const SHA384: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.16.840.1.101.3.4.2.2");
const SHA512: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.16.840.1.101.3.4.2.3");
const MESSAGE_DIGEST: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.9.4");
const TST_INFO: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.9.16.1.4");
static TIME_STAMPING: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.5.5.7.3.8");

/// The DER tag of a `SET`.
const SET_TAG: u8 = 0x31;
/// The DER tag `[0]`, under which `SignedData` holds its certificates.
const CERTIFICATES_TAG: u8 = 0xa0;

/// Writes a `TimeStampReq` for the digest of a receipt, which also asks for the authority's certificate.
///
/// A receipt is unique, so the request needs no nonce.
pub fn request(receipt: &Digest) -> Vec<u8> {
    const HEADER_AND_VERSION: &[u8] = b"\x30\x39\x02\x01\x01";
    const BEFORE_ALGORITHM: &[u8] = b"\x30\x31\x30\x0d\x06\x09";
    const BEFORE_DIGEST: &[u8] = b"\x05\x00\x04\x20";
    const WANTS_CERTIFICATE: &[u8] = b"\x01\x01\xff";
    // A `Digest` is always valid hex.
    let digest = hex::decode(receipt.as_str()).unwrap_or_default();
    [HEADER_AND_VERSION, BEFORE_ALGORITHM, SHA256.as_bytes(), BEFORE_DIGEST, &digest, WANTS_CERTIFICATE].concat()
}

/// Checks that a `TimeStampResp` is a sound timestamp of this receipt. It does not check who the authority is.
pub fn check_response(response: &[u8], receipt: &Digest) -> Result<(), Refusal> {
    TimestampToken::open(response, receipt)?;
    Ok(())
}

/// The timestamp authorities that a reader trusts, by their own certificates or by those of their issuers.
#[derive(Debug, Clone)]
pub struct Authorities(Vec<CertificateDer<'static>>);

impl Authorities {
    /// Reads every certificate in some PEM text. There must be at least one.
    pub fn parse(text: &str) -> Result<Self, ParseError> {
        let certificates: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(tidy_pem(text).as_bytes()).collect();
        match certificates {
            Ok(certificates) if !certificates.is_empty() => Ok(Self(certificates)),
            _ => Err(ParseError::NotACertificate),
        }
    }
}

/// A timestamp of one receipt, signed by a certificate that it carries. That certificate may be anybody's.
pub(crate) struct TimestampToken<'a> {
    pub time: Timestamp,
    signer: CertificateDer<'a>,
    certificates: Vec<CertificateDer<'a>>,
}

impl<'a> TimestampToken<'a> {
    pub fn open(response: &'a [u8], receipt: &Digest) -> Result<Self, Refusal> {
        let Some(response) = TimestampResponse::parse(response) else {
            return Err(rejection!("it is not a granted RFC 3161 timestamp"));
        };
        require!(
            hex::encode(response.imprint) == receipt.as_str(),
            "it is the timestamp of something other than this receipt"
        );
        let Some(signer) = response.certificates.iter().find(|certificate| response.is_signed_by(certificate)) else {
            return Err(rejection!("its signature does not hold"));
        };
        Ok(Self { time: response.time, signer: signer.clone(), certificates: response.certificates })
    }

    /// Tells whether the signer is trusted, or a trusted issuer had certified it for timestamping at the stamped time.
    pub fn is_from(&self, Authorities(trusted): &Authorities) -> bool {
        if trusted.contains(&self.signer) {
            return true;
        }
        let Ok(signer) = EndEntityCert::try_from(&self.signer) else { return false };
        let anchors: Vec<_> = trusted.iter().filter_map(|root| webpki::anchor_from_trusted_cert(root).ok()).collect();
        let time = UnixTime::since_unix_epoch(Duration::from_secs(self.time.as_second().try_into().unwrap_or(0)));
        let usage = KeyUsage::required(TIME_STAMPING.as_bytes());
        signer.verify_for_usage(ALL_VERIFICATION_ALGS, &anchors, &self.certificates, time, usage, None, None).is_ok()
    }
}

/// The parts of a response that matter, before its signature is checked.
struct TimestampResponse<'a> {
    imprint: &'a [u8],
    time: Timestamp,
    /// The attributes that are signed. They hold a digest that covers the two fields above.
    signed_attributes: Vec<u8>,
    signature: &'a [u8],
    certificates: Vec<CertificateDer<'a>>,
}

impl<'a> TimestampResponse<'a> {
    /// Reads a `TimeStampResp` of RFC 3161, section 2.4.2, around the `SignedData` of RFC 5652, section 5.
    fn parse(response: &'a [u8]) -> Option<Self> {
        let [_status, token] = members(response)?[..] else { return None };
        let signed_data = members(typed_value(token)?)?;
        let [_version, _algorithms, content, ref optional @ .., signers] = signed_data[..] else { return None };
        let certificates = members(optional.iter().find(|field| field.first() == Some(&CERTIFICATES_TAG))?)?;
        let [signer] = members(signers)?[..] else { return None };
        let [_version, _id, hash, attributes, _algorithm, signature, ..] = members(signer)?[..] else { return None };

        let info = octets(typed_value(content)?)?;
        let info_digest = match type_of(hash)? {
            SHA256 => Sha256::digest(info).to_vec(),
            SHA384 => Sha384::digest(info).to_vec(),
            SHA512 => Sha512::digest(info).to_vec(),
            _ => return None,
        };
        let signed_digest = members(attributes)?.into_iter().find(|field| type_of(field) == Some(MESSAGE_DIGEST))?;
        if type_of(content)? != TST_INFO || octets(typed_value(signed_digest)?)? != info_digest {
            return None;
        }

        let [_version, _policy, imprint, _serial, time, ..] = members(info)?[..] else { return None };
        if type_of(member(imprint, 0)?)? != SHA256 {
            return None;
        }
        Some(Self {
            imprint: octets(member(imprint, 1)?)?,
            time: generalized_time(time)?,
            // The attributes are stored under an implicit tag, but signed under that of a set.
            signed_attributes: [&[SET_TAG], attributes.get(1..)?].concat(),
            signature: octets(signature)?,
            certificates: certificates.into_iter().take(MAX_CERTIFICATES).map(CertificateDer::from).collect(),
        })
    }

    fn is_signed_by(&self, certificate: &CertificateDer) -> bool {
        let Ok(key) = EndEntityCert::try_from(certificate) else { return false };
        ALL_VERIFICATION_ALGS
            .iter()
            .any(|algorithm| key.verify_signature(*algorithm, &self.signed_attributes, self.signature).is_ok())
    }
}

/// Splits a constructed DER value into the encoded values inside it.
fn members(encoded: &[u8]) -> Option<Vec<&[u8]>> {
    let mut reader = SliceReader::new(AnyRef::from_der(encoded).ok()?.value()).ok()?;
    let mut members = Vec::new();
    while !reader.is_finished() {
        members.push(reader.tlv_bytes().ok()?);
    }
    Some(members)
}

fn member(encoded: &[u8], index: usize) -> Option<&[u8]> {
    members(encoded)?.get(index).copied()
}

/// Reads the identifier with which a sequence names its type, in its first member.
fn type_of(encoded: &[u8]) -> Option<ObjectIdentifier> {
    ObjectIdentifier::from_der(member(encoded, 0)?).ok()
}

/// Unwraps the value that follows the type of a sequence, inside an explicit tag or a set.
fn typed_value(encoded: &[u8]) -> Option<&[u8]> {
    member(member(encoded, 1)?, 0)
}

fn octets(encoded: &[u8]) -> Option<&[u8]> {
    <&OctetStringRef>::from_der(encoded).ok().map(OctetStringRef::as_bytes)
}

/// Reads a `GeneralizedTime` to the second.
fn generalized_time(encoded: &[u8]) -> Option<Timestamp> {
    let digits = AnyRef::from_der(encoded).ok()?.value().get(.."YYYYMMDDhhmmss".len())?;
    let time = jiff::civil::DateTime::strptime("%Y%m%d%H%M%S", digits).ok()?;
    jiff::tz::Offset::UTC.to_timestamp(time).ok()
}
