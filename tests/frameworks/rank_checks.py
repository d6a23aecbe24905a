"""One of two ranks of torch.distributed. test_torch_ranks.py starts both."""

import functools
import sys

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor

from frameworks import kinds
from frameworks.kinds import KINDS, of_arrays


def pair_of(library, name):
    sample = KINDS[name].sample(4)
    ours, arrays = of_arrays(getattr(library.torch, name), sample)
    theirs, _ = of_arrays(functools.partial(KINDS[name].reference, torch), sample)
    return ours, theirs, [torch.tensor(each) for each in arrays]


class Model(torch.nn.Module):
    def __init__(self, function, tensors):
        super().__init__()
        self.function = function
        self.own = torch.nn.ParameterList(
            torch.nn.Parameter(x.clone(), x.is_floating_point()) for x in tensors
        )

    def forward(self, scale):
        return sum((each * scale).sin().sum() for each in self.function(*self.own))


def check_ddp(ours, theirs, tensors):
    gradients = []
    for function, compiles in [(theirs, False), (ours, False), (ours, True)]:
        model = torch.nn.parallel.DistributedDataParallel(Model(function, tensors))
        torch.compiler.reset()
        run = torch.compile(model, backend="aot_eager") if compiles else model
        for step in range(2):
            run(torch.tensor(1.0 + step + dist.get_rank())).backward()
        gradients.append([each.grad for each in model.parameters() if each.requires_grad])
        torch.testing.assert_close(gradients[-1], gradients[0])


def both_passes(function, tensors):
    trained = [x.requires_grad_() for x in tensors if x.is_floating_point()]
    outputs = function(*tensors)
    return [*outputs, *torch.autograd.grad(outputs, trained, [y.detach().cos() for y in outputs])]


def check_dtensor(mesh, ours, theirs, tensors):
    expected = both_passes(theirs, [x.clone() for x in tensors])
    for dim in range(tensors[0].ndim):
        placements = [Shard(dim), *[Replicate()] * (len(tensors) - 1)]
        given = [
            distribute_tensor(x.clone(), mesh, [p])
            for x, p in zip(tensors, placements, strict=True)
        ]
        torch.testing.assert_close([x.full_tensor() for x in both_passes(ours, given)], expected)


def main(rank, store):
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    library, mesh = kinds.load(), init_device_mesh("cpu", (2,))
    for name, kind in KINDS.items():
        print(name, flush=True)
        check_ddp(*pair_of(library, name))
        if kind.is_formula:
            check_dtensor(mesh, *pair_of(library, name))
    x, weight = pair_of(library, "rms_norm")[2]
    given = distribute_tensor(x, mesh, [Shard(1)]), distribute_tensor(weight, mesh)
    for function in (
        library.torch.rms_norm,
        torch.compile(library.torch.rms_norm, backend="aot_eager", fullgraph=True),
    ):
        out = function(*given)
        assert out.placements == (Shard(1),)
        torch.testing.assert_close(out.full_tensor(), library.torch.rms_norm(x, weight))
    try:
        library.torch.cube(given[0])
    except ValueError as error:
        print(error)
    dist.destroy_process_group()


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
