"""The llm suite's decoder as a model of transformers, with the same weights."""

import transformers

from bench_ci.suites.llm.decoder import NORM_EPSILON


def transformers_twin(decoder):
    shape = decoder.shape
    config = {
        "vocab_size": shape.vocabulary,
        "hidden_size": shape.width,
        "intermediate_size": shape.hidden,
        "num_hidden_layers": shape.layers,
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.kv_heads,
        "rms_norm_eps": NORM_EPSILON,
        "rope_parameters": {"rope_type": "default", "rope_theta": shape.rope_base},
        "eos_token_id": None,
    }
    if shape.experts > 1:
        config |= {"num_local_experts": shape.experts, "num_experts_per_tok": shape.active_experts}
        twin = transformers.MixtralForCausalLM(transformers.MixtralConfig(**config))
    else:
        twin = transformers.LlamaForCausalLM(transformers.LlamaConfig(**config))
    weights = {
        "model.embed_tokens.weight": decoder.embedding,
        "model.norm.weight": decoder.norm.weight,
        "lm_head.weight": decoder.head.weight,
    }
    for index, layer in enumerate(decoder.layers):
        weights |= {f"model.layers.{index}.{name}": weight for name, weight in _layer_weights(layer, shape).items()}
    twin.load_state_dict(weights)
    return twin.eval()


def _layer_weights(layer, shape):
    attention, feed_forward = layer.attention, layer.feed_forward
    query, key, value = attention.project.weight.split([heads * shape.head_width for heads in attention.head_counts])
    weights = {
        "input_layernorm.weight": layer.attention_norm.weight,
        "post_attention_layernorm.weight": layer.feed_forward_norm.weight,
        "self_attn.q_proj.weight": query,
        "self_attn.k_proj.weight": key,
        "self_attn.v_proj.weight": value,
        "self_attn.o_proj.weight": attention.output.weight,
    }
    if shape.experts > 1:
        return weights | {
            "mlp.gate.weight": feed_forward.router,
            "mlp.experts.gate_up_proj": feed_forward.widen.weight,
            "mlp.experts.down_proj": feed_forward.narrow.weight,
        }
    gate, up = feed_forward.widen.weight.chunk(2)
    return weights | {
        "mlp.gate_proj.weight": gate,
        "mlp.up_proj.weight": up,
        "mlp.down_proj.weight": feed_forward.narrow.weight,
    }
