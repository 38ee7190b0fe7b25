"""Code written for other platforms.

Each dialect is a folder here. The packages in its `modules` folder have the platform's own import names,
and can be imported only after `enable()`, so they never shadow a real installation elsewhere.
"""

import sys
from pathlib import Path


def enable() -> None:
    """Makes the dialects' packages importable. Steps and `tablemill python` have this done for them."""
    for folder in map(str, sorted(Path(__file__).parent.glob("*/modules"))):
        if folder not in sys.path:
            sys.path.insert(min(1, len(sys.path)), folder)
