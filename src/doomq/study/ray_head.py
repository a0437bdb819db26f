"""The environment in which a Ray head keeps to this machine. Enter it before Ray is imported."""

import contextlib
import os
import site
import tempfile
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def private_head() -> Iterator[None]:
    """Without ~/ray_bootstrap_config.yaml, a head asks three clouds' metadata addresses where it is."""
    with tempfile.TemporaryDirectory(prefix="doomq-home-") as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        wanted = {
            "HOME": home,
            "PYTHONUSERBASE": site.getuserbase(),  # packages in the real home stay importable
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Ray's switch for keeping to loopback
        }
        before = {name: os.environ[name] for name in wanted if name in os.environ}
        os.environ.update(wanted)
        try:
            yield
        finally:
            for name in wanted:
                del os.environ[name]
            os.environ.update(before)
