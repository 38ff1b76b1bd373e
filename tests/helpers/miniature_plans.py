"""opgen's command line with the planner's thresholds shrunk, so small inputs get large plans."""

import importlib
import pkgutil
import sys

from opgen import cli
from opgen.runtime import planning

THRESHOLDS = {
    "CORE_BYTES": 128,
    "FEWEST_STRANDS": 2,
    "TASK_CYCLES": 100,
    "_BEYOND_CACHES": 512,
    "_ELEMENTS_A_THREAD": 1,
    "_FEWEST_STAGED_ROWS": 3,
    "_FEW_TERMS": 2**30,
    "_LARGE": 8,
    "_LARGE_VIEW": 4,
    "_LEAST_CYCLES": 10,
    "_LEAST_GAIN": 1,
    "_LEAST_SPREAD_CYCLES": 100,
    "_LEAST_STAGED_CYCLES": 300,
    "_LONG_CALL": 10,
    "_MANY_ELEMENTS": 8,
    "_NEAR_BYTES": 1024,
    "_ROWS_A_TASK": 0,
    "_SHORTEST_ROW": 1,
    "_SHORTEST_RUN": 8,
    "_SHORTEST_STASH": 1,
    "_STAGING_GAIN": 0.3,
    "_THINNEST_SIDE": 1,
    "_THINNEST_STRIP": 2,
    "_TILE_ELEMENTS": 256,
}

if __name__ == "__main__":
    found = pkgutil.iter_modules(planning.__path__, f"{planning.__name__}.")
    modules = [importlib.import_module(each.name) for each in found]
    for name, value in THRESHOLDS.items():
        holders = [module for module in modules if hasattr(module, name)]
        assert holders, f"the planner has no {name}"
        for module in holders:
            setattr(module, name, value)
    sys.exit(cli.main())
