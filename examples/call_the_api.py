"""Run the three main experiments through a page's API, and print the backend that each one used.

python examples/call_the_api.py          starts a page of its own
python examples/call_the_api.py URL      uses a running one, or a Space as owner/name
"""

import subprocess
import sys
import time

from gradio_client import Client

RUNS = {
    "sharpness": {"source": "needle", "length": 256},
    "recall": {"probe": "pairs", "dims": [32], "mechanisms": ["softmax", "elu", "identity"]},
    "throughput": {"modes": ["prefill"], "lengths": [256, 2048]},
}


def call(address: str) -> None:
    client = Client(address, verbose=False, analytics_enabled=False)
    for name, options in RUNS.items():
        start = time.perf_counter()
        result = client.predict(api_name=f"/{name}", **options)
        made, seconds = result["provenance"], time.perf_counter() - start
        print(f"{name}: {len(result['rows'])} rows in {seconds:.1f} s, {made['backend']} on {made['device']}")
    client.close()


if len(sys.argv) > 1:
    call(sys.argv[1])
else:
    with subprocess.Popen(
        [sys.executable, "-m", "linlens", "serve"], stdout=subprocess.PIPE, text=True
    ) as page:
        try:
            call(next(line.split()[-1] for line in page.stdout or () if line.startswith("linlens is at")))
        finally:
            page.kill()
