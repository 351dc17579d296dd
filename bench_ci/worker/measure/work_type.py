"""The type in which a call does its arithmetic, whose peak rate it is held against."""

import re
from collections import Counter
from collections.abc import Iterable

import torch
from torch import Tensor

from bench_ci.protocol import WorkProfile

_PRODUCT = re.compile(r"aten::(\w*mm|\w*mv|dot|_convolution|_scaled_dot_product\w*|_scaled_mm_v2)")
_QUANTISED = re.compile(r"quantized::(linear|conv|matmul)\w*|onednn::q(linear|conv)\w*")
# By the profiler's names for them.
_TYPES = {"double": "float64", "float": "float32", "Half": "float16", "signed char": "int8", "unsigned char": "uint8"}


def work_type(profile: WorkProfile | None, held: Iterable[Tensor], usual: torch.dtype) -> str:
    """The narrowest that goes into a product. Kernels of one's own show none, and there the bulk of the data decides.

    `usual` is the type that the case's settings imply, which prevails where they cast or unpack what is held.
    """
    types = []
    for name, signatures in profile.operators.items() if profile else ():
        for first in (signature.partition("[")[0] for signature in signatures if _PRODUCT.fullmatch(name)):
            types.append(getattr(torch, _TYPES.get(first, first.lower()), usual))
        types += [torch.int8] if _QUANTISED.fullmatch(name) else []
    elements: Counter[torch.dtype] = Counter()
    for tensor in held if usual == torch.float32 else ():
        if tensor.is_floating_point() or tensor.dtype == torch.int8:
            elements[tensor.dtype] += tensor.numel()
    bulk = max(elements, key=elements.__getitem__, default=usual)
    return str(min(types, key=lambda one: one.itemsize, default=bulk)).removeprefix("torch.")
