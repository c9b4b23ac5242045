"""What the scripts in this folder share: a result, with the machine that gave it."""

import json
import platform
import re
from pathlib import Path
from typing import Any

import kernellab as kl


def record(result: dict[str, Any], path: str | None = None) -> None:
    """Write `result` to `path`, or print it if there is none."""
    import torch

    from kernellab.harness.engine.machines import probe  # Late, so that a first call is one.

    has_gpu = torch.cuda.is_available()
    machine = {
        "format": 1,
        "device": torch.cuda.get_device_name() if has_gpu else probe("cpu").device,
        "kernellab": kl.__version__,
        "python": platform.python_version(),
        "pytorch": torch.__version__,
    }
    text = json.dumps(machine | result, indent=1, ensure_ascii=False)
    # An object with no other inside it goes on one line, so that a row reads and diffs as one.
    text = re.sub(r"\{[^{}]*\}", lambda row: re.sub(r"\n *", " ", row[0]), text)
    if path is None:
        print(text)
    else:
        Path(path).write_text(text + "\n", encoding="utf-8")
