"""app.py under the real `spaces` package, less its two calls that need a physical GPU."""

import runpy
import sys

import torch

# spaces reads the CUDA version as it loads, and a CPU build of torch has none.
built_for, torch.version.cuda = torch.version.cuda, torch.version.cuda or "12.8"
import spaces.zero.torch  # noqa: E402

torch.version.cuda = built_for
spaces.zero.torch.init = lambda uuid: None
spaces.zero.torch.move = lambda callback=None: None
assert torch.cuda.is_available(), "outside a run, spaces pretends that there is a GPU"
sys.path.insert(0, ".")
runpy.run_path("app.py", run_name="__main__")
