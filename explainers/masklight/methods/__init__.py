"""The methods, by the names that users type."""

from functools import partial

from masklight.backends.differentiable import check_differentiable
from masklight.backends.onnx.layers import find_cut
from masklight.methods import auto, backprop, c_rise, cam, d_rise, lime, mfpp, occlusion, perturbation, rise
from masklight.methods.base import Method, Options

_by_autograd = partial(Method, open_graph=check_differentiable)
METHODS = {
    "auto": Method(auto.auto, auto.AutoOptions, ranks_segments=True),
    "rise": Method(rise.rise, rise.RiseOptions),
    "c-rise": Method(c_rise.c_rise, c_rise.CRiseOptions, only_for="classifiers"),
    "mfpp": Method(mfpp.mfpp, mfpp.MfppOptions),
    "fast-mfpp": Method(mfpp.mfpp, mfpp.FastMfppOptions),
    "d-rise": Method(d_rise.d_rise, d_rise.DRiseOptions, only_for="detectors"),
    "d-mfpp": Method(d_rise.d_mfpp, d_rise.DMfppOptions, only_for="detectors"),
    "occlusion": Method(occlusion.occlusion, occlusion.OcclusionOptions),
    "lime": Method(lime.lime, lime.LimeOptions, ranks_segments=True),
    "cam": Method(cam.cam, cam.CamOptions, cam.pooled_cut),
    "grad-cam": Method(cam.grad_cam, cam.CamOptions, find_cut),
    "grad-cam++": Method(cam.grad_cam_plus_plus, cam.CamOptions, find_cut),
    "xgrad-cam": Method(cam.xgrad_cam, cam.CamOptions, find_cut),
    "score-cam": Method(cam.score_cam, cam.ScoreCamOptions, find_cut),
    "gradient": _by_autograd(backprop.gradient, backprop.GradientOptions),
    "deconvolution": _by_autograd(partial(backprop.gradient, rule="deconvolution"), backprop.GradientOptions),
    "guided-backprop": _by_autograd(partial(backprop.gradient, rule="guided-backprop"), backprop.GradientOptions),
    "excitation-backprop": _by_autograd(backprop.excitation, Options),
    "contrastive-excitation-backprop": _by_autograd(partial(backprop.excitation, contrastive=True), Options),
    "meaningful-perturbation": _by_autograd(perturbation.meaningful_perturbation, perturbation.MeaningfulOptions),
    "extremal-perturbation": _by_autograd(perturbation.extremal_perturbation, perturbation.ExtremalOptions),
}
DEFAULT_METHOD = "auto"
