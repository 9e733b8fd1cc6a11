"""A stand-in for a GPU: a torch backend in Python that computes on the CPU, and refuses tensors left there.

A backend is registered for good, so it runs in a process of its own: python -m tests.local.other_device
"""

import torch
from lightning.pytorch.accelerators import CPUAccelerator
from lightning.pytorch.strategies import SingleDeviceStrategy
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from fedqv import fit
from fedqv.local.engines import devices
from tests.helpers import TINY

DEVICE, aten = "other:0", torch.ops.aten
TRANSFERS = []


class Elsewhere(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, real):
        layout = {"strides": real.stride(), "storage_offset": real.storage_offset(), "dtype": real.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, real.shape, device=DEVICE, **layout)
        tensor.real_tensor = real
        return tensor

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        given = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        left_behind = [tensor for tensor in given if not isinstance(tensor, cls) and tensor.ndim]
        if left_behind and func is not aten.copy_.default:
            raise RuntimeError(f"{func} got tensors on two devices")
        TRANSFERS.extend(tuple(tensor.shape) for tensor in left_behind)
        real_args, real_kwargs = tree_map(on_the_cpu, (args, kwargs))
        if func is aten.convolution_backward_overrideable.default:
            *tensors, stride, padding, dilation, transposed, extra, groups, wanted = real_args
            func, real_args = (
                aten.convolution_backward,
                [*tensors, None, stride, padding, dilation, transposed, extra, groups, wanted],
            )
        result = STAND_INS.get(func, func)(*real_args, **real_kwargs)
        if kwargs.get("device") == torch.device("cpu"):
            return result
        known = {id(on_the_cpu(tensor)): tensor for tensor in given}
        return tree_map_only(torch.Tensor, lambda real: known[id(real)] if id(real) in known else cls(real), result)


def on_the_cpu(leaf):
    return leaf.real_tensor if isinstance(leaf, Elsewhere) else "cpu" if isinstance(leaf, torch.device) else leaf


STAND_INS = {aten.convolution_overrideable.default: aten.convolution}


def register():
    """The backend lasts as long as the library that this returns."""
    _setup_privateuseone_for_python_backend("other")
    library = torch.library.Library("aten", "IMPL")
    for name, factory in ("empty_strided", aten.empty_strided), ("empty.memory_format", aten.empty.memory_format):

        def allocate(*args, factory=factory, **kwargs):
            return Elsewhere(factory(*args, **kwargs | {"device": "cpu"}))

        library.impl(name, allocate, "PrivateUse1")
    library.impl("_copy_from", lambda source, target, *_: on_the_cpu(target).copy_(on_the_cpu(source)), "PrivateUse1")
    return library


class Accelerator(CPUAccelerator):
    def setup_device(self, device):
        pass


def main(out):
    settings = TINY | {"model": "tests.local.test_devices.WithBatchNorm", "attack": "Neurotoxin", "malicious": 0.5}
    [expected] = fit(settings, engine="lightning", out=f"{out}/cpu")
    placement = devices.placement
    devices.placement = lambda _: {"strategy": SingleDeviceStrategy(DEVICE, accelerator=Accelerator())}
    TRANSFERS.clear()
    [found] = fit(settings, engine="lightning", out=f"{out}/other")
    devices.placement = placement
    torch.testing.assert_close(
        *(torch.tensor(run.metrics["loss"].to_numpy()) for run in (found, expected)), rtol=1e-4, atol=0
    )
    test_sets = [shape for shape in TRANSFERS if len(shape) == 4 and shape[0] >= 500]
    assert len(test_sets) == 2, f"the plain and the stamped test set should move once each, not {test_sets}"
    # Autograd now has a thread for the device, which a forked worker would not survive.
    assert len(fit(TINY, engine="lightning", out=f"{out}/grid", rounds=1, grid={"seed": [0, 1]})) == 2


if __name__ == "__main__":
    import sys

    backend = register()
    main(sys.argv[1])
