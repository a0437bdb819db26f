"""A run's copy of its user's code. A stored run is data: none of it runs until the user says that it may."""

import logging
import shutil
from collections.abc import Mapping, Sequence

from doomq.errors import InputError
from doomq.files import read_text, refuse_links, write_atomically
from doomq.plugins.code import NO_CODE, Code
from doomq.plugins.part import FOLDER
from doomq.store.folder import RunFolder

log = logging.getLogger("doomq")


def write_code(folder: RunFolder, code: Code) -> None:
    shutil.rmtree(folder.path / FOLDER, ignore_errors=True)
    for name, text in code.files.items():
        (folder.path / FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(folder.path / FOLDER / name, text.encode())


def read_code(folder: RunFolder) -> Code:
    refuse_links(root := folder.path / FOLDER)
    paths = {path.relative_to(root).as_posix(): path for path in sorted(root.rglob("*.py"))}
    return Code(
        {name: read_text(path) for name, path in paths.items()}, {n: str(p.absolute()) for n, p in paths.items()}
    )


def trusted_code(folder: RunFolder, references: Sequence[str], hashes: Mapping[str, str], trust: bool) -> Code:
    """What these references need. `hashes` are the files' as the run began."""
    if not references:
        return NO_CODE
    code, homes = read_code(folder), dict.fromkeys(reference.rpartition(":")[0] for reference in references)
    if not trust:
        files = [str(folder.path / FOLDER / name) for name in code.files]
        named = [str(folder.path / home) if home.startswith(FOLDER) else f"the module {home}" for home in homes]
        raise InputError(
            f"{folder.path} needs its own code, and would run {', '.join(dict.fromkeys(named + files))}; "
            "read it, then allow it with --trust-code (trust_code=True)"
        )
    for home in (home for home in homes if home.startswith(FOLDER) and home.removeprefix(FOLDER) not in code.files):
        raise InputError(f"{folder.path / home} is missing; an agent with a part of its own needs its run's folder")
    if edited := [name for name, digest in code.hashes().items() if hashes.get(name) != digest]:
        log.warning("%s in %s has been edited since the run began", ", ".join(edited), folder.path / FOLDER)
    return code
