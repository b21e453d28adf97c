import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# Each test worker has one core, and idle threads would spin on the other's.
for threads in ("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"):
    os.environ.setdefault(threads, "1")

import keras
import pytest


@pytest.fixture(autouse=True)
def _seeded():
    keras.utils.set_random_seed(0)
