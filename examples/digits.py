"""Classify scikit-learn's handwritten digits with a network of generated operators.

Run it with `python -m examples.digits`.
"""

import argparse
import math
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import generated as ops

PIXELS, HIDDEN, CLASSES = 64, 128, 10
EPOCHS, BATCH = 40, 32
LEARNING_RATE, MOMENTUM = 0.05, 0.9


def load():
    """Training images, held-out images, training labels and held-out labels."""
    digits = load_digits()
    images = (digits.images / 16).astype(np.float32)
    return train_test_split(
        images, digits.target, test_size=0.25, stratify=digits.target, random_state=0
    )


def initial_weights(rng):
    def layer(inputs, outputs):
        w = rng.standard_normal((inputs, outputs), np.float32) / math.sqrt(inputs)
        return {"w": w, "bias": np.zeros(outputs, np.float32)}

    return {
        "first": layer(PIXELS, HIDDEN),
        "second": layer(HIDDEN, HIDDEN),
        "gain": {"y": np.ones(HIDDEN, np.float32)},
        "last": layer(HIDDEN, CLASSES),
    }


def scores(weights, images):
    hidden = ops.rrelu(ops.fc(images, **weights["first"]))
    hidden = ops.mish(ops.fc(hidden, **weights["second"]))
    return ops.fc(ops.elementwise_mul(hidden, **weights["gain"]), **weights["last"])


def loss(weights, images, targets):
    return ops.reduce_mean(ops.smooth_l1_loss(scores(weights, images), targets, sigma=1.0))


def batches(images, labels, rng):
    """One epoch of images and one-hot targets, shuffled."""
    order = rng.permutation(len(images))
    for start in range(0, len(order), BATCH):
        chosen = order[start : start + BATCH]
        yield images[chosen], np.eye(CLASSES, dtype=np.float32)[labels[chosen]]


def optimiser(weights):
    """A function that takes one step of SGD with momentum, in place, and returns the loss."""
    loss_and_gradients = ops.value_and_grad(loss)
    velocities = {(layer, name): 0 for layer in weights for name in weights[layer]}

    def step(images, targets):
        value, gradients = loss_and_gradients(weights, images, targets)
        for (layer, name), velocity in velocities.items():
            velocities[layer, name] = MOMENTUM * velocity + gradients[layer][name]
            weights[layer][name] -= LEARNING_RATE * velocities[layer, name]
        return float(value)

    return step


def accuracy(weights, images, labels):
    # In the inference form, rrelu uses its mean slope and draws nothing.
    predict = ops.trace(scores, weights, ("batch", 8, 8)).for_inference()
    return np.mean(ops.argmax(predict(weights, images)) == labels)


def plot(losses, path):
    """`losses` has a row for each epoch and a column for each step."""
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    epochs, steps = losses.shape
    axes.plot(np.arange(losses.size) / steps, losses.ravel(), alpha=0.3, label="each batch")
    axes.plot(np.arange(epochs) + 0.5, losses.mean(axis=1), label="mean of the epoch")
    axes.set(title="Digits", xlabel="epoch", ylabel="smooth L1 training loss", yscale="log")
    axes.legend()
    figure.savefig(path)


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", type=Path, default="build/digits-loss.png", help="the loss plot")
    parser.add_argument("--seed", type=int, default=0, help="for weights, shuffling and rrelu")
    options = parser.parse_args(argv)
    options.plot.parent.mkdir(parents=True, exist_ok=True)

    images, held_out_images, labels, held_out_labels = load()
    ops.seed(options.seed)
    rng = np.random.default_rng(options.seed)
    weights = initial_weights(rng)
    step, losses = optimiser(weights), []
    print(f"Training on {len(images)} images. The first run compiles the kernels.", flush=True)
    for epoch in range(1, EPOCHS + 1):
        losses.append([step(*batch) for batch in batches(images, labels, rng)])
        print(f"epoch {epoch:2}/{EPOCHS}  loss {np.mean(losses[-1]):.4f}", flush=True)

    share = accuracy(weights, held_out_images, held_out_labels)
    print(f"Accuracy on {len(held_out_images)} held-out images: {share:.1%}")
    plot(np.array(losses), options.plot)
    print(f"Loss plot: {options.plot}")


if __name__ == "__main__":
    main()
