//! RFC 3161 timestamps: the request, and the parts of a response that say who vouched for which digest, and when.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use der::asn1::{AnyRef, ObjectIdentifier, OctetStringRef};
use der::{Decode, Reader, SliceReader};
use jiff::Timestamp;
use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{CertificateDer, UnixTime};
use sha2::{Digest as _, Sha256, Sha384, Sha512};
use webpki::{ALL_VERIFICATION_ALGS, EndEntityCert, KeyUsage};

use crate::plan::Digest;

pub const MAX_BYTES: u64 = 1 << 20;
const MAX_CERTIFICATES: usize = 16;

const SHA256: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.16.840.1.101.3.4.2.1");
const SHA384: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.16.840.1.101.3.4.2.2");
const SHA512: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.16.840.1.101.3.4.2.3");
const MESSAGE_DIGEST: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.9.4");
const TST_INFO: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.9.16.1.4");
static TIME_STAMPING: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.5.5.7.3.8");

const SET: u8 = 0x31;
const FIRST_OPTIONAL: u8 = 0xa0;

/// A `TimeStampReq` that asks for the authority's certificate too. A receipt is unique, so it needs no nonce.
pub fn request(receipt: &Digest) -> Result<Vec<u8>> {
    let (version, wants_certificate) = (b"\x30\x39\x02\x01\x01", b"\x01\x01\xff");
    let imprint = [b"\x30\x31\x30\x0d\x06\x09", SHA256.as_bytes(), b"\x05\x00\x04\x20"].concat();
    Ok([&version[..], &imprint, &hex::decode(receipt.as_str())?, wants_certificate].concat())
}

/// Authorities that the user trusts: their own certificates, or those of their issuers.
pub struct Certificates(Vec<CertificateDer<'static>>);

impl Certificates {
    pub fn load(file: &Path) -> Result<Self> {
        let read = || {
            let text = super::keys::tidy(&String::from_utf8_lossy(&std::fs::read(file)?));
            let all =
                CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>().unwrap_or_default();
            ensure!(!all.is_empty(), "it holds no certificate in PEM form");
            Ok(Self(all))
        };
        read().with_context(|| format!("cannot use the certificate {}", file.display()))
    }
}

/// A timestamp of one receipt, signed by a certificate that it carries. Whether to trust that one is another matter.
pub struct Token<'a> {
    pub time: Timestamp,
    signer: CertificateDer<'a>,
    certificates: Vec<CertificateDer<'a>>,
}

impl<'a> Token<'a> {
    pub fn open(response: &'a [u8], receipt: &Digest) -> Result<Self, &'static str> {
        let parts = Parts::of(response).ok_or("it is not a granted RFC 3161 timestamp")?;
        if hex::encode(parts.imprint) != receipt.as_str() {
            return Err("it is the timestamp of something other than this receipt");
        }
        let has_signed = |certificate: &&CertificateDer| {
            EndEntityCert::try_from(*certificate).is_ok_and(|key| {
                let holds = |algorithm: &_| key.verify_signature(*algorithm, &parts.signed, parts.signature).is_ok();
                ALL_VERIFICATION_ALGS.iter().any(holds)
            })
        };
        let signer = parts.certificates.iter().find(has_signed).ok_or("its signature does not hold")?.clone();
        Ok(Self { time: parts.time, signer, certificates: parts.certificates })
    }

    /// The signer is one of these, or one of them had certified it for timestamping at the stamped time.
    pub fn is_from(&self, Certificates(trusted): &Certificates) -> bool {
        let anchors: Vec<_> = trusted.iter().filter_map(|root| webpki::anchor_from_trusted_cert(root).ok()).collect();
        let time = UnixTime::since_unix_epoch(Duration::from_secs(self.time.as_second().try_into().unwrap_or(0)));
        let usage = KeyUsage::required(TIME_STAMPING.as_bytes());
        trusted.contains(&self.signer)
            || EndEntityCert::try_from(&self.signer).is_ok_and(|signer| {
                signer
                    .verify_for_usage(ALL_VERIFICATION_ALGS, &anchors, &self.certificates, time, usage, None, None)
                    .is_ok()
            })
    }
}

struct Parts<'a> {
    imprint: &'a [u8],
    time: Timestamp,
    /// The signed attributes, which hold the digest of the two fields above.
    signed: Vec<u8>,
    signature: &'a [u8],
    certificates: Vec<CertificateDer<'a>>,
}

impl<'a> Parts<'a> {
    /// `TimeStampResp` of RFC 3161, section 2.4.2, around `SignedData` of RFC 5652, section 5.
    fn of(response: &'a [u8]) -> Option<Self> {
        let [_status, token] = members(response)?[..] else { return None };
        let signed_data = members(member(member(token, 1)?, 0)?)?;
        let [_version, _algorithms, content, ref optional @ .., signers] = signed_data[..] else { return None };
        let certificates = members(optional.iter().find(|field| field.first() == Some(&FIRST_OPTIONAL))?)?;
        let [signer] = members(signers)?[..] else { return None };
        let [_version, _id, hash, attributes, _algorithm, signature, ..] = members(signer)?[..] else { return None };

        let info = octets(member(member(content, 1)?, 0)?)?;
        let digest = match identifier(hash)? {
            SHA256 => Sha256::digest(info).to_vec(),
            SHA384 => Sha384::digest(info).to_vec(),
            SHA512 => Sha512::digest(info).to_vec(),
            _ => return None,
        };
        let stated = members(attributes)?.into_iter().find(|field| identifier(field) == Some(MESSAGE_DIGEST))?;
        let [_version, _policy, imprint, _serial, time, ..] = members(info)?[..] else { return None };
        let is_whole = identifier(content)? == TST_INFO
            && octets(member(member(stated, 1)?, 0)?)? == digest
            && identifier(member(imprint, 0)?)? == SHA256;
        let seconds = AnyRef::from_der(time).ok()?.value().get(..14)?;
        let time = jiff::civil::DateTime::strptime("%Y%m%d%H%M%S", seconds).ok()?;
        is_whole.then_some(Self {
            imprint: octets(member(imprint, 1)?)?,
            time: jiff::tz::Offset::UTC.to_timestamp(time).ok()?,
            // They are stored under an implicit tag, and signed under their own.
            signed: [&[SET], attributes.get(1..)?].concat(),
            signature: octets(signature)?,
            certificates: certificates.into_iter().take(MAX_CERTIFICATES).map(CertificateDer::from).collect(),
        })
    }
}

/// The encoded values inside a constructed one.
fn members(encoded: &[u8]) -> Option<Vec<&[u8]>> {
    let mut reader = SliceReader::new(AnyRef::from_der(encoded).ok()?.value()).ok()?;
    std::iter::from_fn(|| (!reader.is_finished()).then(|| reader.tlv_bytes().ok())).collect()
}

fn member(encoded: &[u8], index: usize) -> Option<&[u8]> {
    members(encoded)?.get(index).copied()
}

fn octets(encoded: &[u8]) -> Option<&[u8]> {
    <&OctetStringRef>::from_der(encoded).ok().map(OctetStringRef::as_bytes)
}

/// What a sequence says that it is, in its first member.
fn identifier(encoded: &[u8]) -> Option<ObjectIdentifier> {
    ObjectIdentifier::from_der(member(encoded, 0)?).ok()
}
