name: Checks

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          # For Blender 4's backend, for bpy, for the backend, and last the one that a user starts with.
          python-version: |
            3.11
            3.13
            3.14
            3.15
      - uses: actions/setup-node@v7
        with:
          node-version: 26
      - if: runner.os == 'Linux'
        run: .ci/run
        env:
          # pip's default torch for Linux brings gigabytes of CUDA.
          PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
      - if: runner.os != 'Linux'
        run: python tools/quickstart.py test -m "not slow and not gpu"

  zip:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11" # the oldest supported Blender validates the zip
      - uses: ./.github/actions/bpy
        with:
          version: "4.2"
      - run: python tools/build_zip.py dist --index
      - uses: actions/upload-artifact@v7
        with:
          name: extension
          path: dist/*.zip
          if-no-files-found: error
      - if: github.ref_type == 'tag'
        uses: actions/upload-pages-artifact@v5
        with:
          path: dist

  new-user:
    needs: zip
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
        blender:
          - { python: "3.11", version: "4.2" }
          - { python: "3.13", version: "5" }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.blender.python }}
      - uses: ./.github/actions/bpy
        with:
          version: ${{ matrix.blender.version }}
      - uses: actions/download-artifact@v8
        with:
          name: extension
          path: dist
      - shell: bash
        run: python tools/clean_profile.py "$RUNNER_TEMP/new user" --zip dist/*.zip --repair

  # A release goes to GitHub Pages, as the extension repository that Blender updates from.
  publish:
    if: github.ref_type == 'tag'
    needs: [tests, new-user]
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - id: pages
        uses: actions/deploy-pages@v5
