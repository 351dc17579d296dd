# For NVIDIA GPUs. torch's wheels carry the CUDA libraries; the host needs the driver and NVIDIA's Container Toolkit.
# From the repository's root: docker build -f images/cuda.Dockerfile -t bench-ci-cuda .
ARG BASE=debian:bookworm-slim

# All that --image needs. When bench-ci builds an image itself, it stops after this stage.
FROM ${BASE} AS worker
COPY images/install-system /images/
RUN /images/install-system
# torch asks for a user name and a home, and an arbitrary user id has neither.
ENV PATH=/opt/venv/bin:$PATH HOME=/tmp USER=bench-ci LANG=C.UTF-8
WORKDIR /work

ARG TORCH=2.14.1
ARG TORCH_INDEX=https://download.pytorch.org/whl/cu130
COPY images/install-torch /images/
# nvidia-ml-py reads the GPU's clocks.
RUN /images/install-torch "$TORCH" "$TORCH_INDEX" nvidia-ml-py
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility CUDA_HOME=/usr/local/cuda
COPY images/install-cuda-home /images/
RUN /images/install-cuda-home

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
