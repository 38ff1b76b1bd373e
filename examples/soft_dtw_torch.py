"""Train a PyTorch forecaster with soft-DTW, a loss that PyTorch lacks.

Each series ends in a peak whose height is predictable but whose time is only roughly so. The
squared error hedges over the times and smears the peak. Soft-DTW forgives a shift, and keeps it.

Run it with `python -m examples.soft_dtw_torch`.
"""

import argparse

import torch
from torch import nn

from generated.torch import soft_dtw

PAST, FUTURE, BATCH = 16, 32, 64


def series(count):
    """A peak in the past, and its echo: as high, and at a time that is off by up to 5 steps."""
    height, time = 0.5 + torch.rand(count, 1), 3 + 10 * torch.rand(count, 1)
    echo = time + 8 + 10 * (torch.rand(count, 1) - 0.5)

    def peak(length, centre):
        return height * torch.exp(-((torch.arange(length) - centre) ** 2) / 4)

    return peak(PAST, time), peak(FUTURE, echo)


def warping_loss(forecast, future):
    return soft_dtw(forecast[..., None], future[..., None], gamma=0.01).mean()


def train(loss_of, steps):
    model = nn.Sequential(nn.Linear(PAST, 128), nn.ReLU(), nn.Linear(128, FUTURE))
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    for step in range(1, steps + 1):
        past, future = series(BATCH)
        loss = loss_of(model(past), future)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step == 1 or step % 100 == 0:
            print(f"  step {step:4}  loss {loss.item():8.4f}", flush=True)
    return model


def peak_share(model, past, future):
    """How much of the true peak's height the forecasts reach, on average."""
    with torch.no_grad():
        return (model(past).amax(1) / future.amax(1)).mean().item()


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=500, help="training steps for each loss")
    steps = parser.parse_args(arguments).steps
    torch.manual_seed(0)
    held_out, shares = series(1000), {}
    losses = {"squared error": nn.functional.mse_loss, "soft-DTW": warping_loss}
    for name, loss_of in losses.items():
        print(f"Training with {name}")
        shares[name] = peak_share(train(loss_of, steps), *held_out)
    for name, share in shares.items():
        print(f"With {name}, forecasts reach {share:.0%} of the height of held-out peaks.")
    return shares


if __name__ == "__main__":
    main()
