# A tag vX.Y.Z becomes a release. action/download.js expects these file names.
# The release needs only the build for Linux on x86-64. The other platforms, the verifier for Windows, the web page and
# the Worker are added to it as they succeed.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions: {}

jobs:
  linux:
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - run: .ci/check-release
      - run: .ci/build-release x86_64-unknown-linux-musl
      - uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2
        with:
          name: linux
          path: paraph-x86_64-unknown-linux-musl

  release:
    needs: linux
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      id-token: write
      attestations: write
    steps:
      - uses: actions/download-artifact@634f93cb2916e3fdff6788551b99b062d0335ce0 # v5.0.0
        with:
          name: linux
      - name: List checksums, and the commit for those who pin the action to it
        run: |
          sha256sum paraph-* >SHA256SUMS
          echo "$GITHUB_SHA" >COMMIT
      - uses: actions/attest-build-provenance@977bb373ede98d70efdf65b84cb5f73e068dcc2a # v3.0.0
        with:
          subject-checksums: SHA256SUMS
      - name: Publish, and move the major tag
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes paraph-* SHA256SUMS COMMIT
          major=${GITHUB_REF_NAME%%.*}
          gh api --method PATCH "repos/$GH_REPO/git/refs/tags/$major" -f sha="$GITHUB_SHA" -F force=true ||
            gh api --method POST "repos/$GH_REPO/git/refs" -f ref="refs/tags/$major" -f sha="$GITHUB_SHA"

  others:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { runner: macos-15, target: x86_64-apple-darwin }
          - { runner: macos-15, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - run: .ci/build-release "$TARGET"
      - uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2
        with:
          name: ${{ matrix.target }}
          path: paraph-${{ matrix.target }}

  windows:
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    env:
      TARGET: x86_64-pc-windows-gnu
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - name: Install Rust and MinGW
        run: |
          rustup toolchain install stable --profile minimal --target "$TARGET"
          sudo apt-get update
          sudo apt-get install --yes gcc-mingw-w64-x86-64-win32
      - name: Build the verifier
        env:
          AWS_LC_SYS_PREBUILT_NASM: "1"
        run: |
          cargo +stable build --release --locked --package paraph-verify-cli --target "$TARGET"
          cp "target/$TARGET/release/paraph-verify.exe" .
      - uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2
        with:
          name: windows
          path: paraph-verify.exe
          if-no-files-found: error

  web:
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - run: rustup toolchain install stable --profile minimal --target wasm32-unknown-unknown
      - run: RUSTUP_TOOLCHAIN=stable web/build built
      - uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2
        with:
          name: web
          path: built/paraph-verify*
          if-no-files-found: error

  add-others:
    needs: [release, others, windows, web]
    if: ${{ !cancelled() && needs.release.result == 'success' }}
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      id-token: write
      attestations: write
    steps:
      - uses: actions/download-artifact@634f93cb2916e3fdff6788551b99b062d0335ce0 # v5.0.0
        with:
          merge-multiple: true
      - run: sha256sum paraph-* >SHA256SUMS
      - uses: actions/attest-build-provenance@977bb373ede98d70efdf65b84cb5f73e068dcc2a # v3.0.0
        with:
          subject-checksums: SHA256SUMS
      - name: Add them to the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          rm paraph-x86_64-unknown-linux-musl
          find . -name 'paraph-*' -exec gh release upload "$GITHUB_REF_NAME" --clobber SHA256SUMS {} +
