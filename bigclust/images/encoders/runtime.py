"""ONNX Runtime's sessions, one for each graph in each process."""

import os
import threading
from typing import Any

Session = Any
_sessions: dict[str, Session] = {}
_starting = threading.Lock()


def session_of(digest: str, graph: bytes) -> Session:
    """Single-threaded, and safe to call from many: Dask supplies the threads."""
    with _starting:
        if digest not in _sessions:
            # The official builds report their use to Microsoft, unless this is set before they load.
            os.environ["ORT_DISABLE_TELEMETRY"] = "1"
            import onnxruntime

            onnxruntime.disable_telemetry_events()
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads, options.log_severity_level = 1, 4  # Errors come as exceptions.
            _sessions[digest] = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        return _sessions[digest]
