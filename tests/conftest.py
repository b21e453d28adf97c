import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# Each test worker has one core, and idle threads would spin on the other's.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")

import keras
import pytest


@pytest.fixture(autouse=True)
def _seeded():
    keras.utils.set_random_seed(0)
