"""Labs, and how they are checked, timed and tuned. Each folder imports only those after it:

commands, engine, measure, process, lab, records.
"""

import sys

from kernellab.harness.records import explain, tune

# Results that 0.1.0 pickled name these modules.
sys.modules[f"{__name__}.explain_records"] = explain
sys.modules[f"{__name__}.tuning"] = sys.modules[f"{__name__}.tuning.records"] = tune
