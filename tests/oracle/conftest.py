import sys
from pathlib import Path

# The recorder is a script, so its modules import each other by their bare names.
sys.path.append(str(Path(__file__).parent))
