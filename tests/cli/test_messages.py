import numpy as np
import pytest

URL = "postgresql://me:hunter2@127.0.0.1/mill"


@pytest.mark.parametrize("words", [["export", "out", URL], [URL]])
def test_a_usage_error_does_not_repeat_a_password(command, words):
    result = command(*words)
    assert result.exit_code == 2
    assert "127.0.0.1/mill" in result.stderr
    assert "hunter2" not in result.stderr


def test_odd_arguments_get_a_message(command, tmp_path):
    np.save(data := tmp_path / "data.npy", np.eye(3))
    (bad := tmp_path / "bad.npy").write_text("1,2,3")
    assert "not a NumPy file" in command("search", data, "--like", bad).stderr
    assert "k is ''" in command("run", data, "-k", "", "--dry-run").stderr
