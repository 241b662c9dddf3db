"""The white-box methods that pass a signal back from the target's logit to the image, in one forward pass."""

import functools
from typing import TYPE_CHECKING

import numpy as np

from masklight.backends.differentiable import differentiable
from masklight.estimators.estimate import Estimate
from masklight.methods.base import Maps, Options
from masklight.running.runner import Runner
from masklight.running.subject import Subject

if TYPE_CHECKING:
    from masklight.methods.autograd.passes import Passes


def passes_of(subject: Subject, runner: Runner) -> Passes:
    """Call this before importing from `autograd`, since it says what to install where PyTorch is missing."""
    model = differentiable(subject.black_box)
    from masklight.methods.autograd.passes import Passes

    return Passes(subject, runner, model)


class GradientOptions(Options):
    signed: bool = False


def gradient(subject: Subject, options: GradientOptions, runner: Runner, rule: str | None = None) -> Maps:
    """Simonyan et al., 2014. With a `rule`, that of Zeiler and Fergus, 2014, or of Springenberg et al., 2015."""
    passes = passes_of(subject, runner)
    from masklight.methods.autograd.rectifiers import gradients

    found = passes.run(functools.partial(gradients, passes, subject.targets, rule))
    return Maps([Estimate(each.sum(axis=0) if options.signed else np.abs(each).max(axis=0)) for each in found])


def excitation(subject: Subject, options: Options, runner: Runner, *, contrastive: bool = False) -> Maps:
    passes = passes_of(subject, runner)
    from masklight.methods.autograd.excitation import winning_probabilities

    found = passes.run(functools.partial(winning_probabilities, passes, subject.targets, contrastive=contrastive))
    return Maps([Estimate(each.sum(axis=0)) for each in found])
