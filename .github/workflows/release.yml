# Builds the static program and its base image for a version tag, and attaches both to the run. It publishes nothing.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      OPWRIGHT_COMMIT: ${{ github.sha }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Install Rust
        run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - name: Build the static program
        run: tools/build-static dist/opwright
      - name: Check that the tag is the program's version
        run: test "$(dist/opwright --version)" = "opwright ${GITHUB_REF_NAME#v}"
      - name: Build the image
        run: dist/opwright image --no-project --tag "localhost/opwright:${GITHUB_REF_NAME#v}" --output dist/image.tar
      - name: Write checksums
        working-directory: dist
        run: sha256sum opwright image.tar >SHA256SUMS
      - uses: actions/upload-artifact@v4
        with:
          name: opwright-${{ github.ref_name }}-linux-amd64
          path: dist
          if-no-files-found: error
