"""What a panel's request to run means. `static/state.js` makes these requests."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

from pydantic import BaseModel

from ...core.runs import Config, InputError, Result, Row
from .board import Click
from .host import Host
from .panel import Panel

_MOST_CHANGES, _MOST_EARLIER = 64, 16


class Change(BaseModel):
    set: dict[str, Any] | None = None
    click: Click | None = None


class Request(BaseModel, extra="forbid"):
    ticket: str = ""  # random, and known to its browser alone
    options: dict[str, Any] = {}  # laid over the panel's defaults
    changes: list[Change] = []  # in order
    earlier: list[Row] = []  # the panel's history of runs

    @classmethod
    def read(cls, text: str) -> Self:
        try:
            found = cls.model_validate(json.loads(text))
        except (TypeError, ValueError, RecursionError):
            raise InputError("the request is malformed") from None
        if len(found.changes) > _MOST_CHANGES or len(found.earlier) > _MOST_EARLIER:
            raise InputError("the request has too many changes; wait for the figures, and try again")
        return found

    def config(self, host: Host, panel: Panel, files: Mapping[str, str]) -> Config | None:
        """None if all that it asks is a click that means nothing."""
        form, meant = panel.form, not self.changes
        given = {**form.defaults, **self.options}
        values = {name: x for name, x in given.items() if name in self.options or form.applies(name, given)}
        for change in self.changes:
            options: Mapping[str, Any] | None = change.set
            if change.click and panel.board.on_click:
                shown = _admitted(host, panel, values, files)
                try:
                    options = panel.board.on_click(change.click, shown)
                except (TypeError, ValueError):
                    raise InputError("the request is malformed: a click is on no point") from None
            values, meant = {**values, **(options or {})}, meant or options is not None
        return _admitted(host, panel, values, files) if meant else None

    def with_history(self, panel: Panel, result: Result) -> Result:
        if not (panel.board.history and self.earlier):
            return result
        return Result.from_dict(replace(result, extra={**result.extra, "earlier": self.earlier}).to_dict())


def _admitted(host: Host, panel: Panel, values: dict[str, Any], files: Mapping[str, str]) -> Config:
    if any(values.get(name) and name not in files for name in panel.uploads):
        raise InputError("this view was made from a file; upload it again to change the view")
    if panel.probes and values["probe"] not in tuple(panel.probes):
        raise InputError(f"this question's probes are {', '.join(panel.probes)}")
    optional = {name for name, option in panel.options.items() if option.optional}
    given = {k: None if k in optional and v == [] else v for k, v in values.items() if k not in panel.uploads}
    return host.admit(panel.experiment, given | dict(panel.form.fixed), files)
