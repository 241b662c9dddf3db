"""The methods, by the names that users type."""

from masklight.backends.onnx.layers import find_cut
from masklight.methods import auto, c_rise, cam, d_rise, lime, mfpp, occlusion, rise
from masklight.methods.base import Method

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
}
DEFAULT_METHOD = "auto"
