# For Cloud TPUs, on x86_64, with torch_xla or torch-tpu. They need different versions of libtpu, so an image has one.
# From the repository's root: docker build -f images/tpu.Dockerfile -t bench-ci-tpu .
# For the other stack, add --build-arg STACK=torch-tpu.
ARG BASE=debian:bookworm-slim

# All that --image needs. When bench-ci builds an image itself, it stops after this stage.
FROM ${BASE} AS worker
COPY images/install-system /images/
RUN /images/install-system
# torch asks for a user name and a home, and an arbitrary user id has neither.
ENV PATH=/opt/venv/bin:$PATH HOME=/tmp USER=bench-ci LANG=C.UTF-8
WORKDIR /work

ARG STACK=torch_xla
# By default the stack chooses. torch_xla must have torch's version, and 2.9.0 is its last.
ARG TORCH=""
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
COPY images/install-torch /images/
RUN case "$STACK" in \
        torch_xla) torch="${TORCH:-2.9.0}" && stack="torch_xla[tpu]==${torch%.*}.*" ;; \
        torch-tpu) torch="${TORCH:-2.13.0}" && stack="torch-tpu==0.2.*" ;; \
        *) echo "STACK is torch_xla or torch-tpu, not $STACK" >&2 && exit 1 ;; \
    esac && /images/install-torch "$torch" "$TORCH_INDEX" "$stack"

ARG MODELS=""
COPY images/install-requirements images/models.txt /images/
# hadolint ignore=SC2086
RUN /images/install-requirements pytest $MODELS

FROM worker
COPY pyproject.toml /src/
RUN python -c 'import tomllib; print(*tomllib.load(open("/src/pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' \
    >/src/requirements.txt && /images/install-requirements -r /src/requirements.txt
COPY . /src/
RUN pip install --no-cache-dir --no-deps /src
CMD ["bench-ci", "--help"]
