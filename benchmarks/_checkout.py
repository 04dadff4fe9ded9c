"""Import this first: it makes the checkout's package and references importable."""

import os
import sys
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[1]
# At the end, so that PYTHONPATH can name another release's package.
sys.path += [str(_ROOT / "python"), str(_ROOT / "test" / "execution")]
# Children can use CUDA only if no import has started it in this process.
os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
