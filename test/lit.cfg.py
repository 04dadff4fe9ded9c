# ruff: noqa: F821 (lit defines `config`)
import os
import shlex
import sys

import lit.formats

config.name = "ssm"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.path.join(config.ssm_binary_dir, "test")
config.environment["PATH"] = os.pathsep.join(
    [os.path.join(config.ssm_binary_dir, "bin"), config.llvm_tools_dir, os.environ["PATH"]]
)
# The user's own tuned schedules must not change the tests.
config.environment["SSM_CACHE_DIR"] = os.path.join(config.test_exec_root, "no-cache")
config.substitutions.append(("%kernels", os.path.join(config.ssm_source_dir, "kernels")))

include = os.path.join(config.ssm_source_dir, "include")
mock_cuda = os.path.join(config.test_exec_root, "mock-cuda")
config.substitutions += [
    ("%cc", shlex.join([config.c_compiler, "-I", include])),
    ("%{prepare}", "--ssm-specialize --ssm-expand-recurrence --ssm-expand-axes --ssm-expand-take"),
    ("%{python}", shlex.quote(sys.executable)),
    ("%cmake", shlex.quote(config.cmake)),
    ("%lib", shlex.quote(os.path.join(config.ssm_binary_dir, "lib"))),
    ("%mock_cuda", shlex.join(["env", "LD_LIBRARY_PATH=" + mock_cuda])),
]
for name in ["CUDA_HOME", "SSM_PTXAS"]:
    if name in os.environ:
        config.environment[name] = os.environ[name]
