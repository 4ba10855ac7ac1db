"""Compiles every launch plan for a GPU that is not here, and prints the shared memory of each as JSON.

    python -m tests.kernels.ahead CAPABILITY [--widths D ...] [--gates GATE ...] [--half] [--assemble]

It runs in its own process, as the interpreter must be off. Shared memory is settled early in a compile;
the slow rest, down to machine code, runs for the default forward and Hopper's, or with --assemble for all.
It fails if machine code for Hopper has a flaw that `assembled.py` knows.
"""

import argparse
import itertools
import json
import tempfile

import torch
import triton
from triton._C.libtriton import ir, nvidia, passes
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import CUDABackend, get_ptx_version_from_options

from linlens.kernels import ops, pool
from linlens.kernels.common import call, launch, replay
from linlens.kernels.layer import convolution, norm
from tests.kernels.assembled import serialised, unset_registers


class AbsentDriver:
    def __init__(self, capability):
        self.capability = capability

    def get_current_target(self):
        return GPUTarget("cuda", self.capability, 32)

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0


class Allocated(Exception):
    """Ends a compile, with the bytes of shared memory."""


def stop_after_allocation(backend, module, metadata, options, capability):
    manager = ir.pass_manager(module.context)
    passes.convert.add_scf_to_cf(manager)
    version = get_ptx_version_from_options(options, capability)
    nvidia.passes.ttgpuir.add_allocate_shared_memory_nv(manager, capability, version)
    manager.run(module, "allocate")
    raise Allocated(module.get_int_attr("ttg.shared"))


def run_every_kernel(dtype, D, gate, chunk):
    """On CPU tensors, one long head, so that it is split. Nothing is computed."""
    x, per_token = torch.zeros(1, 1, 4096, D, dtype=dtype), torch.zeros(1, 1, 4096)
    v = x[..., :128].contiguous().requires_grad_()
    g = {None: None, "head": per_token.clone(), "feature": x.float().clone()}[gate]
    S, z = torch.zeros(1, 1, D, v.shape[3]), torch.zeros(1, 1, D)
    linear = call.Call(x, x, v, g if g is None else g.requires_grad_(), S=S, z=z, phi="elu", normalize=True)
    delta = [linear._replace(beta=per_token, z=None, phi="identity", normalize=False)] if gate else []
    for each in (linear, *delta):
        out = ops.attend(each._replace(chunk=chunk), needs_grad=True)[0]
        if chunk is None:
            out.backward(out.detach())
            step = each._replace(**{name: t[:, :, :1] for name, t in each.by_token.items()})
            ops.attend(step, False)
            pool.step(step._replace(S=None, z=None), call.Pool(step.S, step.z, torch.tensor([0])))


def run_the_layers_kernels(dtype):
    x, bounds = torch.zeros(1, 64, 8192, dtype=dtype, requires_grad=True), torch.tensor([0, 5, 64])
    taps, recent = torch.zeros(4, 8192, dtype=dtype), torch.zeros(2, 3, 8192, dtype=dtype)
    (y,) = convolution.convolve(convolution.Convolution(x, taps, taps[0], recent, bounds, True), [8192])
    y = y.view(-1, 64, 128)
    norm.norm(norm.Norm(y, taps[0, :128], y, "silu", False, 1e-6)).backward(y.detach())


def main(flags):
    capability, found, seen, lower = flags.capability, [], set(), CUDABackend.make_llir

    def compile_only(kernel, programs, plan, arguments):
        # A kernel that sees only a tile of the features needs the same memory at every width.
        key = kernel.fn, plan, dtype, gate, tuple(x is None or x is True for x in arguments)
        if key in seen:
            return
        seen.add(key)
        about = {"kernel": kernel.fn.__name__, "case": f"{dtype} {D=} {gate=} {plan}"}
        whole = assemble or (kernel.fn.__name__ == "forward_hopper" and gate != "feature")
        CUDABackend.make_llir = lower if whole else stop_after_allocation
        try:
            compiled = kernel.warmup(*arguments, grid=(programs,), **plan.options)
        except Allocated as early:
            found.append(about | {"shared": early.args[0]})
        else:
            sass = compiled.asm["sass"] if capability == 90 else ""
            assert not unset_registers(sass), f"miscompiled: {about}"
            assert not (kernel.is_gluon() and serialised(sass)), f"its products do not overlap: {about}"
            found.append(about | {"shared": compiled.metadata.shared})

    triton.runtime.driver.set_active(AbsentDriver(capability))
    call.gpu = convolution.gpu = norm.gpu = lambda index: call.Gpu(capability, 132, gluon=True)
    launch.dispatch, replay._known = compile_only, lambda compiled: False
    # fp16 takes the plans of fp32 and needs less memory, but it is a T4's only half precision.
    dtypes = (torch.bfloat16 if capability >= 80 else torch.float16, torch.float32)
    default = dtypes[0], 64, None, 64
    gates = [None if name == "none" else name for name in flags.gates]
    cases = itertools.product(dtypes[:1] if flags.half else dtypes, flags.widths, gates, (None, 128))
    for case in (default, (*default[:3], None), *cases):  # the second has the ungated backward pass
        dtype, D, gate, chunk = case
        assemble = flags.assemble or case == default
        run_every_kernel(dtype, D, gate, chunk)
    assemble = True
    run_the_layers_kernels(dtype)
    print(json.dumps(found))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("capability", type=int)
    parser.add_argument("--widths", type=int, nargs="+", default=[64, 128, 256])
    parser.add_argument("--gates", nargs="+", default=["none", "head", "feature"])
    parser.add_argument("--half", action="store_true", help="leave out fp32")
    parser.add_argument("--assemble", action="store_true")
    with tempfile.TemporaryDirectory() as triton.knobs.cache.dir:
        main(parser.parse_args())
