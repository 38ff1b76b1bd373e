"""What each command does and prints. Each returns whether it succeeded."""

from __future__ import annotations

import os
import sys

from opgen.project import building
from opgen.project.settings import Folders


def build(folders: Folders, check: bool = False) -> bool:
    """Generate the package from the declarations, rewriting only the files that changed."""
    declarations, changes = building.build(folders, check)
    out = os.path.relpath(folders.out)
    if not changes.stale and not changes.obsolete:
        print(f"{out} is up to date ({len(declarations)} operators)")
    elif check:
        for path, reason in (changes.stale | dict.fromkeys(changes.obsolete, "obsolete")).items():
            print(f"{os.path.join(out, path)}: {reason}", file=sys.stderr)
        print(f"{out} is stale. Run `opgen build`.", file=sys.stderr)
        return False
    else:
        print(f"Built {len(declarations)} operators: {len(changes.stale)} files written")
    return True
