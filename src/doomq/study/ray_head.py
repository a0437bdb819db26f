"""The environment in which a Ray head keeps to this machine."""

import contextlib
import os
import site
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from doomq.errors import InputError


@contextlib.contextmanager
def private_head() -> Iterator[None]:
    from ray._private import ray_constants

    if not hasattr(ray_constants, "ENABLE_RAY_CLUSTER"):
        raise InputError("this version of Ray cannot be kept to loopback; start its head yourself, or use --jobs")
    with tempfile.TemporaryDirectory(prefix="doomq-home-") as home:
        # Without this file, a head asks three clouds' metadata addresses where it is.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        variables = {
            "HOME": home,
            "PYTHONUSERBASE": site.getuserbase(),  # packages in the real home stay importable
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "nowhere",  # or it reports that statistics are off
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Ray's switch for keeping to loopback
        }
        # The variable reaches Ray's other processes. This one read it when Ray was imported.
        with mock.patch.dict(os.environ, variables), mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
            yield
