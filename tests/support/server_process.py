"""`plait serve`, in a process of its own, on free ports of the loopback interface."""

import json
import os
import subprocess
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx

ROOT = Path(__file__).resolve().parents[2]
PLAIT = Path(os.environ.get("PLAIT_BINARY", ROOT / "build/dev/bin/plait"))
PATIENCE = 60

Event = dict[str, Any]


def save_model(path: Path, graph: str, **weights: Any) -> Path:
    """A graph in ONNX's text syntax. The file appears whole, as a server that polls needs."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> model {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, n) for n, w in weights.items())
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(".unfinished")
    unfinished.write_bytes(model.SerializeToString())
    return unfinished.replace(path)


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def resident_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


class ServerProcess:
    """Use it in a `with` statement, which ends it."""

    def __init__(self, *arguments: object, launcher: Sequence[object] = (PLAIT, "serve")) -> None:
        words = [*launcher, "--http-port", 0, "--grpc-port", 0, *arguments]
        self.process = subprocess.Popen(
            list(map(str, words)), stderr=subprocess.PIPE, encoding="utf-8"
        )
        self.pid = self.process.pid
        self.lines: list[str] = []
        self._ended = False
        self._logged = threading.Condition()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        try:
            ready = self.wait_for("ready")
        except BaseException:
            self.process.kill()
            self.process.wait()
            raise
        self.http: str = ready["http"]
        self.grpc: str = ready["grpc"]

    def __enter__(self) -> "ServerProcess":
        return self

    def __exit__(self, *_: object) -> None:
        try:
            if self.process.poll() is None and self.stop() != 0:
                raise RuntimeError("the server did not stop cleanly:\n" + "".join(self.lines))
            # A worker's fault would otherwise pass for one that a test had caused.
            if any("Sanitizer:" in line or "runtime error:" in line for line in self.lines):
                raise RuntimeError("a sanitizer has found a fault:\n" + "".join(self.lines))
        finally:
            self.process.kill()

    def stop(self, patience: float = PATIENCE) -> int:
        self.process.terminate()
        status = self.process.wait(patience)
        self._reader.join(PATIENCE)
        return status

    def events(self, name: str) -> list[Event]:
        logged = [json.loads(line) for line in self.lines if line.startswith("{")]
        return [event for event in logged if event["event"] == name]

    def wait_for(self, name: str, count: int = 1) -> Event:
        """The event of that name and number in the log."""
        with self._logged:
            self._logged.wait_for(lambda: self._ended or len(self.events(name)) >= count, PATIENCE)
        if len(found := self.events(name)) < count:
            raise RuntimeError(f"the server has not logged {name}:\n" + "".join(self.lines))
        return found[count - 1]

    def workers(self, role: str = "worker") -> list[int]:
        """The id of each one's latest process. The other role is "text"."""
        pids = {event["worker"]: event["pid"] for event in self.events(f"{role}_started")}
        return [pids[number] for number in sorted(pids)]

    def processes(self) -> list[int]:
        return [self.pid, *self.workers(), *self.workers("text")]

    def cpu_seconds(self) -> float:
        return sum(map(cpu_seconds, self.processes()))

    def _read(self) -> None:
        assert self.process.stderr is not None
        with self.process.stderr as log:
            for line in log:
                with self._logged:
                    self.lines.append(line)
                    self._logged.notify_all()
        with self._logged:
            self._ended = True
            self._logged.notify_all()
