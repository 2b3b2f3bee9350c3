"""zuko's spline flows."""

import time

import numpy as np
import torch
import zuko


def make_coupling_calls(size, coupling_count, hidden_layer_count, units, row_count):
    """Return a step, scoring and sampling of a flow of spline couplings with eight bins."""
    flow = zuko.flows.NICE(
        size,
        transforms=coupling_count,
        hidden_features=[units] * hidden_layer_count,
        univariate=zuko.transforms.MonotonicRQSTransform,
        shapes=[(8,), (8,), (7,)],
    )
    optimizer = torch.optim.Adam(flow.parameters(), 1e-3)
    x = torch.randn(row_count, size)

    def take_step():
        optimizer.zero_grad()
        (-flow().log_prob(x[:256]).mean()).backward()
        optimizer.step()

    return {
        "step": (take_step, 1),
        "scoring": (torch.inference_mode()(lambda: flow().log_prob(x)), 1),
        "sampling": (torch.inference_mode()(lambda: flow().sample((row_count,))), 1),
    }


def measure_learning_curve(train, test):
    """Train the autoregressive spline flow, 5 transforms of 2 x 128, on standardized columns.

    It stops when plateaus have cut its rate fiftyfold. Evaluating on the test rows is not timed.

    Returns:
        The seconds of training and the test likelihood, at each new best validation likelihood.
    """
    torch.manual_seed(0)
    mean, stddev = train.mean(0), train.std(0)
    train, test = (torch.tensor((part - mean) / stddev).float() for part in (train, test))
    train = train[torch.randperm(len(train))]
    validation, train = train[: len(train) // 10], train[len(train) // 10 :]
    flow = zuko.flows.NSF(train.shape[1], transforms=5, hidden_features=[128, 128])
    optimizer = torch.optim.Adam(flow.parameters(), 1e-3)
    scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, "max", 0.5, 4)
    curve, seconds, best_log_prob = [], 0.0, -np.inf
    while optimizer.param_groups[0]["lr"] > 2e-5:
        start = time.perf_counter()
        for batch in train[torch.randperm(len(train))].split(256):
            optimizer.zero_grad()
            (-flow().log_prob(batch).mean()).backward()
            optimizer.step()
        with torch.no_grad():
            log_prob = flow().log_prob(validation).mean().item()
            scheduler.step(log_prob)
            seconds += time.perf_counter() - start
            if log_prob > best_log_prob:
                best_log_prob = log_prob
                curve.append((seconds, flow().log_prob(test).mean().item() - np.log(stddev).sum()))
    return curve
