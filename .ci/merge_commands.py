"""Merges builds' compile commands, keeping one for each file so that clang-tidy reads it once.

Usage: merge_commands.py OUT_DIR BUILD_DIR...
"""

import json
import sys
from pathlib import Path

out, *builds = map(Path, sys.argv[1:])
commands: dict[Path, dict[str, str]] = {}
for build in builds:
    for entry in json.loads((build / "compile_commands.json").read_text()):
        commands.setdefault(Path(entry["directory"], entry["file"]).resolve(), entry)
out.mkdir(parents=True, exist_ok=True)
(out / "compile_commands.json").write_text(json.dumps(list(commands.values())))
