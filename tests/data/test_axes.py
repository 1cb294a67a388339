import os
import subprocess
import sys
import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from bigclust.data.axes import serial_blas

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


def test_the_limit_lasts_until_the_last_thread_has_left_and_none_waits():
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    first, second = serial_blas(with_scipy=True), serial_blas(with_scipy=True)
    with threadpool_limits(2, "blas"):
        first.__enter__()
        (other := threading.Thread(target=second.__enter__, daemon=True)).start()
        other.join(10)
        first.__exit__(None, None, None)
        assert not other.is_alive()
        assert threads() == {1}
        second.__exit__(None, None, None)
        assert threads() == {2}
