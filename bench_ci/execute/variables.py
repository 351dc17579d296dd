"""Which of this machine's environment variables a pull request's code gets. A list of those to hide would miss one."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from bench_ci.util.secrets import is_secret, without_credentials

_SYSTEM = """
    PATH HOME USER LOGNAME SHELL TERM TZ LANG LANGUAGE LC_* TMPDIR TEMP TMP XDG_*_HOME XDG_*_DIRS XDG_RUNTIME_DIR
    NO_COLOR DISPLAY CI GITHUB_ACTIONS GITHUB_WORKSPACE BENCH_CI_DEVICE LD_* GLIBC_TUNABLES MALLOC_* TCMALLOC_*
    MIMALLOC_* *SAN_OPTIONS PYTHON* PYTEST_* VIRTUAL_ENV CONDA_PREFIX CONDA_BUILD_SYSROOT PYENV_* NIX_*
"""
_DOWNLOADS = """
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy SSL_CERT_* *_CA_BUNDLE
    NO_GCE_CHECK AWS_EC2_METADATA_DISABLED
"""
_LIBRARIES = """
    TORCH_* PYTORCH_* TORCHINDUCTOR_* TORCHDYNAMO_* TORCHBENCH* TORCHAO_* TORCHVISION_* TORCHAUDIO_* TORCHCODEC_*
    TORCHREC_* TENSORDICT_* INDUCTOR_* AOT_* AOTI_* AOTINDUCTOR_* ATEN_* C10_* THP_MEM_ALLOC_ENABLE KINETO_* FBGEMM_*
    TRITON_* MLIR_* LLVM_* HF_* HUGGINGFACE_* TRANSFORMERS_* TOKENIZERS_* TIMM_* NUMBA_* CUPY_* NPY_* NUMPY_* NUMEXPR_*
    VLLM_* FLASHINFER_* FLASH_ATTENTION_* XFORMERS_* NVTE_* NVFUSER_* CUTLASS_* CUTE_DSL_* TILELANG_* HELION_* MUJOCO_GL
"""
_THREADS = """
    OMP_* GOMP_* KMP_* MKL_* OPENBLAS_* GOTO_* BLIS_* VECLIB_* TBB_* RAYON_* DNNL_* ONEDNN_* MKLDNN_* IDEEP_* ACL_*
    NVPL_* LRU_CACHE_CAPACITY
"""
_ACCELERATORS = """
    CUDA_* CUDNN_* CUBLAS* CUSPARSE* CUFILE_* CUPTI_* NVIDIA_* __NV* ROCM_* ROCR_* ROCBLAS_* HIP_* HIPBLASLT_* HSA_*
    MIOPEN_* AMD_* GPU_* ZE_* ZES_* SYCL_* UR_* ONEAPI_* OCL_ICD_* XLA_* PT_XLA_* PJRT_* TPU_* LIBTPU_* CLOUD_TPU_*
    MEGASCALE_* JAX_* TF_CPP_* TF_XLA_FLAGS
"""
# Not torchrun's own, such as RANK and MASTER_ADDR: they would tell a worker that it is one of the launcher's ranks.
_FABRICS = "NCCL_* RCCL_* GLOO_* UCX_* UCC_* FI_* OFI_* CCL_* NVSHMEM_* RDMAV_* IBV_* MLX5_* TP_SOCKET_IFNAME"
_COMPILERS = """
    CC CXX CPP FC AR AS LD NM RANLIB STRIP CFLAGS CXXFLAGS CPPFLAGS FFLAGS LDFLAGS LDSHARED CPATH *_INCLUDE_PATH
    LIBRARY_PATH COMPILER_PATH GCC_* PKG_CONFIG_* CMAKE_* NVCC_* CUDACXX CUDAHOSTCXX CUDAARCHS CUDAFLAGS MKLROOT
    MAX_JOBS MAKEFLAGS NINJA_* CCACHE_* SCCACHE_* *_CACHE_DIR *_CACHE_PATH
"""
MEASURING = f"{_SYSTEM} {_DOWNLOADS} {_LIBRARIES} {_THREADS} {_ACCELERATORS} {_FABRICS} {_COMPILERS}".split()
_INSTALLERS = """
    PIP_* UV_* POETRY_* PDM_* SETUPTOOLS_* SKBUILD_* CARGO_* RUSTUP_* RUSTFLAGS RUSTC_WRAPPER USE_* BUILD_* FORCE_CUDA
    SOURCE_DATE_EPOCH GIT_CONFIG_GLOBAL GIT_EXEC_PATH GIT_SSL_CAINFO GIT_LFS_SKIP_SMUDGE
"""
SETTING_UP = [*MEASURING, *_INSTALLERS.split()]
# The others describe this machine's files and networks, which a container does not have.
IN_CONTAINERS = ["CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "PJRT_DEVICE", "TPU_*"]

# Beside those that are named like secrets: ways to credentials, and the files that steer a workflow's later steps.
_OF_THE_JOB = re.compile(
    r"""
      (ACTIONS|BENCH_CI_INPUT|INPUT|STATE|AWS_CONTAINER|CLOUDSDK_AUTH|GOOGLE_GHA)_.*
    | GITHUB_(OUTPUT|ENV|PATH|STEP_SUMMARY|STATE|ARTIFACTS)
    | AWS_(WEB_IDENTITY_TOKEN|SHARED_CREDENTIALS)_FILE | .*_KEY_ID | SSH_AUTH_SOCK
    | NIX_CONFIG | CCACHE_(REMOTE|SECONDARY)_STORAGE  # these may hold tokens among their settings
    """,
    re.VERBOSE,
)
_MOST_NAMED = 5


def is_credential(name: str) -> bool:
    return is_secret(name) or bool(_OF_THE_JOB.fullmatch(name))


@dataclass(frozen=True)
class Variables:
    named: list[str] = field(default_factory=list)
    """By `pass_env` and --pass-env. Only a name in full passes a credential, which a glob could match by accident."""

    def passed(self, usual: list[str]) -> dict[str, str]:
        # An index keeps its address without its password, or pip would turn to the public one for a private name.
        return {
            name: value if name in self.named else without_credentials(value)
            for name, value in os.environ.items()
            if name in self.named or (_matches(name, [*usual, *self.named]) and not is_credential(name))
        }

    def withheld(self, usual: list[str], given: Iterable[str] = ()) -> list[str]:
        """In whole or in part. `given` are those that are set in another way."""
        passed = self.passed(usual)
        return sorted({name for name, value in os.environ.items() if passed.get(name) != value}.difference(given))

    def advice(self, usual: list[str], given: Iterable[str], failure: str) -> str:
        """Names those that the failure mentions, and the credentials of libraries that may have needed them."""
        if not (withheld := self.withheld(usual, given)):
            return ""
        words = set(re.findall(r"\w\w+", failure))
        likely = [*(name for name in withheld if name in words), *(name for name in withheld if _matches(name, usual))]
        among = f", among them {some(likely)}" if likely else ""
        return f"Environment variables were withheld{among}. {HOW_TO_PASS}"


HOW_TO_PASS = "To pass one, name it with --pass-env or in the matrix's `pass_env`."


def some(names: list[str]) -> str:
    return ", ".join(list(dict.fromkeys(names))[:_MOST_NAMED])


def _matches(name: str, globs: list[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)
