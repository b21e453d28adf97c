"""The arguments that all objectives share in which a true label meets wrong ones."""

from typing import Any

from keras_ff import negatives
from keras_ff.objectives.presets import Preset
from keras_ff.utils.arguments import check_number, serialize

NO_READOUT = "This model has no read-out. Create an `FFClassifier` with `readout=True`."


class LabelSettings:
    """Each may be `"auto"`, which a preset fills in."""

    def __init__(self, sampler: Any, scale: Any, has_readout: bool = False) -> None:
        self.sampler = sampler if sampler == "auto" else negatives.get(sampler)
        self.scale = scale if scale == "auto" else check_number("label_scale", scale, ends="()")
        if getattr(self.sampler, "source", None) == "readout" and not has_readout:
            raise ValueError(NO_READOUT)

    def label_scale(self, preset: Preset) -> float:
        return preset.label_scale if self.scale == "auto" else self.scale

    def negatives(self, preset: Preset) -> negatives.Negatives:
        if self.sampler == "auto":
            return negatives.HardNegatives(random_share=preset.random_share)
        return self.sampler

    def get_config(self) -> dict[str, Any]:
        return {"negatives": serialize(self.sampler), "label_scale": self.scale}
