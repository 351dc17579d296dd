# Builds and smoke-tests the images. A release tag or a manual run also publishes them, under bench-ci's version.
name: Images

on:
  pull_request:
    paths: [images/**, .dockerignore, pyproject.toml, .github/workflows/images.yml]
  push:
    tags: ["v*.*.*"]
  workflow_dispatch:

permissions: {}

concurrency:
  group: images-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  build:
    name: ${{ matrix.kind }} on ${{ matrix.arch }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    permissions:
      contents: read
      packages: write # to publish; a fork's pull request gets a read-only token
    strategy:
      fail-fast: false
      matrix:
        include:
          - {kind: cpu, file: cpu, arch: amd64, runner: ubuntu-24.04, backends: "eager,inductor"}
          - {kind: cpu, file: cpu, arch: arm64, runner: ubuntu-24.04-arm, backends: "eager,inductor"}
          - {kind: cuda, file: cuda, arch: amd64, runner: ubuntu-24.04, backends: "eager,inductor"}
          - {kind: tpu, file: tpu, arch: amd64, runner: ubuntu-24.04, backends: "xla-lazy,openxla"}
          # torch-tpu has no CPU device, so the smoke test shows only that torch works beside it.
          - {kind: torch-tpu, file: tpu, argument: STACK=torch-tpu, arch: amd64, runner: ubuntu-24.04, backends: eager}
    env:
      KIND: ${{ matrix.kind }}
      FILE: ${{ matrix.file }}
      ARGUMENT: ${{ matrix.argument }}
      ARCH: ${{ matrix.arch }}
      BACKENDS: ${{ matrix.backends }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false

      - name: Make room for CUDA's libraries
        if: matrix.kind == 'cuda' && runner.environment == 'github-hosted'
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet

      - name: Build, without and with the model libraries
        run: |
          options=(--file "images/$FILE.Dockerfile" --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY")
          if [[ -n "$ARGUMENT" ]]; then options+=(--build-arg "$ARGUMENT"); fi
          docker build "${options[@]}" --tag "bench-ci-$KIND" .
          docker build "${options[@]}" --tag "bench-ci-$KIND-models" --build-arg MODELS="-r /images/models.txt" .

      - name: Smoke-test on the CPU, as a user that the image does not know
        run: |
          run=(docker run --rm --user 4321:4321 --network none --env TPU_SKIP_MDS_QUERY=1)
          "${run[@]}" "bench-ci-$KIND" bench-ci run micro -k layer_norm --device cpu --backend "$BACKENDS" --rounds 1
          "${run[@]}" "bench-ci-$KIND-models" python -c "import timm, transformers"

      - name: Publish
        if: github.event_name != 'pull_request'
        env:
          TOKEN: ${{ github.token }}
        run: |
          version="$(sed -n 's/^__version__ = "\(.*\)"$/\1/p' bench_ci/__init__.py)"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          for image in "bench-ci-$KIND" "bench-ci-$KIND-models"; do
            name="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/$image:$version-$ARCH"
            docker tag "$image" "$name"
            docker push "$name"
          done

  name:
    name: Join the architectures under one name
    if: github.event_name != 'pull_request'
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: read
      packages: write # to publish
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false

      - name: Publish
        env:
          TOKEN: ${{ github.token }}
        run: |
          version="$(sed -n 's/^__version__ = "\(.*\)"$/\1/p' bench_ci/__init__.py)"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          for image in {cpu,cuda,tpu,torch-tpu}{,-models}; do
            name="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/bench-ci-$image"
            parts=("$name:$version-amd64")
            if [[ "$image" == cpu* ]]; then parts+=("$name:$version-arm64"); fi
            docker buildx imagetools create --tag "$name:$version" --tag "$name:latest" "${parts[@]}"
          done
