"""Backends for torch.compile that each get one thing wrong."""

import torch
from torch.utils import _pytree as pytree


def changing(change):
    def backend(graph, example_inputs):
        return lambda *inputs: [change(output.clone()) for output in graph(*inputs)]

    return backend


def _at(index, value):
    def change(output):
        output.view(-1)[index] = value(output.view(-1)[index])
        return output

    return change


honest = changing(lambda output: output)
scaled = changing(lambda output: output * 1.001)
offset = changing(lambda output: output + 1e-3)
negated = changing(torch.neg)
zeros = changing(lambda output: output * 0)
one_element = changing(_at(777, lambda value: value + 0.01))
one_nan = changing(_at(5, lambda value: value * float("nan")))
one_infinity = changing(_at(5, lambda value: value + float("inf")))
dropped_tail = changing(_at(slice(-3, None), lambda value: value * 0))
transposed = changing(lambda output: output.T.contiguous())
shifted_rows = changing(lambda output: output.roll(1, 0))
extra_dimension = changing(lambda output: output[None])
other_dtype = changing(lambda output: output.double())
half_precision = changing(lambda output: output.half().float())


def replayed(graph, example_inputs):
    first = []

    def run(*inputs):
        first.append(graph(*inputs))
        return first[0]

    return run


def wrong_after_first_call(graph, example_inputs):
    calls = []

    def run(*inputs):
        calls.append(None)
        return [output * (1 if len(calls) == 1 else 2) for output in graph(*inputs)]

    return run


def overwrites_input(graph, example_inputs):
    def run(*inputs):
        outputs = graph(*inputs)
        next(tensor for tensor in inputs if type(tensor) is torch.Tensor).zero_()
        return outputs

    return run


def forgets_mutation(graph, example_inputs):
    return lambda *inputs: graph(*pytree.tree_map_only(torch.Tensor, torch.clone, inputs))


def wrong_gradient(graph, example_inputs):
    return lambda *inputs: [output + 0.01 * (output - output.detach()) for output in graph(*inputs)]


def lost_gradient(graph, example_inputs):
    return lambda *inputs: graph(*(tensor.detach() if tensor.dim() == 1 else tensor for tensor in inputs))
