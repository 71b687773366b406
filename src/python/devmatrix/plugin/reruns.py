"""Runs a test's phases, once as pytest would and then again unseen, with new fixtures and the same random numbers."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pytest
from _pytest.runner import call_and_report


def run_phase(item: pytest.Item, when: Any, is_seen: bool, **more: Any) -> pytest.TestReport:
    """Nothing is logged. A phase that is not seen leaves no output either, and starts no debugger."""
    if is_seen:
        return call_and_report(item, when, log=False, **more)
    hook, sections = getattr(item.ihook, f"pytest_runtest_{when}"), len(item._report_sections)
    with unlogged(item.config):
        stops = (pytest.exit.Exception, KeyboardInterrupt)
        call = pytest.CallInfo.from_call(lambda: hook(item=item, **more), when, reraise=stops)
    del item._report_sections[sections:]
    return item.ihook.pytest_runtest_makereport(item=item, call=call)


@contextmanager
def unlogged(config: pytest.Config) -> Iterator[None]:
    """Subtests log their own reports."""
    listeners = config.hook.pytest_runtest_logreport._hookimpls
    kept, listeners[:] = listeners[:], []
    try:
        yield
    finally:
        listeners[:] = kept


def set_up_and_call(item: pytest.Function, is_seen: bool) -> list[pytest.TestReport]:
    if not item._request:
        item._initrequest()
    setup = run_phase(item, "setup", is_seen)
    return [setup, run_phase(item, "call", is_seen)] if setup.passed else [setup]


def tear_down(item: pytest.Function, following: Any, is_seen: bool) -> pytest.TestReport:
    """With the item's parent as `following`, the fixtures of its class, module and session stay."""
    report = run_phase(item, "teardown", is_seen, nextitem=following)
    item._request, item.funcargs = False, None  # type: ignore[assignment]
    return report
