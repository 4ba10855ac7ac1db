"""Set up .venv on first use, then start the page or run the tests.

    python3 bootstrap.py
    python3 bootstrap.py test

Further arguments go to `app.py` or to pytest: `test -m "model or ahead"` runs the slow rest.
Only the standard library is needed.
"""

import hashlib
import os
import platform
import shutil
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
TESTED_TORCH = "torch==2.13.0"
HEADLESS = "chromium-headless-shell"
MOST_WORKERS = 6  # each may hold a server and a browser
# Tests that download models, compile for absent GPUs, or go through many cases of what others cover.
SECOND_STEP = "model or ahead or thorough"
BROWSERS = ("chromium", "chromium-browser", "google-chrome")


def python(*arguments: str) -> int:
    return subprocess.call([str(PYTHON), *arguments], cwd=ROOT)


def has(module: str) -> bool:
    return python("-c", f"import importlib.util as u, sys; sys.exit(not u.find_spec({module!r}))") == 0


def create_environment() -> None:
    for link in (VENV / "bin").glob("python*"):
        if link.is_symlink() and not link.exists():  # to a Python that has since been removed
            link.unlink()
    try:
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    except (subprocess.CalledProcessError, SystemExit):
        sys.exit(
            "Python could not put pip in .venv; install python3-venv (Debian, Ubuntu) and run this again"
        )


def install(target: str) -> None:
    """Install `target`, unless it was installed from these very requirements."""
    lists = b"".join((ROOT / name).read_bytes() for name in ("requirements.txt", "pyproject.toml"))
    stamp = VENV / f"installed-{hashlib.sha256(lists + target.encode()).hexdigest()[:16]}"
    if stamp.exists():
        return
    # Where Python cannot install pip, as on Debian without python3-venv, an earlier try leaves half a .venv.
    if not PYTHON.exists() or not has("pip"):
        create_environment()
    # torch goes first, since a CUDA build brings its own Triton. If this release has no wheel, any does.
    if not has("torch"):
        python("-m", "pip", "install", TESTED_TORCH)
    if python("-m", "pip", "install", "-e", target):
        sys.exit("pip could not install the requirements; its message is above")
    stamp.touch()


def system_chromium() -> bool:
    if not shutil.which(HEADLESS):  # it opens pages for much less work; Kaleido still needs the full browser
        debian_install("chromium", HEADLESS)
    return any(map(shutil.which, BROWSERS)) or debian_install("chromium")


def playwright_chromium() -> None:
    if python("-m", "playwright", "install", "--with-deps", "chromium"):
        sys.exit("Chromium could not be installed; put chromium or google-chrome on PATH")
    ask = "from playwright.sync_api import sync_playwright as p; print(p().start().chromium.executable_path)"
    # Kaleido looks for its browser here.
    os.environ["BROWSER_PATH"] = subprocess.check_output([str(PYTHON), "-c", ask], text=True).strip()


def debian_install(*packages: str) -> bool:
    if sys.platform != "linux" or os.geteuid() != 0 or not shutil.which("apt-get"):
        return False
    if platform.freedesktop_os_release()["ID"] != "debian":  # Ubuntu's package only points at a snap
        return False
    quiet = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    subprocess.call(["apt-get", "update", "-qq"])
    return subprocess.call(["apt-get", "install", "-y", "-qq", *packages], env=quiet) == 0


def main(arguments: list) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("linlens needs Python 3.11 or newer")
    if arguments[:1] != ["test"]:
        install(".")
        return python("app.py", *arguments)
    with ThreadPoolExecutor() as pool:
        packaged = pool.submit(system_chromium)  # while pip works
        install(".[dev]")
    if not packaged.result():
        playwright_chromium()
    # A worker for each core, of one thread each: torch's own threads would fight the browser for the cores.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # the tests start Python many times
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    parallel = ["-n", str(min(cores, MOST_WORKERS)), "--dist", "worksteal"]
    return python("-m", "pytest", *parallel, "-m", f"not ({SECOND_STEP})", *arguments[1:])


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
