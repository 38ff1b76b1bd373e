"""Teach a small network, fc -> mish -> fc, to fit a wave. It uses generated operators alone."""

import numpy as np

import generated as ops

SAMPLES, HIDDEN, STEPS = 256, 32, 1000
LEARNING_RATE, MOMENTUM = 0.05, 0.9


def loss_and_gradients(weights, x, y):
    w1, b1, w2, b2 = weights
    hidden, back_first = ops.vjp(ops.fc, x, w1, b1)
    activated, back_mish = ops.vjp(ops.mish, hidden)
    predicted, back_second = ops.vjp(ops.fc, activated, w2, b2)
    losses, back_loss = ops.vjp(ops.smooth_l1_loss, predicted, y, sigma=1.0)

    predicted_grad = back_loss(np.full_like(losses, 1 / len(losses)), wrt=("x",)).x_grad
    second = back_second(predicted_grad)
    first = back_first(back_mish(second.input_grad).x_grad, wrt=("w", "bias"))
    return losses.mean(), [first.w_grad, first.bias_grad, second.w_grad, second.bias_grad]


def main():
    rng = np.random.default_rng(0)
    x = np.linspace(-3, 3, SAMPLES, dtype=np.float32)[:, None]
    y = np.sin(2 * x)
    weights = [
        rng.standard_normal((1, HIDDEN), np.float32),
        rng.standard_normal(HIDDEN, np.float32),
        rng.standard_normal((HIDDEN, 1), np.float32) / HIDDEN,
        np.zeros(1, np.float32),
    ]
    velocities = [np.zeros_like(weight) for weight in weights]

    print("Fitting sin(2x). The first run compiles the kernels; later runs load them.", flush=True)
    for step in range(STEPS + 1):
        loss, gradients = loss_and_gradients(weights, x, y)
        if step % 100 == 0:
            print(f"step {step:4}  loss {loss:.5f}", flush=True)
        for weight, velocity, gradient in zip(weights, velocities, gradients, strict=True):
            velocity *= MOMENTUM
            velocity -= LEARNING_RATE * gradient
            weight += velocity


if __name__ == "__main__":
    main()
