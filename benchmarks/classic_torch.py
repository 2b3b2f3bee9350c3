"""The classic NICE model in plain PyTorch. It runs in the peers' environment."""

import math
from functools import partial
from itertools import pairwise, product

import torch
from torch import nn

from benchmarks.harness import measure_median_seconds

BATCH_SIZE = 256


class Nice(nn.Module):
    """Additive couplings on even and odd indices, a diagonal scaling, a logistic base."""

    def __init__(self, size=784, coupling_count=4, hidden_layer_count=5, units=1000):
        super().__init__()
        self.networks = nn.ModuleList()
        for _ in range(coupling_count):
            sizes = pairwise([size // 2, *[units] * hidden_layer_count, size // 2])
            layers = [part for pair in sizes for part in (nn.Linear(*pair), nn.ReLU())]
            self.networks.append(nn.Sequential(*layers[:-1]))
        self.log_scale = nn.Parameter(torch.zeros(size))

    def _apply_couplings(self, x, order, sign):
        halves = [x[:, 0::2], x[:, 1::2]]
        for index in order:
            half = index % 2
            shift = self.networks[index](halves[1 - half])
            halves[half] = torch.add(halves[half], shift, alpha=sign)
        return torch.stack(halves, dim=2).flatten(1)

    def forward(self, x):
        """`log p(x)`."""
        z = self._apply_couplings(x, range(len(self.networks)), 1) * self.log_scale.exp()
        log_base = -nn.functional.softplus(z) - nn.functional.softplus(-z)
        return log_base.sum(1) + self.log_scale.sum()

    def sample(self, count):
        z = torch.rand(count, len(self.log_scale)).logit(eps=1e-7) * (-self.log_scale).exp()
        return self._apply_couplings(z, reversed(range(len(self.networks))), -1)


def _make_step_call(shape, variant, device="cpu"):
    """Return a call that trains, and its number of steps.

    `variant` is eager, fused (Adam), compiled (with fused Adam), or one of these with " bfloat16".
    """
    torch.manual_seed(0)
    use_tf32 = "compiled" in variant and device == "cuda"
    torch.set_float32_matmul_precision("high" if use_tf32 else "highest")
    model = Nice(*shape).to(device)
    optimizer = torch.optim.Adam(
        model.parameters(), 1e-3, eps=1e-4, fused="eager" not in variant or None
    )
    pixels = torch.randint(256, (16, BATCH_SIZE, shape[0]), dtype=torch.uint8, device=device)
    mean = pixels.float().mean((0, 1)) / 256

    def compute_loss(batch):
        x = (batch + torch.rand(batch.shape, device=device)) / 256 - mean
        with torch.autocast(device, torch.bfloat16, enabled="bfloat16" in variant):
            return -model(x).mean()

    if "compiled" in variant:
        compute_loss = torch.compile(
            compute_loss, mode="reduce-overhead" if device == "cuda" else None
        )
    step_count = 10 if device == "cpu" and shape[3] < 1000 else 2 if device == "cpu" else 50

    def run_steps():
        for step in range(step_count):
            optimizer.zero_grad()
            loss = compute_loss(pixels[step % len(pixels)])
            loss.backward()
            optimizer.step()
        assert math.isfinite(loss.item())

    return run_steps, step_count


def measure_step_seconds(*arguments):
    run_steps, step_count = _make_step_call(*arguments)
    return measure_median_seconds(run_steps, 3) / step_count


def make_step_calls(shape, precisions):
    variants = product(("eager", "fused", "compiled"), precisions)
    return {variant: _make_step_call(shape, " ".join(variant)) for variant in variants}


def make_inference_calls(shape, row_counts):
    """Return `log_prob` and `sample`, from and to pixel values, for each row count."""
    model = Nice(*shape)
    mean = torch.rand(shape[0])

    @torch.inference_mode()
    def log_prob(x):
        return model(x / 256 - mean).numpy()

    @torch.inference_mode()
    def sample(row_count):
        return ((model.sample(row_count) + mean) * 256).round().clamp(0, 255).numpy()

    calls = {}
    for row_count in row_counts:
        x = torch.randint(256, (row_count, shape[0])).float()
        calls["log_prob", row_count] = partial(log_prob, x), 1
        calls["sample", row_count] = partial(sample, row_count), 1
    return calls


def compute_log_prob(shape, weights, x):
    """Return `log p(x)` under the `weights` of one of our classic models, by their stored keys."""
    model = Nice(*shape)
    state = {"log_scale": weights["scaling.log_scale"].reshape(2, -1).T.ravel()}
    for index, layer in product(range(shape[1]), range(shape[2] + 1)):
        prefix = f"networks.{index}.{2 * layer}"
        state[f"{prefix}.weight"] = weights[f"coupling_{index}.kernel_{layer}"].T
        state[f"{prefix}.bias"] = weights[f"coupling_{index}.bias_{layer}"]
    model.load_state_dict({key: torch.tensor(array) for key, array in state.items()})
    return model(torch.tensor(x)).detach().numpy()
