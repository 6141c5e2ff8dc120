# shellcheck shell=bash
# Holds another platform's verifier to the frozen samples, and to what `paraph verify` prints on this machine.
# The caller sets `paraph`, defines the function `verifier`, and is left in a scratch copy of the samples.
# shellcheck disable=SC2154

key=(--public-key signer.pub.pem)
# tests/interop/evidence/attest.cjs made the bundle in sigstore/ for the passed run, with Sigstore's mock.
identity=(--identity https://github.com/acme/shop/.github/workflows/keyless.yml@refs/heads/main
  --issuer https://token.actions.githubusercontent.com)
mock_root=(--trusted-root sigstore/root.json)

# answers CODE WORDS ARGUMENT...: the verifier exits with that code, and prints those words and no colour.
answers() {
  local code=0
  verifier "${@:3}" >stdout 2>stderr || code=$?
  if [ "$code" != "$1" ] || ! grep -qF -- "$2" stdout stderr || grep -q $'\e' stdout stderr; then
    cat stdout stderr >&2
    fail "verify ${*:3} exited with $code; it should exit with $1, and say '$2' without colour"
  fi
  echo "ok: exit $1 for ${*:3}"
}

# agrees CODE WORDS ARGUMENT...: as `answers`, and stdout is byte for byte that of `paraph verify`.
agrees() {
  answers "$@"
  XDG_STATE_HOME=$scratch "$paraph" verify "${@:3}" >expected 2>/dev/null || true
  diff expected stdout || fail "verify ${*:3} prints something else than on this machine"
}

# Makes `damaged` a fresh copy of the passed run.
fresh_copy() {
  rm -rf damaged
  cp -r passed damaged
}

# Changes one byte near the end of a file, where each of these files has its signature.
change_signature() {
  python3 - "$1" <<'PYTHON'
import sys
content = bytearray(open(sys.argv[1], "rb").read())
content[-20] = ord("B" if content[-20] == ord("A") else "A")
open(sys.argv[1], "wb").write(content)
PYTHON
}

check_intact_samples() {
  agrees 0 VERIFIED passed "${key[@]}" --witness witness.pub.pem --timestamp-cert authority.pem
  agrees 0 VERIFIED passed/receipt.json "${key[@]}"
  agrees 0 VERIFIED resumed.json "${key[@]}"
  python3 -m zipfile --create passed.zip passed
  agrees 0 '"verdict": "verified"' passed.zip "${key[@]}" --json
  local commit status
  commit=$(python3 -c 'import json; print(json.load(open("stdout"))["run"]["predicate"]["result"]["commit"])')
  agrees 0 VERIFIED passed "${key[@]}" --commit "$commit"
  agrees 1 '"cause": "other-tree"' passed "${key[@]}" --json --commit "$(printf %040d 1)"
  for status in failed waiting partial interrupted; do
    agrees 4 "\"status\": \"$status\"" "$status.json" "${key[@]}" --json
  done
  agrees 3 --integrity-only passed
  agrees 1 'not among the given keys' passed --public-key witness.pub.pem
  agrees 0 AUTHENTIC bernstein/run-receipt.json --public-key bernstein/public-key.pem
  agrees 0 'that identity vouches' passed "${identity[@]}" "${mock_root[@]}" --bundle sigstore/bundle.json
  agrees 1 'FAILED identity' resumed.json "${identity[@]}" "${mock_root[@]}" --bundle sigstore/bundle.json
  answers 2 'does not exist' absent "${key[@]}"
}

check_damaged_copies() {
  fresh_copy && echo >>damaged/changes.patch
  agrees 1 'changes.patch has been changed' damaged "${key[@]}"
  python3 -m zipfile --create damaged.zip damaged
  agrees 1 'changes.patch has been changed' damaged.zip "${key[@]}"
  head -c 1000 passed.zip >damaged.zip
  agrees 1 'the zip is broken' damaged.zip "${key[@]}"
  fresh_copy && touch damaged/blobs/extra
  agrees 1 'blobs/extra was added' damaged "${key[@]}"
  fresh_copy && sed -i 's/$/\r/' damaged/audit.jsonl
  agrees 1 'turned into CRLF' damaged "${key[@]}"
  fresh_copy && change_signature damaged/receipt.json
  agrees 1 'FAILED signature' damaged "${key[@]}"
  fresh_copy && change_signature damaged/attestations/*.tsr
  agrees 1 '.tsr is damaged' damaged "${key[@]}" --timestamp-cert authority.pem
}

check_samples() {
  cp -r tests/fixtures/format-1/. tests/fixtures/bernstein tests/platforms/sigstore "$scratch"
  cd "$scratch" || exit
  check_intact_samples
  check_damaged_copies
}
