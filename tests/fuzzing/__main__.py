"""Fuzzes Retinue's own parsers with atheris, one after another. docs/reliability.md says what is checked."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import traceback
from importlib import import_module
from pathlib import Path

TARGETS = ("archives", "streams", "runner_protocol", "front_matter", "proxy")
SLOW_SECONDS = 1  # of CPU, for one input
INSTRUMENTED = ["sessions_app", "tarfile", "zipfile", "h11", "yaml"]


def fuzz(name, seconds, folder):
    """Run in this process, which libFuzzer ends. The first input to fail at each line is kept."""
    import atheris
    import django

    os.environ.update(RETINUE_HOME=str(folder / "home"), DJANGO_SETTINGS_MODULE="config.settings")
    for module in ("tarfile", "zipfile"):  # or they would be in use already, without instrumentation
        sys.modules.pop(module, None)
    with atheris.instrument_imports(include=INSTRUMENTED):
        django.setup()
        target = import_module(f"tests.fuzzing.{name}")
    corpus = folder / "corpus"
    corpus.mkdir(exist_ok=True)
    for number, seed in enumerate(target.SEEDS):
        (corpus / f"seed-{number}").write_bytes(seed)

    def keep(kind, data, details):
        if not (file := folder / f"finding-{kind}").exists():
            file.write_bytes(data)
            (folder / f"details-{kind}").write_text(details)

    def check(data):
        began = time.process_time()
        try:
            target.check(data)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            keep(
                f"{type(error).__name__}-{Path(place.filename).stem}-{place.lineno}",
                data,
                traceback.format_exc(),
            )
        if (spent := time.process_time() - began) > SLOW_SECONDS:
            keep("slow", data, f"It took {spent:.1f} s.")

    options = [f"-max_total_time={seconds}", "-max_len=8192", f"-artifact_prefix={folder}/finding-"]
    atheris.Setup([sys.argv[0], str(corpus), *options, "-timeout=300", "-print_final_stats=1"], check)
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzzing", description=__doc__)
    parser.add_argument(
        "targets", nargs="*", metavar="TARGET", help=f"any of {', '.join(TARGETS)} (default: all)"
    )
    parser.add_argument("--seconds", type=int, default=600, help="for each")
    parser.add_argument("--folder", type=Path, help="for the inputs, logs and findings (default: a new one)")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.here:
        fuzz(*options.targets, options.seconds, options.folder)
    top, failed = options.folder or Path(tempfile.mkdtemp(prefix="retinue-fuzzing-")), False
    for name in options.targets or TARGETS:
        (folder := top / name).mkdir(parents=True, exist_ok=True)
        command = [
            sys.executable,
            "-m",
            __package__,
            name,
            f"--seconds={options.seconds}",
            f"--folder={folder}",
        ]
        began, before = time.monotonic(), sum(os.times()[2:4])
        with (folder / "log").open("w") as log:
            code = subprocess.call([*command, "--here"], stdout=log, stderr=log)
        findings = sorted(folder.glob("finding-*"))
        times = f"{time.monotonic() - began:.0f} s, {sum(os.times()[2:4]) - before:.0f} s of CPU"
        print(f"{name}: {times}, exit code {code}, {len(findings)} findings. See {folder}/log.", flush=True)
        print(*(f"  {finding}\n" for finding in findings), sep="", end="", flush=True)
        failed |= bool(code or findings)
    sys.exit(failed)


main()
