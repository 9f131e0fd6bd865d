"""Stand-ins for CUDA's graphs and streams on the CPU, with the same traps."""

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from padtone_engine.generation import compiling

aten = torch.ops.aten
# They make the host wait for the device, or copy from the host's memory.
WAITING = {aten._local_scalar_dense, aten.nonzero, aten.equal, aten.masked_select, aten.is_nonzero, aten.allclose}


class Tape(TorchDispatchMode):
    """Notes each operation with its very tensors."""

    def __init__(self):
        super().__init__()
        self.operations = []

    @classmethod
    def ignore_compile_internals(cls):
        return True

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if operation is torch.ops.padtone.attention.default:  # a graph holds its kernels, and not its Python
            with self:
                return compiling.attention(*args, **kwargs)
        result = operation(*args, **kwargs)
        self.operations.append((operation, args, kwargs, result))
        return result

    @property
    def waits(self):
        return [operation for operation, *_ in self.operations if operation.overloadpacket in WAITING]

    def replay(self):
        for operation, args, kwargs, result in self.operations:
            new = operation(*args, **kwargs)
            for fixed, value in zip(pytree.tree_leaves(result), pytree.tree_leaves(new), strict=True):
                if isinstance(fixed, torch.Tensor) and fixed.data_ptr() != value.data_ptr():  # or it is a view
                    fixed.copy_(value)


class TapeRecorder:
    """A replay runs no Python, reads the memory that was read when recording, and overwrites what was written."""

    def __init__(self, device=None):
        pass

    def record(self, work):
        with Tape() as tape:
            work()
        if tape.waits:
            raise RuntimeError(f"{tape.waits[0]} is not permitted when the stream is capturing")
        return tape.replay

    def wait(self):
        pass


class LateStream:
    """What it makes is NaN until it is joined."""

    def __init__(self, device=None):
        self.pending, self.started = [], 0

    def start(self, work):
        outputs = work()
        self.pending += [(output, output.clone()) for output in outputs]
        self.started += 1
        return [output.fill_(torch.nan) for output in outputs]

    def join(self):
        while self.pending:
            output, values = self.pending.pop()
            output.copy_(values)
