"""Fixtures. A test that needs a GPU, or a library on it, skips where that is missing, and fails
instead with WEIR_REQUIRE_GPU=1. `-m gpu` selects those tests."""

import importlib
import os
import subprocess
import sys
import textwrap

import pytest

import weir

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

HOLD_CYCLES = 300_000_000  # 0.15 s or more


def missing(reason):
    if os.environ.get("WEIR_REQUIRE_GPU") == "1":
        pytest.fail(f"WEIR_REQUIRE_GPU=1, but {reason}", pytrace=False)
    pytest.skip(reason)


def library(name):
    try:
        return importlib.import_module(name)
    except ImportError as error:
        missing(str(error))


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a GPU")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "gpu" in item.fixturenames:
            item.add_marker(pytest.mark.gpu)


@pytest.fixture(scope="session")
def gpu():
    try:
        weir.check_place("cuda:0")
    except weir.Error as error:
        missing(str(error))
    return "cuda:0"


ON_GPU = pytest.mark.gpu


@pytest.fixture(
    params=["cpu", pytest.param("pinned", marks=ON_GPU), pytest.param("cuda:0", marks=ON_GPU)]
)
def place(request):
    if request.param != "cpu":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture(params=["cpu", pytest.param("cuda:0", marks=ON_GPU)])
def device(request):
    if request.param != "cpu":
        request.getfixturevalue("gpu")
    return request.param


@pytest.fixture(scope="session")
def torch():
    return library("torch")


@pytest.fixture(scope="session")
def cupy(gpu):
    return library("cupy")


@pytest.fixture(scope="session")
def jax():
    module = library("jax")
    module.config.update("jax_enable_x64", True)
    return module


@pytest.fixture(scope="session")
def distilgpt2():
    """The folder of a real checkpoint. Skips when offline, or without transformers."""
    pytest.importorskip("transformers")
    hub = pytest.importorskip("huggingface_hub")
    try:
        for name in "config.json", "model.safetensors":
            path = hub.hf_hub_download("distilbert/distilgpt2", name)
    except Exception as error:  # The kind depends on the HTTP library that the hub uses.
        pytest.skip(f"can't download distilgpt2: {error}")
    return os.path.dirname(path)


class Hold:
    """Keeps a stream busy with a long kernel, so that what is queued behind it stays pending."""

    def __init__(self, torch, cycles):
        self.torch, self.cycles = torch, cycles

    def __call__(self, handle=None):
        cuda = self.torch.cuda
        with cuda.stream(cuda.ExternalStream(handle) if handle else cuda.current_stream()):
            cuda._sleep(self.cycles)
            self.end = cuda.Event()
            self.end.record()

    def assert_pending(self):
        assert self.cycles == 0 or not self.end.query(), "the long kernel has already ended"


@pytest.fixture
def rehearse(gpu, torch):
    """Runs a scenario twice. The first run loads its kernels, which would wait for a hold."""

    def run(scenario):
        for cycles in (0, HOLD_CYCLES):
            torch.cuda.synchronize()
            scenario(Hold(torch, cycles))

    return run


@pytest.fixture
def run_python():
    """Runs a program in a new interpreter, which must succeed quietly. Gives its output."""

    def run(program):
        command = [sys.executable, "-W", "ignore", "-c", textwrap.dedent(program)]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    return run
