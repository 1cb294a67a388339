import os
import subprocess
import sys

import pytest

LOADED_LATER = """from threadpoolctl import threadpool_info
from bigclust.data.axes import serial_blas
with serial_blas():
    pass
with serial_blas(with_scipy=True):
    import scipy.linalg
    print(*{library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"})"""


@pytest.mark.slow
def test_scipys_own_blas_is_serial_though_it_was_not_loaded_yet():
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "2"}
    assert subprocess.check_output([sys.executable, "-c", LOADED_LATER], env=environment).split() == [b"1"]
