"""Foundry's import names."""

import pkgutil

# A project's own folder of this name stays importable.
__path__ = pkgutil.extend_path(__path__, __name__)
