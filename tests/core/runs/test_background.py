import threading
import time

import pytest

from linlens.core.runs.background import in_background
from linlens.core.runs.errors import InputError
from linlens.core.runs.progress import Progress
from tests.tiny_models import finish


def test_closing_stops_the_work_at_its_next_report():
    stopped = threading.Event()

    def work(report):
        try:
            while True:
                report(Progress("working", 0.5))
                time.sleep(0.01)
        finally:
            stopped.set()

    working = in_background(work, Progress("starting"))
    assert Progress("working", 0.5) in working
    working.close()
    assert stopped.is_set()


def test_values_and_refusals_come_back():
    def refuse(report):
        raise InputError("no")

    assert finish(in_background(lambda report: 7, Progress(""))) == 7
    with pytest.raises(InputError, match="no"):
        finish(in_background(refuse, Progress("")))
