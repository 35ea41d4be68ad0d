"""Programs that Retinue runs: from PATH, else conda-forge's builds, fetched once into the user's cache."""

import asyncio
import fcntl
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import platformdirs


class MissingProgram(Exception):
    """A program is not installed, and could not be fetched."""


def find_program(*names: str, package: str) -> str:
    """The path of the first of `names` that is installed, or that conda-forge's `package` provides."""
    return _first(names) or fetch_program(*names, package=package)


def fetch_program(*names: str, package: str) -> str:
    prefix = platformdirs.user_cache_path("retinue") / "programs" / package
    finished = prefix / ".finished"
    advice = f"install {package} so that it is on PATH"
    if not finished.exists():
        if os.environ.get("RETINUE_FETCH_PROGRAMS") == "0":
            raise MissingProgram(f"{names[0]} was not found and RETINUE_FETCH_PROGRAMS is 0: {advice}.")
        try:
            _fetch_once(package, prefix, finished)
        except Exception as error:  # rattler's errors share no base class
            cause = " ".join(str(error).split())
            raise MissingProgram(f"{names[0]} could not be fetched ({cause}): {advice}.") from error
    if found := _first(names, str(prefix / "bin")):
        return found
    raise MissingProgram(f"{names[0]} is not in {prefix}: delete that folder, or {advice}.")


def _first(names: tuple[str, ...], path: str | None = None) -> str | None:
    return next((os.path.abspath(found) for name in names if (found := shutil.which(name, path=path))), None)


def _fetch_once(package: str, prefix: Path, finished: Path) -> None:
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{prefix}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if finished.exists():
            return
        print(f"Fetching {package} from conda-forge into {prefix}", file=sys.stderr, flush=True)
        # Packages have their prefix written into them, so they cannot be staged elsewhere and moved.
        shutil.rmtree(prefix, ignore_errors=True)
        with ThreadPoolExecutor(1) as thread:  # the caller's thread may already run a loop
            thread.submit(asyncio.run, _install(package, prefix)).result()
        finished.touch()


async def _install(package: str, prefix: Path) -> None:
    import rattler

    virtual_packages = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], [package], virtual_packages=virtual_packages)
    await rattler.install(records, prefix, show_progress=False)
