"""Plain PyTorch loops for the front end's tests, and the comparison with them."""

import runpy
from pathlib import Path

import torch

GALLERY = Path(__file__).parents[2] / "examples" / "gallery"
BOUNDS = {torch.float32: 2e-5, torch.float16: 2e-3, torch.bfloat16: 1e-2}


def gallery(name):
    return runpy.run_path(str(GALLERY / f"{name}.py"))[name]


def loop(step, *sequences, state=0.0, reverse=False):
    """Stacks the outputs of `step(state, *tokens)`, which also gives the next state."""
    outputs = []
    for t in sorted(range(sequences[0].shape[1]), reverse=reverse):
        output, state = step(state, *(each[:, t] for each in sequences))
        outputs.append(output)
    return torch.stack(outputs[::-1] if reverse else outputs, 1)


def outer(k, v):
    return k[..., :, None] * v[..., None, :]


def read(q, state):
    return (q[..., None] * state).sum(-2)


def error(found, wanted):
    assert found.shape == wanted.shape
    difference = found.detach().cpu().to(wanted.dtype) - wanted.detach()
    return (difference.norm() / wanted.detach().norm().clamp_min(1e-30)).item()


def widen(tensor):
    if tensor.is_complex():
        return tensor.detach().cpu().to(torch.complex128)
    return tensor.detach().cpu().double() if tensor.is_floating_point() else tensor.cpu()


def check(kernel, reference, inputs, device, *, bound=None, gradients=True):
    """Holds the first result, and its gradients, against the reference in float64."""
    bound = bound or max(BOUNDS.get(each.dtype, 2e-5) for each in inputs)
    learns = [gradients and (each.is_floating_point() or each.is_complex()) for each in inputs]
    ours = [x.detach().to(device).requires_grad_(on) for x, on in zip(inputs, learns, strict=True)]
    theirs = [widen(x).requires_grad_(on) for x, on in zip(inputs, learns, strict=True)]
    found, wanted = kernel(*ours), reference(*theirs)
    found = found[0] if isinstance(found, tuple) else found
    assert error(found, wanted) < bound
    if gradients:
        seed = torch.randn_like(found)
        found.backward(seed)
        wanted.backward(widen(seed))
        pairs = [(a.grad, b.grad) for a, b in zip(ours, theirs, strict=True) if b.grad is not None]
        errors = [error(*pair) for pair in pairs]
        assert all(each < 2 * bound for each in errors), errors
