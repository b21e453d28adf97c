"""What `"auto"` stands for under each loss. `benchmarks/defaults.py` measures these choices."""

from typing import Any, NamedTuple

from keras_ff import losses


class Preset(NamedTuple):
    """The settings that follow from the loss."""

    #: Those of `DecayingAdam`.
    learning_rate: float = 0.01
    decay_steps: float = 20
    #: What the momentum optimizers multiply their usual rate by, for a width of 500.
    momentum_gain: float = 10
    label_scale: float = 3.0
    #: The share of negatives that are drawn at random and not by the model's belief.
    random_share: float = 0.0
    #: The least that a layer adds to an open threshold.
    least_threshold: float = 10.0
    #: If not 0, a first dense layer on standardised inputs starts with pre-activations of about
    #: this size. Keras's initialisers make them tiny where a few features feed many units.
    first_size: float = 0.0
    #: What the later layers' pre-activations are multiplied by, which slows their learning.
    later_gain: float = 1.0
    #: Whether standardised inputs are brought to nearly one length.
    shortens: bool = False
    #: If not 0, the logarithm of goodness times this stands for the log-odds.
    log_scale: float = 0.0
    #: Whether layer `n` has a weight of `1 / n²` in a vote without γ, because it learns later.
    favours_first: bool = False
    #: Whether that weight grows with `n`, because later convolutions see more of an image.
    favours_last: bool = False


#: That of formats 0.1 and 0.2, and of models that take no label as input.
PLAIN = Preset()
#: That of a single pass through convolutions.
CONVOLUTIONS = Preset(0.003, 100, favours_last=True)


class _ByLoss(NamedTuple):
    threshold: Preset
    entropy: Preset
    other: Preset


_LABEL_AS_INPUT = _ByLoss(
    # A threshold reads the level of goodness. Long inputs and large steps both disturb that level.
    threshold=Preset(
        learning_rate=0.003,
        decay_steps=100,
        momentum_gain=1.0,
        label_scale=20.0,
        random_share=0.1,
        least_threshold=0.0,
        first_size=1.5,
        shortens=True,
        favours_first=True,
    ),
    # The entropy loss reads ratios, and gives no gradient once a label is far behind. The labels
    # must therefore learn far faster than the weights, or the first to lead would keep its lead.
    entropy=Preset(
        learning_rate=0.002,
        momentum_gain=0.1,
        label_scale=100.0,
        random_share=0.2,
        first_size=1.5,
        later_gain=0.3,
        log_scale=4.0,
        favours_first=True,
    ),
    other=Preset(first_size=1.0),
)
_GAIN = Preset(0.003, 100, momentum_gain=1.0, label_scale=20.0)
_LABEL_AS_GAIN = _ByLoss(
    threshold=_GAIN._replace(least_threshold=0.0),
    entropy=_GAIN._replace(log_scale=4.0),
    other=_GAIN,
)

#: A saved model names its preset by position. Add presets, and never change what one predicts.
PRESETS = (PLAIN, *_LABEL_AS_INPUT, *_LABEL_AS_GAIN, CONVOLUTIONS)


def preset_for(layers: list[Any], loss: Any, gains: bool = False) -> Preset:
    """The preset of a model that takes labels. FF layers that all have a loss overrule `loss`."""
    loss = layers[0].loss if all(layer.loss for layer in layers) else loss
    threshold, entropy, other = _LABEL_AS_GAIN if gains else _LABEL_AS_INPUT
    if isinstance(loss, losses.Threshold) and loss.threshold is None:
        return threshold
    return entropy if isinstance(loss, losses.Entropy) else other
