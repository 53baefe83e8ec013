"""Checks the private Ray cluster that widestep starts, from a new interpreter."""

import ipaddress
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import widestep

pytestmark = pytest.mark.long

PROGRAM = """
import json, os, sys
import ray  # This comes first, so that Ray has already read its settings.
sys.path.insert(0, sys.argv[1])
import widestep

envs = widestep.distributed.make_vec("CartPole-v1", 10, num_workers=3)
same = (envs.reset(seed=0)[0] == widestep.make_vec("CartPole-v1", 10).reset(seed=0)[0]).all()
changed = [name for name in ("RAY_USAGE_STATS_ENABLED", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER") if name in os.environ]
print("READY", json.dumps({"same": bool(same), "changed": changed}), flush=True)
input()
ray.shutdown()
try:
    envs.reset()
except RuntimeError as error:
    print(error)
envs.close()
assert not ray.is_initialized()
"""


def family(root):
    """Return the ids of a process and of all its descendants."""
    stats = {int(name): read(Path("/proc", name, "stat")) for name in os.listdir("/proc") if name.isdecimal()}
    parents = {pid: int(stat.rpartition(")")[2].split()[1]) for pid, stat in stats.items() if stat}
    found = [root]
    for member in found:
        found += [pid for pid, parent in parents.items() if parent == member]
    return found


def read(path):
    try:
        return path.read_text()
    except (FileNotFoundError, ProcessLookupError):  # The process has ended.
        return ""


def address(text):
    raw = bytes.fromhex(text.partition(":")[0])
    words = (int.from_bytes(raw[at : at + 4], sys.byteorder).to_bytes(4, "big") for at in range(0, len(raw), 4))
    found = ipaddress.ip_address(b"".join(words))
    return getattr(found, "ipv4_mapped", None) or found


def listening_addresses(pids):
    links = {os.path.realpath(file).rpartition("/")[2] for pid in pids for file in Path(f"/proc/{pid}/fd").glob("*")}
    rows = [line.split() for name in ("tcp", "tcp6") for line in read(Path("/proc/net", name)).splitlines()[1:]]
    return [address(row[1]) for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in links]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_ray_that_we_start_is_private():
    pytest.importorskip("ray")
    # Without PYTHONPATH, only the driver's sys.path can lead workers to a widestep that is not installed.
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "PYTHONPATH"))}
    command = [sys.executable, "-c", PROGRAM, str(Path(widestep.__file__).parents[1])]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder,
        subprocess.Popen(
            command, env=variables | {"RAY_TMPDIR": folder, "HOME": folder}, cwd=folder, **pipes
        ) as driver,
    ):
        report = next(line for line in driver.stdout if line.startswith("READY"))
        pids = family(driver.pid)
        addresses = listening_addresses(pids)
        commands = {pid: read(Path(f"/proc/{pid}/cmdline")) for pid in pids}
        (server,) = (pid for pid, line in commands.items() if line.partition("\0")[0].endswith("gcs_server"))
        server_variables = read(Path(f"/proc/{server}/environ")).split("\0")
        output, _ = driver.communicate("\n", timeout=120)
        assert Path(folder, ".ray", "auth_token").is_file()  # The docs warn of this file.

    assert json.loads(report.removeprefix("READY")) == {"same": True, "changed": []}
    assert len(addresses) >= 6  # The control server, the node, the driver and three workers all listen.
    assert [one for one in addresses if not one.is_loopback] == []
    assert "RAY_USAGE_STATS_ENABLED=0" in server_variables
    # This is the process that reports usage and probes cloud metadata addresses.
    assert [line for line in commands.values() if "dashboard.py" in line] == []
    assert "Ray was shut down" in output
    assert driver.returncode == 0


def test_without_ray_the_error_names_the_extra():
    program = "import sys; sys.modules['ray'] = None; import widestep.distributed"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False)
    assert "widestep[ray]" in result.stderr


@pytest.fixture
def started(monkeypatch):
    """Replace `ray.init` and `ray.shutdown` with stubs, and return the list of calls made to them."""
    ray, calls = pytest.importorskip("ray"), []
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    monkeypatch.setattr(ray, "init", lambda **_: calls.append("init"))
    monkeypatch.setattr(ray, "shutdown", lambda: calls.append("shutdown"))
    return calls


@pytest.mark.parametrize("part", ["ray_constants.ENABLE_RAY_CLUSTER", "node.Node.start_api_server", "node.Node"])
def test_a_ray_that_lacks_our_switches_is_not_started(started, monkeypatch, part):
    monkeypatch.delattr(f"ray._private.{part}")
    with pytest.raises(RuntimeError, match=r"cannot start a private Ray.*call ray\.init yourself"):
        widestep.distributed.make_vec("CartPole-v1", 2, num_workers=1)
    assert started == []


def test_a_ray_that_ignores_our_switches_is_stopped(started, monkeypatch):
    monkeypatch.setattr("ray.nodes", lambda: [{"NodeManagerAddress": "192.0.2.1"}])
    with pytest.raises(RuntimeError, match="would not keep to this machine"):
        widestep.distributed.make_vec("CartPole-v1", 2, num_workers=1)
    assert started == ["init", "shutdown"]
