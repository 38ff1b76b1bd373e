"""The digits and GPT-2 examples, against the same models in PyTorch. Nothing is downloaded."""

import itertools
import re

import matplotlib.image
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from program_cases import to_torch
from torch.utils import _pytree as pytree

import generated as ops
from examples import digits


def test_digits_reaches_96_percent_with_progress_and_a_plot(tmp_path, capsys):
    digits.main(["--plot", str(tmp_path / "plots" / "loss.png")])
    printed = capsys.readouterr().out
    assert float(re.search(r"450 held-out images: ([\d.]+)%", printed)[1]) >= 96
    assert printed.count("  loss ") == digits.EPOCHS
    assert matplotlib.image.imread(tmp_path / "plots" / "loss.png").std() > 0


def test_digits_uses_the_five_founding_operators_and_no_numpy():
    weights = digits.initial_weights(np.random.default_rng(0))
    program = ops.trace(digits.loss, weights, ("batch", 8, 8), ("batch", 10))
    founding = {"fc", "rrelu", "mish", "elementwise_mul", "smooth_l1_loss"}
    assert {step.type for step in program.steps} == founding | {"reduce_mean"}


def test_the_first_50_steps_of_digits_follow_pytorch():
    images, _, labels, _ = digits.load()
    rng = np.random.default_rng(0)
    weights = digits.initial_weights(rng)
    theirs = to_torch(weights)
    sgd = torch.optim.SGD(pytree.tree_leaves(theirs), digits.LEARNING_RATE, digits.MOMENTUM)

    def linear(x, name):
        return x @ theirs[name]["w"] + theirs[name]["bias"]

    def torch_step(x, targets, slopes):
        hidden = linear(x.flatten(1), "first")
        hidden = F.mish(linear(torch.where(hidden < 0, hidden * slopes, hidden), "second"))
        scores = linear(hidden * theirs["gain"]["y"], "last")
        loss = F.smooth_l1_loss(scores, targets, reduction="sum") / len(x)
        sgd.zero_grad()
        loss.backward()
        sgd.step()
        return loss.item()

    step, losses = digits.optimiser(weights), []
    epochs = itertools.chain.from_iterable(digits.batches(images, labels, rng) for _ in range(2))
    for number, (x, targets) in enumerate(itertools.islice(epochs, 50)):
        # A draw depends on the seed and the position, so negative inputs reveal every slope.
        ops.seed(number)
        slopes = -ops.rrelu(-np.ones((len(x), digits.HIDDEN), np.float32))
        ops.seed(number)
        losses.append([step(x, targets), torch_step(*map(torch.tensor, (x, targets, slopes)))])

    ours, expected = np.transpose(losses)
    assert len(ours) == 50
    assert ours[-1] < ours[0] / 2
    np.testing.assert_allclose(ours, expected, rtol=1e-4)
    for found, other in zip(*map(pytree.tree_leaves, (weights, theirs)), strict=True):
        np.testing.assert_allclose(found, other.detach(), atol=1e-5)


@pytest.fixture(scope="module")
def tiny_gpt2(tmp_path_factory):
    """A folder with a random model, whose tokenizer has a token for each letter."""
    import transformers

    folder = tmp_path_factory.mktemp("gpt2")
    letters = {letter: number for number, letter in enumerate("abcdefghijklmnopqrstuvwxyzĠ")}
    tokenizer = transformers.GPT2Tokenizer(vocab=letters, merges=[])
    config = transformers.GPT2Config(
        vocab_size=len(tokenizer), n_positions=48, n_embd=32, n_layer=2, n_head=4
    )
    config.bos_token_id = config.eos_token_id = None
    torch.manual_seed(0)
    model = transformers.GPT2LMHeadModel(config)
    with torch.no_grad():
        for parameter in model.parameters():  # or the biases would be 0 and the scales 1
            parameter += 0.3 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.fixture
def gpt2():
    from examples import gpt2

    return gpt2


@pytest.mark.parametrize("prompt", [[3], [3, 1, 4, 1, 5, 9, 2, 6]])
def test_gpt2_gives_the_logits_and_greedy_tokens_of_transformers(gpt2, tiny_gpt2, prompt):
    ours, reference = gpt2.load(tiny_gpt2)
    expected = reference.model.generate(torch.tensor([prompt]), max_new_tokens=30, do_sample=False)
    text = expected[0].tolist()
    assert len(set(text[len(prompt) :])) > 2
    assert prompt + ours.decode(prompt, 30) == text
    np.testing.assert_allclose(ours.logits(text), reference.logits(text), atol=1e-4)


def test_gpt2_reports_agreement_and_both_speeds(gpt2, tiny_gpt2, capsys):
    gpt2.main(["--model", tiny_gpt2, "--prompt", "one two", "--tokens", "9", "--repeats", "1"])
    printed = capsys.readouterr().out
    assert "Same 9 tokens as PyTorch: yes" in printed
    assert len(re.findall(r"opgen +[\d.]+ tokens/s +PyTorch +[\d.]+ tokens/s", printed)) == 2


def test_gpt2_fails_when_the_models_disagree(gpt2, tiny_gpt2, monkeypatch):
    monkeypatch.setattr(ops, "gelu", lambda x, approximate: ops.mish(x))
    with pytest.raises(SystemExit, match="The models disagree"):
        gpt2.main(["--model", tiny_gpt2, "--prompt", "one two", "--tokens", "9"])


def test_gpt2_refuses_more_tokens_than_the_model_has_positions(gpt2, tiny_gpt2, capsys):
    with pytest.raises(SystemExit):
        gpt2.main(["--model", tiny_gpt2, "--prompt", "one two", "--tokens", "42"])
    assert "48 at most together, but have 7 and 42" in capsys.readouterr().err
