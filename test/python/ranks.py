"""Processes that form a gloo group, and the jobs that the tests give them."""

import datetime
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from types import SimpleNamespace

import torch
import torch.distributed as dist

import problems
import ssm_kernels
from ssm_kernels.compat import fla

_GROUPS = {}


def _join(rank, size, store):
    torch.set_num_threads(1)
    torch.use_deterministic_algorithms(True, warn_only=True)  # torch.empty then gives NaN.
    timeout = datetime.timedelta(seconds=200)
    dist.init_process_group("gloo", f"file://{store}", timeout, size, rank)
    # The last ranks, so that a rank's number in its group is not its number in the world.
    for count in range(1, size + 1):
        _GROUPS[count] = dist.new_group(list(range(size - count, size)), timeout)


class Ranks:
    def __init__(self, size, store):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["torch._inductor.config", "torch.distributed.tensor"])
        self._processes = [
            ProcessPoolExecutor(1, context, _join, (rank, size, store)) for rank in range(size)
        ]
        self.run(int, [()] * size)

    def run(self, job, arguments):
        """Runs `job(*each)` on as many ranks as there are arguments."""
        members = self._processes[-len(arguments) :]
        futures = [one.submit(job, *each) for one, each in zip(members, arguments, strict=True)]
        return [each.result() for each in futures]

    def close(self):
        for each in self._processes:
            each.shutdown()


def _function(kernel, settings):
    if settings is None:
        return getattr(ssm_kernels.distributed, kernel.removesuffix("_packed"))
    loaded = ssm_kernels.load(problems.source(kernel))
    return ssm_kernels.distributed.distribute(loaded, **settings)


def _placed(arguments, device):
    def place(each):
        return each.to(device, copy=True).requires_grad_(each.is_floating_point())

    return {k: place(v) if isinstance(v, torch.Tensor) else v for k, v in arguments.items()}


def _with_gradients(outputs, arguments, seeds):
    """`seeds` has an entry for each output, in order."""
    outputs = list(outputs.values()) if isinstance(outputs, dict) else outputs
    outputs = dict(zip(seeds, outputs if isinstance(outputs, list | tuple) else [outputs]))  # noqa: B905
    seeded = {name: each for name, each in seeds.items() if each is not None}
    leaves = {k: v for k, v in arguments.items() if seeded and getattr(v, "requires_grad", False)}
    if seeded:
        torch.autograd.backward([outputs[name] for name in seeded], list(seeded.values()))
    return outputs | {f"d_{name}": each.grad for name, each in leaves.items()}


def on_slice(kernel, settings, size, device, arguments, seeds):
    arguments = _placed(arguments, device)
    outputs = _function(kernel, settings)(**arguments, group=_GROUPS[size])
    seeds = {name: None if each is None else each.to(device) for name, each in seeds.items()}
    return {k: v.detach().cpu() for k, v in _with_gradients(outputs, arguments, seeds).items()}


def on_mesh(kernel, shape, axes, arguments, seeds):
    """Shards the tensors with time along these axes, and leaves the others plain."""
    from torch.distributed.tensor import DTensor, Replicate, Shard, init_device_mesh

    mesh, arguments = init_device_mesh("cpu", shape), _placed(arguments, "cpu")
    given = dict(arguments)
    for name, each in arguments.items():
        if "t" in (own := problems.axes(kernel, name)):
            placements = [Shard(own.index(axis)) if axis in own else Replicate() for axis in axes]
            given[name] = DTensor.from_local(each, mesh).redistribute(mesh, placements)
    outputs = _function(kernel, None)(**given)
    results = _with_gradients([each.full_tensor() for each in outputs], arguments, seeds)
    return {name: each.detach() for name, each in results.items()}, str(outputs[0].placements)


def as_fla(size, device, arguments, bounds, is_first, is_last):
    context = SimpleNamespace(group=_GROUPS[size], is_first_rank=is_first, is_last_rank=is_last)
    context.cu_seqlens = torch.tensor(bounds, dtype=torch.int32, device=device)
    leading = (arguments[name].to(device) for name in ("q", "k", "v", "log_decay", "beta"))
    return fla.chunk_gated_delta_rule(*leading, scale=1.0, cp_context=context)[0].cpu()
