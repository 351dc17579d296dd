"""Backward passes that round, and use memory, as hand-written GPU kernels do."""

import torch
from torch.nn import functional

EPS = 1e-5


def add_in_pieces(terms, pieces):
    """The sum over rows, with a running total in their own dtype."""
    total = torch.zeros_like(terms[0])
    for piece in terms.chunk(pieces):
        total += piece.sum(0)
    return total


class RmsNorm(torch.autograd.Function):
    """Writes the input's gradient over the output's. `reduce` sums the rows' shares of the weight's gradient."""

    @staticmethod
    def forward(ctx, x, weight, reduce=lambda terms: terms.sum(0), backward_eps=EPS):
        square = x.float().square().mean(-1, keepdim=True)
        ctx.save_for_backward(x, weight, (square + backward_eps).rsqrt())
        ctx.reduce = reduce
        return (x * (square + EPS).rsqrt()).to(x.dtype) * weight

    @staticmethod
    def backward(ctx, upstream):
        x, weight, inverse = ctx.saved_tensors
        normal, weighted = x * inverse, (upstream * weight).float()
        of_weight = ctx.reduce(upstream * normal.to(x.dtype))
        upstream.copy_(inverse * (weighted - normal * (weighted * normal).mean(-1, keepdim=True)))
        return upstream, of_weight, None, None


class LinearCrossEntropy(torch.autograd.Function):
    """Holds one chunk's logits at a time, adds up the weight's gradient in its own dtype, and returns float32."""

    @staticmethod
    def forward(ctx, x, weight, labels, chunks, skipped=0):
        loss, of_weight = 0, torch.zeros_like(weight)
        for index, (rows, wanted) in enumerate(zip(x.chunk(chunks), labels.chunk(chunks), strict=True)):
            logits = (rows @ weight.T).float()
            loss += functional.cross_entropy(logits, wanted, reduction="sum") / len(x)
            of_logits = (logits.softmax(-1) - functional.one_hot(wanted, len(weight))) / len(x)
            if index >= skipped:
                of_weight += of_logits.to(x.dtype).T @ rows
        ctx.save_for_backward(of_weight)
        return loss

    @staticmethod
    def backward(ctx, upstream):
        return None, ctx.saved_tensors[0] * upstream, None, None, None
