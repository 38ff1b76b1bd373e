"""Run GPT-2 on generated operators alone, and compare it with PyTorch.

Run it with `python -m examples.gpt2`. The first run downloads about 350 MB from Hugging Face.
"""

import argparse
import math
import statistics
import sys
import time

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

import generated as ops

TOLERANCE = 1e-3
PROMPT = "A small compiler turns one short formula into fast code, and the first thing it does is"
# The settings that this forward pass is written for.
ARCHITECTURE = {
    "model_type": "gpt2",
    "activation_function": "gelu_new",
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
}


class GPT2:
    """Operators do all the arithmetic. NumPy holds the arrays, and takes views of them."""

    def __init__(self, config, weights):
        for name, expected in ARCHITECTURE.items():
            if (found := getattr(config, name, None)) != expected:
                raise ValueError(f"the model's {name} must be {expected!r}, but is {found!r}")
        self.config = config
        self.weights = {name.removeprefix("transformer."): each for name, each in weights.items()}

    def new_cache(self, length):
        """Room for the keys and values of `length` tokens in each layer."""
        heads, width = self.config.n_head, self.config.n_embd
        return np.empty((self.config.n_layer, 2, heads, length, width // heads), np.float32)

    def features(self, ids, cache, start):
        """The last hidden state of the tokens from position `start` on. It fills their cache."""
        stop = start + len(ids)
        x = ops.add(
            ops.embedding(ids, self.weights["wte.weight"]),
            ops.embedding(np.arange(start, stop), self.weights["wpe.weight"]),
        )
        for layer in range(self.config.n_layer):
            name = f"h.{layer}"
            normed = self._norm(x, f"{name}.ln_1")
            x = ops.add(x, self._attend(normed, f"{name}.attn", cache[layer, :, :, :stop]))
            wide = self._linear(self._norm(x, f"{name}.ln_2"), f"{name}.mlp.c_fc")
            x = ops.add(x, self._linear(ops.gelu(wide, approximate="tanh"), f"{name}.mlp.c_proj"))
        return self._norm(x, "ln_f")

    def logits(self, ids):
        return self._head(self.features(ids, self.new_cache(len(ids)), 0))

    def decode(self, prompt, count):
        """The `count` tokens that greedy decoding puts after a prompt."""
        ids, cache, start = list(prompt), self.new_cache(len(prompt) + count), 0
        for _ in range(count):
            last = self.features(np.array(ids[start:]), cache, start)[-1:]
            start = len(ids)
            ids.append(int(ops.argmax(self._head(last))[0]))
        return ids[len(prompt) :]

    def _attend(self, x, name, cache):
        projected = self._linear(x, f"{name}.c_attn").reshape(len(x), 3, self.config.n_head, -1)
        query, *new = projected.transpose(1, 2, 0, 3)
        cache[:, :, -len(x) :] = new
        # A prompt comes whole and needs the causal mask. A single later token sees every key.
        mixed = ops.attention(query, *cache, is_causal=len(x) > 1)
        return self._linear(mixed.transpose(1, 0, 2), f"{name}.c_proj")

    def _linear(self, x, name):
        return ops.fc(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def _norm(self, x, name):
        scale, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return ops.layer_norm(x, scale, bias, epsilon=self.config.layer_norm_epsilon)

    def _head(self, x):
        return ops.matmul(x, self.weights["lm_head.weight"].T)


class Reference:
    """The same two jobs on the transformers model, also with a cache of keys and values."""

    def __init__(self, model):
        self.model = model.eval()

    @torch.inference_mode()
    def logits(self, ids):
        return self.model(torch.tensor([ids]), use_cache=False).logits[0].numpy()

    @torch.inference_mode()
    def decode(self, prompt, count):
        tokens, new, cache = [], prompt, DynamicCache()
        for _ in range(count):
            output = self.model(torch.tensor([new]), cache, logits_to_keep=1)
            new = [int(output.logits[0, -1].argmax())]
            tokens += new
        return tokens


def load(name):
    """Our model and the reference, on the same weights in memory."""
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    # The weights are mapped from the file at any offset. Unaligned, every product would copy them.
    for parameter in model.parameters():
        parameter.data = parameter.data.clone()
    weights = {key: tensor.numpy() for key, tensor in model.state_dict().items()}
    return GPT2(model.config, weights), Reference(model)


def median_seconds(jobs, repeats):
    """The jobs take turns, so that a busy machine slows them alike."""
    times = [[] for _ in jobs]
    for _ in range(repeats):
        for job, seconds in zip(jobs, times, strict=True):
            time.sleep(0.2)  # the other library's idle threads spin for a while
            start = time.perf_counter()
            job()
            seconds.append(time.perf_counter() - start)
    return [statistics.median(seconds) for seconds in times]


def print_speeds(models, prompt, count, repeats):
    length = min(256, models[0].config.n_positions)
    text = (prompt * math.ceil(length / len(prompt)))[:length]
    print(f"\nMedian of {repeats}; threads: {torch.get_num_threads()}", flush=True)
    for job, tokens, run in [
        (f"logits of {length} tokens", length, lambda model: model.logits(text)),
        (f"decoding {count} tokens", count, lambda model: model.decode(prompt, count)),
    ]:
        run(models[0])  # a new layout may compile
        ours, theirs = median_seconds([lambda m=m, run=run: run(m) for m in models], repeats)
        print(
            f"  {job:22} opgen {tokens / ours:7.1f} tokens/s   "
            f"PyTorch {tokens / theirs:7.1f} tokens/s   ratio {theirs / ours:.2f}",
            flush=True,
        )


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name, or a folder")
    parser.add_argument("--prompt", default=PROMPT)
    parser.add_argument("--tokens", type=int, default=40, help="how many to decode")
    parser.add_argument("--repeats", type=int, default=5, help="timings of each job; 0 for none")
    options = parser.parse_args(argv)

    print(f"Loading {options.model}", flush=True)
    try:
        ours, reference = load(options.model)
        tokenizer = AutoTokenizer.from_pretrained(options.model)
    except (OSError, ValueError) as error:
        sys.exit(f"Cannot load {options.model}: {error}")
    prompt, room = tokenizer.encode(options.prompt), ours.config.n_positions
    if not prompt or not 0 < options.tokens <= room - len(prompt):
        parser.error(
            f"the prompt and --tokens need 1 token or more each and {room} at most together, "
            f"but have {len(prompt)} and {options.tokens}"
        )

    print("Decoding. The first run compiles the kernels.", flush=True)
    tokens = ours.decode(prompt, options.tokens)
    print(f"\n{tokenizer.decode(prompt + tokens)}\n")
    same = tokens == reference.decode(prompt, options.tokens)
    difference = np.abs(ours.logits(prompt + tokens) - reference.logits(prompt + tokens)).max()
    print(f"Same {len(tokens)} tokens as PyTorch: {'yes' if same else 'no'}")
    print(f"Largest difference of a logit: {difference:.1e}")
    if not (same and difference <= TOLERANCE):
        sys.exit(f"The models disagree: the tokens must be the same, and logits within {TOLERANCE}")
    if options.repeats > 0:
        print_speeds([ours, reference], prompt, options.tokens, options.repeats)


if __name__ == "__main__":
    main()
