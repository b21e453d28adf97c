"""Imported by the lessons' kernel: prepares a small data set, and makes figures readable."""

import numpy as np
import tensorflow_datasets as tfds
from matplotlib.figure import Figure
from matplotlib.text import Text
from sklearn.datasets import load_digits

# Otherwise it would ask Google Cloud Storage about the data set.
tfds.core.utils.gcs_utils._is_gcs_disabled = True
tfds.disable_progress_bar()
images, labels = load_digits(return_X_y=True)
images = images.astype("uint8").reshape(-1, 8, 8, 1)


class LessonDigits(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        image = tfds.features.Tensor(shape=(8, 8, 1), dtype=np.uint8)
        features = {"image": image, "label": tfds.features.ClassLabel(num_classes=10)}
        return tfds.core.DatasetInfo(
            builder=self,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("image", "label"),
        )

    def _split_generators(self, manager):
        splits = {"train": range(100), "test": range(100, 110)}
        return {name: self._generate_examples(rows) for name, rows in splits.items()}

    def _generate_examples(self, rows):
        return ((row, {"image": images[row], "label": labels[row]}) for row in rows)


LessonDigits().download_and_prepare()


def describe(figure):
    cut = any(ax.dataLim.y1 > max(ax.get_ylim()) for ax in figure.axes)
    return {"texts": [text.get_text() for text in figure.findobj(Text)], "cut": bool(cut)}


Figure._repr_json_ = describe
