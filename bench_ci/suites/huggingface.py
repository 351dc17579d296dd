"""Models of the transformers library, by class name, or by a checkpoint's name or folder."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from bench_ci import Workload, benchmark
from bench_ci.suites import _models
from bench_ci.suites._models import Recorded

SMALL_LENGTH, SMALL_DEPTH = 32, 1
CHOICES = 2
_DEPTHS = ("num_hidden_layers", "num_decoder_layers", "encoder_layers", "decoder_layers")


@dataclass(frozen=True)
class Listed:
    batch: Recorded = _models.UNRECORDED
    length: int = 128
    small: dict[str, Any] = field(default_factory=dict)
    """Changes to the class's default configuration at the small size."""
    full: dict[str, Any] = field(default_factory=dict)


def _halved(size: int, cpu: int = 2) -> Recorded:
    return Recorded(size, {"cuda": 2, "cpu": cpu})


_WORDS = {"vocab_size": 1024}
_NARROW = _WORDS | {"hidden_size": 128, "num_attention_heads": 4, "intermediate_size": 512}
_NARROW_PAIR = {"d_model": 128, "encoder_attention_heads": 4, "decoder_attention_heads": 4}
_NARROW_PAIR |= _WORDS | {"encoder_ffn_dim": 512, "decoder_ffn_dim": 512}
_LOW_TOKEN_IDS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
_QWEN3_600M = {"hidden_size": 1024, "intermediate_size": 3072, "num_hidden_layers": 28, "tie_word_embeddings": True}

LISTED = {
    "AlbertForMaskedLM": Listed(_halved(8), 512, _NARROW),
    "BartForCausalLM": Listed(_halved(8), 1024, _NARROW_PAIR),
    "BertForMaskedLM": Listed(_halved(32), 512, _NARROW),
    "DistilBertForMaskedLM": Listed(_halved(256), 128, _WORDS | {"dim": 128, "n_heads": 4, "hidden_dim": 512}),
    "ElectraForCausalLM": Listed(_halved(64, cpu=8), 512, _NARROW | {"is_decoder": True}, {"is_decoder": True}),
    "GPT2ForSequenceClassification": Listed(
        _halved(8), 1024, _WORDS | _LOW_TOKEN_IDS | {"n_embd": 128, "n_head": 4}, {"pad_token_id": 0}
    ),
    "MobileBertForMaskedLM": Listed(_halved(256, cpu=4), 128, _WORDS),
    "OPTForCausalLM": Listed(_halved(4), 2048, _WORDS | {"hidden_size": 128, "num_attention_heads": 4, "ffn_dim": 512}),
    "Qwen3ForCausalLM": Listed(
        Recorded(8, {"cuda": 8, "cpu": 8}),
        512,
        _NARROW | {"num_key_value_heads": 2, "head_dim": 32},
        _QWEN3_600M | {"num_attention_heads": 16, "num_key_value_heads": 8},
    ),
    "T5ForConditionalGeneration": Listed(_halved(8), 1024, _WORDS | {"d_model": 128, "d_ff": 512, "num_heads": 2}),
    "WhisperForConditionalGeneration": Listed(
        Recorded(8, {"cuda": 8, "cpu": 8}),
        128,
        _NARROW_PAIR | _LOW_TOKEN_IDS | {"max_source_positions": 64, "decoder_start_token_id": 1},
    ),
}


@benchmark(params={"model": list(LISTED), "pretrained": [False]})
def huggingface(ctx: Any, model: str, pretrained: bool) -> Workload:
    _models.require_switch("pretrained", pretrained)
    name, listed = str(model), LISTED.get(model, Listed())
    network = _build(ctx, name, listed, pretrained).train(ctx.mode != "inference")
    batch = _models.batch_size(ctx, listed.batch)
    length = SMALL_LENGTH if ctx.size == "small" else listed.length
    inputs = _inputs(network, batch, length)
    names = list(inputs)

    def forward(*tensors: Tensor) -> tuple[Tensor, ...]:
        outputs = network(**dict(zip(names, tensors, strict=True)), return_dict=True)
        return tuple(output for output in outputs.values() if isinstance(output, Tensor))

    text = inputs.get("input_ids", inputs.get("decoder_input_ids"))
    return Workload(
        forward,
        args=tuple(inputs.values()),
        inputs=[tuple(_inputs(network, other, length).values()) for other in _models.other_batches(batch)],
        tokens=None if text is None else lambda first, *_: len(first) * text[0].numel(),
    )


