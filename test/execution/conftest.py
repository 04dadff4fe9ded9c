import itertools

import pytest


@pytest.fixture
def load_source(tmp_path):
    """Loads a kernel from its text."""
    import ssm_kernels  # The package reads SSM_ARCH when it is imported.

    numbers = itertools.count()

    def load(source, schedule=None):
        path = tmp_path / f"kernel{next(numbers)}.mlir"
        path.write_text(source)
        return ssm_kernels.load(path, schedule=schedule)

    return load
