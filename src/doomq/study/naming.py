"""Folder names for a study's runs."""

import hashlib
import json
from typing import Any

from doomq.store.folder import slug


def run_name(cell: dict[str, Any], seed: int) -> str:
    """Readable, with a digest because making it safe for a file system can merge two cells' names."""
    words = [str(value) if key in ("scenario", "recipe") else f"{key}={value}" for key, value in sorted(cell.items())]
    words.sort(key=lambda word: "=" in word)
    digest = hashlib.sha256(json.dumps(cell, sort_keys=True, default=str).encode()).hexdigest()[:6]
    return f"{slug('-'.join(words).replace(':', 'to'))}-{digest}-seed{seed}"
