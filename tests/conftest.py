import gc
import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# Each test worker has one core, and idle threads would spin on the other's.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
# Tiny models spend their time being compiled, not run.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0 --xla_gpu_autotune_level=0")
# The workers share a GPU, which would otherwise round float32 products to three digits.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("JAX_DEFAULT_MATMUL_PRECISION", "highest")
os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")

import keras
import pytest

from keras_ff import backend

# Tracing makes millions of objects, which Python would otherwise search for cycles again and again.
gc.set_threshold(200_000)


@pytest.fixture(autouse=True, scope="module")
def _xla_only_where_marked(request):
    """XLA triples the time that TensorFlow takes over a tiny model."""
    with pytest.MonkeyPatch.context() as patch:
        if not request.node.get_closest_marker("xla"):
            patch.setattr(backend.xla, "speeds_up_training", lambda *_: False)
        yield


@pytest.fixture(autouse=True)
def _seeded():
    keras.utils.set_random_seed(0)
    yield
    gc.collect()
    gc.freeze()
