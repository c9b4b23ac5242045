"""What the scripts in this folder share: a result, with the machine that gave it."""

import json
import platform
import sys
from pathlib import Path

import torch

import kernellab as kl
from kernellab.harness.engine.machines import probe


def record(result):
    """Print `result`, and write it to the file named on the command line, if any."""
    machine = {
        "format": 1,
        "device": torch.cuda.get_device_name()
        if torch.cuda.is_available()
        else probe("cpu").device,
        "kernellab": kl.__version__,
        "python": platform.python_version(),
        "pytorch": torch.__version__,
    }
    text = json.dumps(machine | result, indent=1)
    print(text)
    if len(sys.argv) > 1:
        Path(sys.argv[1]).write_text(text + "\n")
