"""The command line. Nothing heavy is imported until the flags have passed, so a refusal is instant."""

import argparse
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from linlens import __version__, commands, plugins
from linlens.core.experiments import EXPERIMENTS
from linlens.core.runs import InputError, Option, out_of_memory


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(allow_abbrev=False, **settings)  # a new flag must never break a shortened one

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


def main(argv: Sequence[str] | None = None) -> int:
    try:
        early, rest = _plugin_parser().parse_known_args(argv)
        for path in early.plugin:
            plugins.load(path)
        flags = vars(parser().parse_args(rest))
        del flags["plugin"]
        with _ending_as_on_ctrl_c():
            flags.pop("command")(**flags)
    except KeyboardInterrupt:
        return _refuse("interrupted", 130)
    except BrokenPipeError:  # as in `linlens recall | head`; Python would complain again when it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except InputError as error:
        return _refuse(str(error))
    except OSError as error:
        return _refuse(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except (MemoryError, RuntimeError) as error:
        if (refusal := out_of_memory(error)) is None:
            raise
        return _refuse(str(refusal))
    return 0


@contextmanager
def _ending_as_on_ctrl_c() -> Iterator[None]:
    """A scheduler or a container stops a program by SIGTERM. It then keeps its work, and clears up."""
    if threading.current_thread() is not threading.main_thread():  # only that one can take signals
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _refuse(message: str, code: int = 2) -> int:
    print(f"linlens: {' '.join(message.split())}", file=sys.stderr)
    return code


def _plugin_parser() -> argparse.ArgumentParser:
    """Plugins run first, since they add to the choices of the other flags."""
    early = _Parser(prog="linlens", add_help=False)
    about = "First run this Python file, whose linlens.register calls add mechanisms"
    early.add_argument("--plugin", action="append", default=[], metavar="FILE", help=about)
    return early


def parser() -> argparse.ArgumentParser:
    about = "What linear attention gains and loses against softmax."
    top = _Parser(prog="linlens", description=about, parents=[_plugin_parser()])
    top.add_argument("--version", action="version", version=f"linlens {__version__}")
    group = top.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, summary: str, function: Any, **fixed: Any) -> Any:
        sub = group.add_parser(name, help=summary, description=f"{summary}.")
        sub.set_defaults(command=function, **fixed)
        return sub.add_argument

    flag = command("serve", "Open the page", commands.serve)
    flag("--host", help="The address to listen on (default: localhost, or every address on a Space)")
    flag("--port", type=int, help="The port (default: GRADIO_SERVER_PORT, or the first free from 7860)")
    flag("--remote", metavar="URL", help="Compute on this linlens server, or on a Space named owner/name")

    for each in EXPERIMENTS.values():
        flag = command(each.name, each.summary, commands.run, experiment_name=each.name)
        for option in each.config.options().values():
            flag(f"--{option.name.replace('_', '-')}", **_flag(option))
        if not each.declaration.folder:
            flag("--out", metavar="FILE", help="A JSON file for the result (default: standard output)")

    flag = command("plot", "Draw a figure of a saved result, or overlay several", commands.plot)
    about = "Result files, pretrain's folders or recordings. Those that differ only in their seed are pooled"
    flag("results", nargs="+", metavar="RESULT", help=about)
    flag("--out", metavar="FILE", help=f"A .{', .'.join(commands.FORMATS)} file (default: list the figures)")
    flag("--figure", metavar="NAME", help="Which figure (default: all in .html, otherwise the first plot)")
    flag("--slide", action="store_true", help="16:9, large type, lines labelled at their ends")
    flag("--paper", action="store_true", help="One column wide (3.3 in), with no heading: .pdf, .svg or .png")
    flag("--dark", action="store_true", help="Light on dark")
    about = "Your names for the lines: one for each result or pool of seeds, or MECHANISM=NAME"
    flag("--labels", nargs="+", action="extend", metavar="NAME", help=about)
    about = "Draw these mechanisms, or all (default: all, but at most four lines on a slide)"
    flag("--only", nargs="+", action="extend", metavar="MECHANISM", help=about)
    flag("--title", help="A heading in place of the figure's question; .html then holds that figure alone")

    flag = command("deck", "Write the story as slides, in offline HTML or PDF", commands.deck)
    flag("results", nargs="*", help="Result files or recordings, which replace the slides that they can draw")
    about = "The slides in order: a recording or result file with one of its figures, or a step of the story"
    flag("--slides", nargs="+", action="extend", metavar="RECORDING:FIGURE", help=about)
    flag("--out", metavar="FILE", help=f"A .html or .pdf file (default: a free name like {commands.DECK})")
    flag("--dark", action="store_true", help="Light on dark")

    flag = command("site", "Write the page as a static site, which needs no server", commands.site)
    flag("--out", metavar="DIR", required=True, help="The folder. An earlier site in it is replaced")

    flag = command("record", "Regenerate the recorded results that the page opens with", commands.record)
    flag("names", nargs="*", help="Which recordings (default: all that this machine can make)")
    flag("--folder", help="Write them here instead of examples/recorded/")
    flag("--gpu", action=argparse.BooleanOptionalAction, help="Only the GPU recordings, or only the others")
    flag("--allow-cpu", action="store_true", help="Make a GPU recording on the CPU")
    return top


def _flag(option: Option) -> dict[str, Any]:
    """Values stay text: the config reads and checks them, as it does for links and the API."""
    notes = []
    if option.choices is not None:
        notes.append(f"{'any' if option.many else 'one'} of {', '.join(map(str, option.choices))}")
    elif option.low is not None and option.high is not None:
        notes.append(f"{option.low:,} to {option.high:,}")
    default = " ".join(map(str, option.default)) if option.many and option.default else str(option.default)
    if option.default is not None and len(default) < 80:
        notes.append(f"default: {default}")
    about = option.help.rstrip(".") + (f" ({'; '.join(notes)})" if notes else "")
    flag: dict[str, Any] = {"default": argparse.SUPPRESS, "help": about.replace("%", "%%")}
    if option.kind is bool:
        return {**flag, "action": argparse.BooleanOptionalAction}
    return {**flag, "nargs": "+", "action": "extend"} if option.many else flag
