"""app.py under the real `spaces` package, less its two calls that need a physical GPU."""

import os
import runpy
import sys

import torch

# As it loads, spaces uses three things that a CPU build of torch lacks.
torch.cuda._is_in_bad_fork = bool  # False, in a form that pickles
torch._C._cuda_init = getattr(torch._C, "_cuda_init", None)
built_for, torch.version.cuda = torch.version.cuda, torch.version.cuda or "12.8"
import spaces.zero.torch  # noqa: E402

torch.version.cuda = built_for
spaces.zero.torch.init = lambda uuid: None
spaces.zero.torch.move = lambda callback=None: None
assert torch.cuda.is_available(), "outside a run, spaces pretends that there is a GPU"

# With a CUDA build of torch, a gradient in this process would spoil every later fork.
server, grad = os.getpid(), torch.autograd.grad


def watched(*given, **more):
    if os.getpid() == server:
        print("autograd ran in the server", flush=True)
    return grad(*given, **more)


torch.autograd.grad = watched
sys.path.insert(0, ".")
runpy.run_path("app.py", run_name="__main__")
