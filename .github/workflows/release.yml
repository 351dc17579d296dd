# Publishing a release such as v1.2.3 moves v1 to it, if it is the newest v1 and it installs.
# Never publish a release of v1 itself: with immutable releases, that would fix the tag for good.
name: Release

on:
  release:
    types: [released]

permissions: {}

concurrency:
  group: release

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: install
        uses: $/.github/actions/install
      - name: The tag is the package's version, by which the images are named
        env:
          BENCH_CI: ${{ steps.install.outputs.python }}
        run: test "$("$BENCH_CI" -I -m bench_ci --version)" = "bench-ci ${GITHUB_REF_NAME#v}"

  move:
    needs: check
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write # to move the tag
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          # The workflow's own token may tag a commit only while a branch's tip has the same workflow files, and no
          # `permissions` lift that. RELEASE_TOKEN is for the other releases. It must write contents and workflows.
          token: ${{ secrets.RELEASE_TOKEN || github.token }}
          persist-credentials: true # to push
          fetch-depth: 0
      - run: .github/move-major-tag "$GITHUB_REF_NAME"