def _build(ctx: Any, name: str, listed: Listed, pretrained: bool) -> Any:
    transformers = _models.library("transformers", extra="huggingface")
    if "/" in name or Path(name).is_dir():
        config = transformers.AutoConfig.from_pretrained(name)
        kind = (
            getattr(transformers, (config.architectures or [""])[0], None) or transformers.MODEL_MAPPING[type(config)]
        )
    else:
        kind = _model_class(transformers, name)
        if pretrained:
            raise ValueError(f"{name} is a class, and has no weights; name a checkpoint as OWNER/NAME or a folder")
        config = kind.config_class(**(listed.small if ctx.size == "small" else listed.full))
    # One forward pass has no use for a key-value cache.
    config.use_cache = False
    if ctx.size == "small" and not pretrained:
        _cut_depth(config)
    _models.require_room_for(ctx, name, lambda: kind(config))
    if pretrained:
        return kind.from_pretrained(name, config=config, dtype=ctx.dtype)
    with _models.default_dtype(ctx.dtype):
        network = kind(config)
    _models.randomise_zeros(network)
    return network


def _model_class(transformers: Any, name: str) -> Any:
    kind = getattr(transformers, name, None)
    if isinstance(kind, type) and issubclass(kind, transformers.PreTrainedModel) and "PreTrainedModel" not in name:
        return kind
    classes = [one for one in dir(transformers) if "For" in one or one.endswith("Model")]
    classes = [one for one in classes if not one.startswith("Auto") and "PreTrained" not in one]
    advice = "name a class, such as BertForMaskedLM, or a checkpoint as OWNER/NAME or a folder"
    raise _models.unknown_model("transformers", name, classes, advice)


def _cut_depth(config: Any) -> None:
    for name in _DEPTHS:
        # Some configurations derive their depth, and refuse to have it set.
        if isinstance(vars(config).get(config.attribute_map.get(name, name)), int):
            setattr(config, name, SMALL_DEPTH)
    if vars(config).get("layer_types"):
        config.layer_types = config.layer_types[:SMALL_DEPTH]
    for part in config.sub_configs:
        if getattr(config, part, None) is not None:
            _cut_depth(getattr(config, part))


def _inputs(network: Any, batch: int, length: int) -> dict[str, Tensor]:
    config, main = network.config, network.main_input_name

    def text() -> Tensor:
        words = config.get_text_config()
        limit = getattr(words, "max_position_embeddings", None) or length
        rows = (batch, CHOICES) if type(network).__name__.endswith("ForMultipleChoice") else (batch,)
        return torch.randint(words.vocab_size, (*rows, min(length, limit) if limit > 0 else length))

    def image() -> Tensor:
        seeing = getattr(config, "vision_config", None) or getattr(config, "encoder", config)
        side = getattr(seeing, "image_size", 224)
        return torch.randn(
            batch, getattr(seeing, "num_channels", 3), *((side, side) if isinstance(side, int) else side)
        )

    if main == "input_ids":
        inputs = {main: text()} | ({"pixel_values": image()} if hasattr(network, "visual_projection") else {})
    elif main == "pixel_values":
        inputs = {main: image()}
    elif main == "input_features" and hasattr(config, "num_mel_bins") and hasattr(config, "max_source_positions"):
        inputs = {main: torch.randn(batch, config.num_mel_bins, 2 * config.max_source_positions)}
    elif main == "input_values" and hasattr(config, "inputs_to_logits_ratio"):
        inputs = {main: torch.randn(batch, length * config.inputs_to_logits_ratio)}
    else:
        raise ValueError(f"cannot make up the '{main}' of {type(network).__name__}; write a @benchmark for it")
    decodes_text = config.is_encoder_decoder and hasattr(config.get_text_config(), "vocab_size")
    return inputs | ({"decoder_input_ids": text()} if decodes_text else {})
