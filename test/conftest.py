import os

import pytest
import torch

pytest.register_assert_rewrite("harness")


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        choices=["emulator", "gpu", "interpreter"],
        default="emulator",
        help="where kernels run",
    )
    parser.addoption(
        "--alone",
        action="store_true",
        help="nothing else uses the GPU, so run the tests that measure it",
    )
    parser.addoption(
        "--no-guard-bands",
        action="store_true",
        help="leave no slack around tensors, so that compute-sanitizer sees every stray access",
    )


def pytest_configure(config):
    torch.set_num_threads(1)
    # With this, torch.empty gives NaN, which poisons allocated outputs and workspaces.
    torch.use_deterministic_algorithms(True, warn_only=True)
    if config.getoption("device") == "interpreter":
        os.environ["SSM_ARCH"] = "interpreter"
    if config.getoption("device") == "gpu" and not torch.cuda.is_available():
        raise pytest.UsageError("--device gpu: PyTorch finds no GPU")


def pytest_runtest_setup(item):
    device = item.config.getoption("device")
    if item.get_closest_marker("gpu") and device != "gpu":
        pytest.skip("needs --device gpu")
    if item.get_closest_marker("alone") and not item.config.getoption("alone"):
        pytest.skip("needs --alone")
    if item.get_closest_marker("compiled") and device == "interpreter":
        pytest.skip("the interpreter compiles nothing")
    torch.manual_seed(0)


def pytest_runtest_logfinish():
    """A GPU fault fails every later call of its process, so have xdist start another."""
    if "PYTEST_XDIST_WORKER" in os.environ and torch.cuda.is_initialized():
        try:
            torch.cuda.synchronize()
        except RuntimeError:
            os._exit(1)


@pytest.fixture(scope="session")
def harness(request):
    from harness import Harness  # The package reads SSM_ARCH when it is imported.

    guard = 0 if request.config.getoption("no_guard_bands") else 1024
    return Harness(request.config.getoption("device"), guard)
