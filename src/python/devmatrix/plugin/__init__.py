"""The pytest plugin. Every pytest in the environment loads this, so one that is too old for it gets nothing."""

import pluggy
import pytest

# This variable names the folder of a run that this process only compiles for.
REHEARSAL = "DEVMATRIX_REHEARSAL"
# This one is set in the process that runs fuzzed cases for another.
RUNNER = "DEVMATRIX_RUNNER"

is_recent = getattr(pytest, "version_tuple", (0,)) >= (7, 4) and hasattr(pluggy, "Result")
pytest_plugins = [f"{__name__}.hooks"] if is_recent else []
